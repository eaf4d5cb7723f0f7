"""What releases stored still opens whole, and gives the answers that it gave then."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from metric_learning import Config, Embedder, Index, evaluate, train
from tests.commands import output_of
from tests.compatibility.write_stored import CHECKPOINT, ITERATIONS, WRITTEN_IN
from tests.runs import weights

EXACTLY = {"precision": "fp32", "kernels": "stock"}
INDEXES = ["index-exact", "index-approximate"]


def expected_of(stored):
    return json.loads((stored / "expected.json").read_text())


def assert_vectors(model, stored, expected, tolerance=1e-4):
    vectors = Embedder.load(model, **EXACTLY).embed(stored / "queries")
    np.testing.assert_allclose(vectors, expected_of(stored)[expected], atol=tolerance)


@pytest.mark.parametrize("model", [CHECKPOINT, "export-paddle", "export-onnx"])
def test_a_model_gives_its_vectors_and_its_held_out_scores(stored, model):
    if model == "export-onnx" and not find_spec("onnxruntime"):
        pytest.skip("needs onnxruntime")
    assert_vectors(stored / model, stored, "vectors")
    scores = evaluate(stored / model, stored / "photos", **EXACTLY).as_dict()
    assert {key: scores[key] for key in expected_of(stored)["held_out"]} == pytest.approx(
        expected_of(stored)["held_out"]
    )


def test_a_config_repeats_its_run(stored, tmp_path):
    config = stored / "run/Conv4/config.yaml"
    result = train(Config(config=config, data=stored / "photos", model_save_dir=tmp_path / "new"))
    assert result.iteration == ITERATIONS
    checkpoints = stored / CHECKPOINT, result.checkpoint
    old, new = (json.loads((each / "checkpoint.json").read_text()) for each in checkpoints)
    assert {key: new["data"][key] for key in old["data"]} == old["data"]
    changed = {name for name, value in old["options"].items() if new["options"][name] != value}
    assert changed <= {"data", "model_save_dir", "config"}
    old, new = ({name: x.shape for name, x in weights(each).items()} for each in checkpoints)
    assert new == old


def test_an_embeddings_file_goes_with_new_vectors_of_its_model(stored, tmp_path):
    old, new = stored / "embeddings.npz", tmp_path / "new.npz"
    model = "--checkpoint", stored / CHECKPOINT, "--precision=fp32", "--kernels=stock"
    output_of("embed", *model, "--data", stored / "photos", "--output", new)
    np.testing.assert_allclose(np.load(new)["embeddings"], np.load(old)["embeddings"], atol=1e-4)
    printed = output_of("eval", "--embeddings", new, "--gallery_embeddings", old, "--json")
    assert json.loads(printed)["recall@1"] == 1


def assert_matches(index, stored, name):
    results = index.search(stored / "queries", top_k=3)
    for result, answer in zip(results, expected_of(stored)[name]["answers"], strict=True):
        for match, expected in zip(result.matches, answer["matches"], strict=True):
            # From format 2 on, an index finds the photos that were copied along with it.
            path = match.path.replace(str(stored), str(WRITTEN_IN))
            assert (path, match.label) == (expected["path"], expected["label"])
            assert match.score == pytest.approx(expected["score"], abs=1e-4)


@pytest.mark.parametrize("name", INDEXES)
def test_an_index_gives_its_answers(stored, name):
    index = Index(stored / name, **EXACTLY)
    assert_matches(index, stored, name)
    info, expected = index.info(), expected_of(stored)[name]["info"]
    for key in ("images", "classes", "dimensions", "search", "model", "fingerprint"):
        assert info[key] == expected[key]
    results = index.search(stored / "queries", threshold=expected["threshold"])
    for result, answer in zip(results, expected_of(stored)[name]["answers"], strict=True):
        nearest = answer["matches"][0]
        is_near = nearest["score"] >= expected["threshold"]
        assert result.label == (nearest["label"] if is_near else None)


@pytest.mark.parametrize("name", INDEXES)
def test_an_index_takes_changes_from_the_checkpoint_that_made_it(stored, name):
    index = Index(stored / name, stored / CHECKPOINT, **EXACTLY)
    assert index.add(stored / "queries", labels="new").new == 3
    assert index.search(stored / "queries/920.png")[0].matches[0].label == "new"
    assert index.remove(stored / "queries") == 3
    reopened = Index(stored / name, **EXACTLY)
    assert len(reopened) == expected_of(stored)[name]["info"]["images"]
    assert_matches(reopened, stored, name)


def test_an_index_keeps_its_box_and_its_image_from_memory(stored):
    index = Index(stored / "index-exact", **EXACTLY)
    (result,) = index.search(np.eye(16, 48), top_k=50)
    assert result.matches[0].label == "from memory"
    boxed = [(Path(x.path).name, x.label, list(x.box)) for x in result.matches if x.box]
    assert boxed == [("0.png", "box é", [0, 0, 32, 16])]


@pytest.mark.parametrize("stored", ["index-format-3", "index-format-4"], indirect=True)
def test_a_used_index_keeps_its_policy_its_samples_and_its_history(stored):
    index, expected = Index(stored / "index-used", **EXACTLY), expected_of(stored)["index-used"]
    for key in ("images", "classes", "samples", "false_match_rate", "closed_set", "local_features"):
        assert index.info()[key] == expected["info"][key]
    for result, answer in zip(index.search(stored / "queries"), expected["answers"], strict=True):
        assert result.matches[0].id == answer["matches"][0]["id"]
    index.undo()
    index.rebuild(stored / "export-paddle")
    assert (len(index.records("070")), index.info()["samples"]) == (4, 2)
    assert (
        index.picture(index.records("uploaded")[0].id).size
        == Image.open(stored / "queries/920.png").size
    )
