import pytest

from tests.runs import tiny_run


def test_only_a_run_that_reaches_its_end_shows_as_finished(patterns, tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")

    def crash(event):
        if event.iteration == 2:
            raise ZeroDivisionError

    tiny_run(patterns, tmp_path / "whole", wandb_project="tests")
    with pytest.raises(ZeroDivisionError):
        tiny_run(patterns, tmp_path / "crashed", {"callbacks": [crash]}, wandb_project="tests")
    wandb.teardown()
    assert [exit_codes(tmp_path / name) for name in ("whole", "crashed")] == [[0], [1]]


def exit_codes(folder):
    """From the offline log: 7 bytes of header, then records that each have 7 of their own."""
    from wandb.proto.wandb_internal_pb2 import Record

    (log,) = folder.glob("*/wandb/offline-run-*/*.wandb")
    rest, records = log.read_bytes()[7:], []
    while rest:
        end = 7 + int.from_bytes(rest[4:6], "little")
        records.append(Record.FromString(rest[7:end]))
        rest = rest[end:]
    return [record.exit.exit_code for record in records if record.HasField("exit")]
