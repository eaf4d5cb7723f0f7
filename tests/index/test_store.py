"""The index on disk, under kills, rival writers and damage."""

import json
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from metric_learning import Index, InputError, RunError
from metric_learning.index import store
from tests.runs import finish, start

# The real command, which gets SIGKILL when it first calls the named function of the store.
KILLED_AT = """
import os, signal, sys
from metric_learning.cli.main import main
from metric_learning.index import store
owner = store.Store if hasattr(store.Store, sys.argv[1]) else store
setattr(owner, sys.argv[1], lambda *_: os.kill(os.getpid(), signal.SIGKILL))
main(sys.argv[2:])
"""


def killed_add(moment, *flags):
    process = start([moment, "index", "add", *flags], launcher=[sys.executable, "-c", KILLED_AT])
    finish(process, -signal.SIGKILL)


@pytest.fixture
def folder(embedder, patterns, tmp_path):
    Index(tmp_path / "index", embedder).add(patterns / "class 0", "first")
    return tmp_path / "index"


@pytest.mark.parametrize(("moment", "images"), [("save_file", 6), ("_remove_unused", 60)])
def test_a_killed_add_leaves_the_index_as_before_or_after(
    folder, embedder, patterns, moment, images
):
    killed_add(moment, "--index", folder, "--data", patterns)
    assert len(list(folder.glob("gallery-*"))) == 2
    index = Index(folder, embedder)
    assert len(index.search(patterns / "class 0" / "0.png", top_k=99)[0].matches) == images
    assert index.add(patterns).new == 60 - images
    assert len(list(folder.glob("gallery-*"))) == 1


def test_a_killed_first_add_can_be_repeated(run, embedder, patterns, tmp_path):
    killed_add("replacing", "--index", tmp_path, "--data", patterns, "--checkpoint", run.checkpoint)
    assert Index(tmp_path, embedder).add(patterns).new == 60
    assert len(list(tmp_path.glob("model-*"))) == 1


def test_a_second_writer_waits_and_loses_nothing(folder, embedder, patterns):
    index = Index(folder, embedder)
    with store.Store(folder).writing():
        rival = start(["index", "remove", "--index", folder, patterns / "class 0" / "0.png"])
        assert "waiting" in rival.stderr.readline()
        assert len(index) == 6
    index.add(patterns / "class 1")
    finish(rival)
    assert len(index) == 11


def test_a_reader_always_sees_a_whole_state(folder, embedder, patterns):
    index = Index(folder, embedder)
    with ThreadPoolExecutor(1) as pool:
        writes = pool.submit(lambda: [index.add(patterns / "class 0", n) for n in range(20)])
        while not writes.done():
            assert Index(folder).info()["classes"] == 1
        writes.result()


def test_a_full_disk_leaves_the_index_as_it_was(folder, embedder, patterns, monkeypatch):
    def no_space(*_):
        raise OSError(28, "No space left on device")

    before = set(folder.iterdir())
    monkeypatch.setattr(store, "save_file", no_space)
    with pytest.raises(RunError, match="No space"):
        Index(folder, embedder).add(patterns)
    assert (len(Index(folder)), set(folder.iterdir())) == (6, before)


@pytest.mark.parametrize("name", ["index.json", "*/gallery.json", "*/vectors.safetensors"])
def test_damage_is_named(folder, name):
    (file,) = folder.glob(name)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        Index(folder)


def test_a_newer_index_is_refused_and_left_alone(folder, embedder, patterns):
    index = Index(folder, embedder)
    manifest = json.loads((folder / "index.json").read_text())
    shutil.copytree(folder / manifest["gallery"], folder / f"gallery-{'0' * 32}")
    (folder / "index.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(InputError, match="later release"):
        index.add(patterns)
    assert len(list(folder.glob("gallery-*"))) == 2
