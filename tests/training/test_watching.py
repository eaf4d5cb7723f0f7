import struct

import pytest
from tensorboardX.proto.event_pb2 import Event

from metric_learning import Config, train
from tests.runs import rows, tiny_run, weights, write_classes


def summaries(folder):
    """(step, value) for each summary. A record is a length, a checksum, an event and a checksum."""
    (path,) = folder.glob("events.*")
    content, place = path.read_bytes(), 0
    while place < len(content):
        (length,) = struct.unpack_from("<Q", content, place)
        event = Event.FromString(content[place + 12 : place + 12 + length])
        yield from ((event.step, value) for value in event.summary.value)
        place += length + 16


def test_tensorboard_holds_what_was_logged(patterns, tmp_path):
    run = tiny_run(patterns, tmp_path, tensorboard=True).folder
    found = list(summaries(run / "tensorboard"))
    losses = {step: value.simple_value for step, value in found if value.tag == "train/loss"}
    assert losses == pytest.approx({row["iteration"]: row["loss"] for row in rows(run, "train")})
    by_tag = {value.tag: value for _, value in found}
    norms = [value.simple_value for tag, value in by_tag.items() if "gradient_norm" in tag]
    assert len(norms) == 9 and min(norms) > 0
    assert by_tag["augmented"].image.width == 8 * 16
    assert b"pd_op" in by_tag["program/text_summary"].tensor.string_val[0]
    for folder in ("00000", "00003", "00006"):
        assert len((run / f"tensorboard/{folder}/test/tensors.tsv").read_text().splitlines()) == 18

    name = "loss.arcmargin.centres"
    histograms = {
        (value.tag, step): value.histo for step, value in found if value.HasField("histo")
    }
    assert [step for tag, step in histograms if tag == f"weights/{name}"] == [0, 3, 6]
    assert histograms[f"weights/{name}", 3].max == pytest.approx(weights(run / "3")[name].max())
    norm = by_tag["gradient_norm/loss.arcmargin"].simple_value
    assert histograms[f"gradients/{name}", 6].sum_squares == pytest.approx(norm**2, rel=1e-3)


def test_a_resume_continues_its_weights_and_biases_run(patterns, tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    options = {"wandb_project": "tests", "wandb_name": "first-try", "wandb_tags": "mugs,jugs"}
    run = tiny_run(patterns, tmp_path, **options).folder
    train(Config(checkpoint=run, total_iter_num=8))
    wandb.teardown()
    logs = sorted(run.glob("wandb/offline-run-*/*.wandb"))
    assert {log.name for log in logs} == {f"run-{(run / 'wandb_id.txt').read_text()}.wandb"}
    for text in (b"train/loss", b"test/recall@1", b"\x09first-try", b"\x04jugs"):
        assert text in logs[-1].read_bytes()


def test_validation_on_the_training_classes_has_a_loss_and_an_accuracy(tmp_path, capsys):
    write_classes(tmp_path / "data" / "train", classes=4)
    write_classes(tmp_path / "data" / "val", classes=4)
    options = {"loss_name": "softmax", "total_iter_num": 60, "test_iter_step": 60}
    run = tiny_run(tmp_path / "data", tmp_path / "out", test_fraction=0.2, **options).folder
    before, after = rows(run, "validation")
    assert after["loss"] < before["loss"] and after["acc1"] > 0.8 > before["acc1"]
    assert "share 4 classes" in capsys.readouterr().out
