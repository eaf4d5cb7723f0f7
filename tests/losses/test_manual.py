"""The examples of docs/losses.md, in real training runs."""

import re
from pathlib import Path

import pytest
import yaml

from tests.runs import rows, tiny_run

MANUAL = (Path(__file__).parents[2] / "docs" / "losses.md").read_text(encoding="utf-8")


def example(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_weighted_list(patterns, tmp_path):
    run = tiny_run(patterns, tmp_path, **yaml.safe_load(example("yaml"))).folder
    first, *_, last = rows(run, "train")
    for row in (first, last):
        assert row["loss"] == pytest.approx(row["arcmargin"] + 0.5 * row["triplet"], rel=1e-4)
    assert re.search(r"acc5 .*, arcmargin [\d.]+, triplet [\d.]+", (run / "train.log").read_text())


def test_the_loss_of_ones_own(patterns, tmp_path):
    names = {}
    exec(example("python").partition("\ntrain(")[0], names)
    own = {"loss": names["alignment"]}
    run = tiny_run(patterns, tmp_path, own, samples_each_class=4, total_iter_num=20).folder
    first, *_, last = rows(run, "train")
    assert last["loss"] < first["loss"]
    assert last["cosine"] < first["cosine"]
