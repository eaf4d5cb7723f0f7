import json
import shutil

import numpy as np
import pytest
from PIL import Image

from metric_learning import Dataset, Embedder, Index, InputError, evaluate
from tests.commands import output_of, refusal, run_command
from tests.runs import finish, start, tiny_run
from tests.tiny_finder import photo_with, write_bright_finder


def test_eval_repeats_the_score_of_training_on_the_saved_split(run, photos):
    for data in (["--data", photos], []):
        printed = json.loads(output_of("eval", "--checkpoint", run.folder, *data, "--json"))
        assert (printed["queries"], printed["recall@1"]) == (18, pytest.approx(run.recall))
    assert printed["question"] == "new_classes"
    assert evaluate(run.checkpoint, photos).as_dict().items() <= printed.items()


def test_other_data_is_scored_whole_with_a_warning_of_trained_classes(run, photos):
    (photos / "class 0" / "0.png").unlink()
    out, err = run_command("eval", "--checkpoint", run.checkpoint, "--data", photos)
    assert "59 queries of 10 classes" in out
    assert "trained on 7 labels of the 10" in err


def test_embed_writes_vectors_that_score_as_the_model_does(embedder, run, patterns, tmp_path):
    output_of(
        "embed", "--checkpoint", run.checkpoint, "--data", patterns, "--output", tmp_path / "e.npz"
    )
    file = np.load(tmp_path / "e.npz")
    assert file["paths"].tolist() == sorted(map(str, patterns.glob("*/*.png")))
    assert np.linalg.norm(file["embeddings"], axis=1) == pytest.approx(1, abs=1e-5)
    printed = json.loads(output_of("eval", "--embeddings", tmp_path / "e.npz", "--json"))
    scores = evaluate(embedder, Dataset.from_paths(file["paths"][::-1], file["labels"][::-1]))
    assert printed["map@r"] == pytest.approx(scores.map_at_r, abs=1e-3)


def test_paths_pillow_images_and_arrays_give_one_vector_alone_or_in_a_batch(embedder, patterns):
    paths = sorted(patterns.glob("class 0/*"))
    expected = embedder.embed(paths)
    pictures = [Image.open(path).convert("RGB") for path in paths]
    arrays = np.stack(pictures)
    for images in (
        pictures,
        arrays,
        arrays / 255,
        paths[0].parent,
        [*paths[:2], *arrays[2:4], *pictures[4:]],
    ):
        np.testing.assert_allclose(embedder.embed(images), expected, atol=1e-4)
    for one in (paths[0], str(paths[0]), pictures[0], arrays[0]):
        np.testing.assert_allclose(embedder.embed(one), expected[:1], atol=1e-4)
    assert embedder.embed([]).shape == (0, expected.shape[1])
    with pytest.raises(InputError, match="int is no image"):
        embedder.embed([3])


def test_two_models_are_compared_in_the_report(run, tmp_path):
    words = "eval", "--checkpoint", run.checkpoint, "--json"
    printed = json.loads(
        output_of(*words, "--compare", run.folder / "3", "--report", tmp_path / "r.html")
    )
    earlier = evaluate(run.folder / "3")
    assert printed["comparison"]["metrics"]["map@r"]["baseline"] == earlier.map_at_r
    page = (tmp_path / "r.html").read_text()
    assert all(text in page for text in ("Against Conv4", "train loss", "test recall@1"))
    both = json.loads(output_of(*words, "--compare", run.folder / "3", "--compare", "conv4"))
    assert both["comparisons"][0] == both["comparison"] == printed["comparison"]
    assert "random weights" in both["comparisons"][1]["baseline"]
    assert len(evaluate(run.checkpoint, compare=[run.folder / "3", "conv4"]).comparisons) == 2
    assert "no folder" in refusal(*words, "--compare", "absent")


def test_training_leaves_a_report_with_pictures_of_its_misses(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(40, 16, 16), dtype=np.uint8)
    own = {"data": Dataset.from_arrays(noise, np.arange(40) % 10)}
    result = tiny_run(None, tmp_path, own, total_iter_num=2)
    page = (result.folder / "report.html").read_text()
    assert f"{result.recall:.4f}" in page
    assert "data:image/jpeg" in page


def test_watch_scores_each_checkpoint_as_it_appears_and_ends_with_the_run(run, tmp_path):
    followed = tmp_path / "Conv4"
    watcher = start(["eval", "--watch", "--json", "--checkpoint", followed, "--watch_timeout=300"])
    lines = []
    for iteration in ("3", "6"):
        shutil.copytree(run.folder / iteration, followed / ".partial").rename(followed / iteration)
        lines.append(json.loads(watcher.stdout.readline()))
    assert "No new checkpoint" not in finish(watcher)[1]
    assert [line["iteration"] for line in lines] == [3, 6]
    assert lines[1]["recall@1"] == pytest.approx(run.recall)


def test_watch_passes_over_damage_and_gives_up_in_time(run, tmp_path):
    words = "eval", "--watch", "--watch_timeout=0.1", "--checkpoint"
    assert "no checkpoint came" in refusal(*words, tmp_path)
    assert "follows a run" in refusal(*words, run.checkpoint)
    copy = shutil.copytree(run.folder, tmp_path / "Conv4")
    (copy / "6" / "weights.safetensors").write_bytes(b"")
    out, err = run_command(*words, copy)
    assert "trainbatch 3, test_recall" in out
    assert "Passing over" in err


def test_no_python_option_is_ignored(embedder, run):
    with pytest.raises(InputError, match="Did you mean batch_size"):
        Embedder.load(run.checkpoint, batchsize=3)
    with pytest.raises(InputError, match=r"Embedder\.load"):
        evaluate(embedder, image_shape="3,32,32")


def test_python_watches_a_run_until_a_callback_has_seen_enough(run, embedder):
    seen = []
    last = evaluate(run.folder, watch=True, compare=embedder, callbacks=[seen.append])
    assert [result.iteration for result in seen] == [3, 6]
    assert last.recall[1] == pytest.approx(run.recall)
    assert seen[0].comparison.differences["map@r"].baseline == last.map_at_r
    assert evaluate(run.folder, watch=True, callbacks=[lambda result: True]).iteration == 3


def test_finding_and_naming_are_scored_together(embedder, tmp_path):
    colours = {"yellow": (255, 255, 0), "cyan": (0, 255, 255), "pink": (255, 120, 255)}
    index, table = tmp_path / "index", tmp_path / "boxes.csv"
    Index(index, embedder).add(
        [Image.new("RGB", (32, 32), x) for x in colours.values()], [*colours]
    )
    output_of("index", "add", "--index", index, "--finder", write_bright_finder(tmp_path / "f"))
    pixels, boxes = photo_with([(1, 1), (5, 2)], colours=[colours["cyan"], colours["pink"]])
    Image.fromarray(pixels).save(tmp_path / "basket.png")
    things = zip([*boxes, (0, 40, 9, 50)], ["cyan", "yellow", "pink"], strict=True)
    lines = [f"basket.png,{label},{','.join(map(str, box))}" for box, label in things]
    table.write_text("\n".join(["path,label,left,top,right,bottom", *lines]))
    words = "eval", "--index", index, "--find", "--closed_set"
    printed = json.loads(output_of(*words, "--data", table, "--json"))
    assert [printed[key] for key in ("right", "wrong", "missed")] == pytest.approx([1 / 3] * 3)
    assert "needs --data" in refusal(*words)
