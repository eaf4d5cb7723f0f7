"""The examples of docs/runs.md, in real training runs."""

import re
import sys
from pathlib import Path

import pytest
import yaml

from metric_learning import Config, train
from tests.commands import output_of, refusal
from tests.runs import rows, tensor_bytes, tiny_flags, tiny_run

MANUAL = (Path(__file__).parents[2] / "docs" / "runs.md").read_text(encoding="utf-8")


def example(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_weighted_list(patterns, tmp_path):
    run = tiny_run(patterns, tmp_path, **yaml.safe_load(example("yaml"))).folder
    first, *_, last = rows(run, "train")
    for row in (first, last):
        assert row["loss"] == pytest.approx(row["arcmargin"] + 0.5 * row["triplet"], rel=1e-4)
    assert re.search(r"acc5 .*, arcmargin [\d.]+, triplet [\d.]+", (run / "train.log").read_text())


def test_a_loss_of_ones_own_is_recorded_but_never_imported_by_a_file(
    patterns, tmp_path, monkeypatch
):
    (tmp_path / "my_losses.py").write_text(example("python"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    flag = "--loss_name=my_losses:alignment"
    output_of(*tiny_flags(patterns, "first", total_iter_num=20), flag)
    first, *_, last = rows("first/Conv4", "train")
    assert last["loss"] < first["loss"]
    assert last["cosine"] < first["cosine"]

    alignment = sys.modules.pop("my_losses").alignment
    repeat = "train", "--config=first/Conv4/config.yaml", "--model_save_dir=again"
    for words in (repeat, ("train", "--checkpoint=first", "--total_iter_num=21")):
        assert "--loss_name my_losses:alignment" in refusal(*words)
    output_of("eval", "--checkpoint=first")
    assert "my_losses" not in sys.modules
    output_of(*repeat, flag)
    assert tensor_bytes("again/Conv4/20") == tensor_bytes("first/Conv4/20")

    passed = tiny_run(patterns, tmp_path / "python", {"loss": alignment}).folder
    assert "my_losses:alignment" in refusal("train", "--config", passed / "config.yaml")
    del sys.modules["my_losses"]
    assert "cannot be imported" in refusal(*tiny_flags(patterns, "no", loss_name="my_losses:other"))
    sys.modules.pop("my_losses")


def test_a_list_records_it_too_and_can_be_repeated(patterns, tmp_path):
    def length(embeddings, labels):
        return embeddings.square().mean()

    run = tiny_run(patterns, tmp_path / "a", {"loss": length}, losses=["triplet"])
    saved = run.folder / "config.yaml"
    assert "length" in refusal("train", "--config", saved)
    again = train(Config(config=saved, model_save_dir=tmp_path / "b"), loss=length)
    assert tensor_bytes(again.checkpoint) == tensor_bytes(run.checkpoint)
