"""`runs`, and what `--compare` says of two runs."""

import json
import shutil

import pytest

from tests.commands import output_of, refusal, run_command
from tests.runs import rows, tiny_run


@pytest.fixture(scope="module")
def runs(patterns, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for loss, seed in [("softmax", 0), ("softmax", 1), ("triplet", 0)]:
        options = {"loss_name": loss, "seed": seed, "display_iter_step": 1 + seed}
        tiny_run(patterns, folder / f"{loss}{seed}", samples_each_class=2, **options)
    return folder


def test_seeds_are_one_row_and_the_columns_are_what_differs(runs):
    table = json.loads(output_of("runs", runs, runs / "softmax0", "--json"))
    assert sorted(row["options"]["loss_name"] for row in table) == ["softmax", "triplet"]
    assert not {"seed", "margin", "display_iter_step", "model"} & table[0]["options"].keys()
    row = next(row for row in table if row["seeds"] == [0, 1])
    both = [rows(runs / f"softmax{seed}" / "Conv4", "test")[-1]["map@r"] for seed in (0, 1)]
    assert row["map@r"] == pytest.approx(
        {"mean": sum(both) / 2, "min": min(both), "max": max(both)}
    )
    assert table[0]["recall@1"]["mean"] >= table[1]["recall@1"]["mean"]
    assert f"({min(both):.4f} to {max(both):.4f})" in output_of("runs", runs)


@pytest.mark.parametrize(("triplet", "is_within"), [(0.5, True), (0.3, False)])
def test_a_gap_within_the_seeds_range_is_marked(triplet, is_within, runs, tmp_path):
    for name, recall in {"softmax0": 0.5, "softmax1": 0.6, "triplet0": triplet}.items():
        run = shutil.copytree(runs / name / "Conv4", tmp_path / name)
        (run / "metrics.jsonl").write_text(json.dumps(rows(run)[-1] | {"recall@1": recall}))
    assert ("~" in output_of("runs", tmp_path)) == is_within


def test_runs_on_other_images_are_refused_and_unfinished_ones_left_out(runs, patterns, tmp_path):
    tiny_run(patterns, tmp_path / "other", split_seed=3, save_iter_step=0)
    assert "different images" in refusal("runs", runs, tmp_path / "other")
    tiny_run(patterns, tmp_path / "stopped", {"callbacks": [lambda event: event.iteration == 2]})
    out, err = run_command("runs", runs, tmp_path / "stopped", "--json")
    assert len(json.loads(out)) == 2 and "iteration 2 of 6" in err
    assert "holds no run" in refusal("runs", patterns)


def test_compare_names_what_differs_and_does_not_rank_seeds(runs):
    def against(other):
        return output_of("eval", "--checkpoint", runs / "softmax0", "--compare", runs / other)

    seeds = against("softmax1")
    assert "only in seed (0 against 1)" in seeds and not {"worse", "better"} & {*seeds.split()}
    assert "loss_name (softmax against triplet)" in against("triplet0")
    assert "iteration (6 against 3)" in against("softmax1/Conv4/3")
