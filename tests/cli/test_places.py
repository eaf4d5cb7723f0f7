"""Paths that cannot be written to are refused before any work."""

import pytest

from metric_learning import Embedder, Index, InputError, evaluate
from tests.commands import refusal
from tests.compatibility.surface import STORED
from tests.runs import tiny_run

PHOTOS, MODEL = STORED / "38b8e5a/photos", STORED / "38b8e5a/export-paddle"
USING = "--checkpoint", MODEL, "--data", PHOTOS


@pytest.fixture(params=["loop", "loop/inside", "ping"])
def nowhere(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for link, target in (("loop", "loop"), ("ping", "pong"), ("pong", "ping")):
        (tmp_path / link).symlink_to(target)
    return tmp_path / request.param


@pytest.mark.parametrize(
    "words",
    [
        ("train", "--model_save_dir"),
        ("train", "--mirror_dir"),
        ("embed", *USING, "--output"),
        ("export", "--checkpoint", MODEL, "--output"),
        ("eval", *USING, "--report"),
        ("eval", "--embeddings"),
        ("index", "add", *USING, "--index"),
        ("search", "--index", "absent", PHOTOS, "--csv"),
        ("search", "--index", "absent", PHOTOS, "--html"),
    ],
    ids=lambda words: f"{words[0]}{words[-1]}",
)
def test_a_command_names_the_flag(words, nowhere):
    message = refusal(*words, nowhere)
    assert words[-1] in message
    assert "points to itself" in message


@pytest.mark.parametrize(
    "write",
    [
        lambda path: tiny_run(PHOTOS, path),
        lambda path: tiny_run(PHOTOS, "new", mirror_dir=path),
        lambda path: Embedder.load(MODEL).export(path),
        lambda path: evaluate(MODEL, PHOTOS, report=path),
        lambda path: Index(path, MODEL).add(PHOTOS),
    ],
    ids=["train", "mirror", "export", "report", "index"],
)
def test_python_is_refused_too(write, nowhere):
    with pytest.raises(InputError, match="points to itself"):
        write(nowhere)


def test_a_name_too_long_and_a_folder_behind_a_dangling_link(tmp_path):
    assert "too long" in refusal("embed", *USING, "--output", tmp_path / ("x" * 300))
    (tmp_path / "link").symlink_to("unmounted/disk")
    assert "leads nowhere" in refusal("train", "--model_save_dir", tmp_path / "link")
