"""An index under kills, several writers, threads, a full disk and damage."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from metric_learning import Index, InputError
from metric_learning.store.opening import open_store
from tests.commands import refusal
from tests.index.checks import png
from tests.runs import finish, start

WRITER = """
import sys
from metric_learning import Index
from tests.index.checks import png
index, first = Index(sys.argv[1]), int(sys.argv[2])
for seed in range(first, first + 3000, 3):
    print(seed, *index.add([png(seed + n) for n in range(3)], str(seed)).ids, flush=True)
"""
# The real command, which gets SIGKILL when it has written all its rows and not yet committed.
KILLED_BEFORE_COMMIT = """
import os, signal
from metric_learning.cli.main import main
from metric_learning.store.tables import Tables
finish = Tables.finish
def killed(tables):
    finish(tables)
    if tables.sql.is_changed:
        os.kill(os.getpid(), signal.SIGKILL)
Tables.finish = killed
main()
"""


def killed_before_commit(*words):
    finish(start(words, launcher=[sys.executable, "-c", KILLED_BEFORE_COMMIT]), -signal.SIGKILL)


@pytest.fixture
def folder(embedder, patterns, tmp_path):
    Index(tmp_path / "index", embedder).add(patterns)
    return tmp_path / "index"


def test_what_was_acknowledged_survives_the_killing_of_several_writers(embedder, location):
    index = Index(location, embedder)
    index.add([])
    launcher, lines = [sys.executable, "-c", WRITER], []
    writers = [start([location, first], launcher=launcher) for first in (0, 3000, 6000)]
    try:
        for writer in writers:
            for _ in range(4):
                lines.append(writer.stdout.readline())
                assert lines[-1], writer.stderr.read()
                assert len(index.search(png(0), top_k=9000)[0].matches) % 3 == 0
        for writer in writers:
            lines.append(writer.stdout.readline())
            writer.kill()
    finally:
        for writer in writers:
            writer.kill()
            lines += writer.stdout.readlines()
            writer.communicate()
    index = Index(location, embedder)
    for seed, *ids in (map(int, line.split()) for line in lines if line.endswith("\n")):
        assert [record.id for record in index.records(str(seed))] == ids
    records = index.records()
    expected = embedder.embed([png(int(x.label) + n % 3) for n, x in enumerate(records)])
    np.testing.assert_allclose(index.vectors([x.id for x in records]), expected, atol=1e-4)
    assert index.add(png(9999)).ids == [len(records) + 1]


def test_a_killed_first_add_can_be_repeated(run, embedder, patterns, location):
    flags = "--index", location, "--data", patterns, "--checkpoint", run.checkpoint
    killed_before_commit("index", "add", *flags)
    assert Index(location, embedder).add(patterns).new == 60
    assert isinstance(location, str) or len(list(location.glob("model-*"))) == 1


def test_a_killed_rebuild_leaves_the_old_model_and_its_vectors(index, run, photos, location):
    before = index.search(photos)
    killed_before_commit("index", "rebuild", "--index", location, "--checkpoint", run.folder / "3")
    assert Index(location).search(photos) == before


def test_a_second_writer_waits_and_readers_do_not(folder, embedder, patterns):
    index = Index(folder, embedder)
    with open_store(folder).writing():
        second = start(["index", "remove", "--index", folder, patterns / "class 0/0.png"])
        assert "waiting" in second.stderr.readline()
        assert len(index.search(png(0), top_k=99)[0].matches) == 60
    index.add(png(0))
    finish(second)
    assert len(index) == 60


def test_threads_add_search_and_remove_at_once(index, location):
    shared = Index(location)

    def work(seed):
        (id,) = shared.add(png(seed), f"new {seed}").ids
        best = shared.search(png(seed))[0].matches[0]
        assert (best.id, best.score) == (id, pytest.approx(1, abs=1e-3))
        return shared.remove(ids=id) if seed % 2 else 0

    with ThreadPoolExecutor(12) as pool:
        assert sum(pool.map(work, range(24))) == 12
    assert [each["images"] for each in index.labels("new")] == [1] * 12


def test_searches_and_additions_go_on_during_a_rebuild(index, run, location):
    other, seeds = Index(location), iter(range(1000))
    with ThreadPoolExecutor(1) as pool:
        rebuilding = pool.submit(index.rebuild, run.folder / "3")
        for seed in seeds:
            other.add(png(seed), "new")
            assert other.search(png(seed))[0].matches[0].score == pytest.approx(1, abs=1e-3)
            if rebuilding.done():
                break
        rebuilding.result()
    expected = index.embed([png(each) for each in range(seed + 1)])
    np.testing.assert_allclose(index.vectors(range(61, 62 + seed)), expected, atol=1e-4)


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_full_disk_loses_nothing_that_was_acknowledged(run, tmp_path, store, request):
    if store == "postgres":
        request.getfixturevalue("postgres")
    mounted = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=128m none /mnt && "$@"']
    if not shutil.which("unshare") or subprocess.run([*mounted, "sh", "true"]).returncode:
        pytest.skip("needs the right to mount a small file system in a namespace")
    launcher = [*mounted, "sh", sys.executable, "-m", "tests.index.full_disk"]
    finish(start([store, "/mnt", run.checkpoint], launcher=launcher))


def test_zeroed_bytes_are_noticed_or_change_nothing(folder, embedder, patterns):
    def everything():
        index = Index(folder, embedder)
        answers = index.search(patterns / "class 0/0.png", top_k=99)
        return answers, index.records(), index.labels(), index.search(png(0), where={"a": "b"})

    Index(folder, embedder).add(png(1), "class 1", attributes={"a": "b"})
    file, before, noticed = folder / "index.sqlite", everything(), 0
    whole = file.read_bytes()
    for at in range(0, len(whole), 4096):
        if any(whole[at : at + 4096]):
            file.write_bytes(whole[:at] + bytes(4096) + whole[at + 4096 :])
            try:
                assert everything() == before
            except InputError as error:
                noticed += "damaged" in str(error)
    assert noticed >= 61 * embedder.width * 4 // 4096


def test_a_damaged_model_is_noticed(folder, patterns):
    (file,) = folder.glob("model-*/model/weights.safetensors")
    whole = file.read_bytes()
    file.write_bytes(whole[:8192] + bytes(4096) + whole[12288:])
    assert "damaged" in refusal("search", "--index", folder, patterns / "class 0")


@pytest.mark.parametrize("harm", ["missing", "empty", "cut short"])
def test_without_its_main_file_it_is_refused_and_left_alone(folder, run, patterns, harm):
    file = folder / "index.sqlite"
    file.write_bytes(file.read_bytes()[: 50_000 * (harm == "cut short")])
    if harm == "missing":
        file.unlink()
    before = set(folder.rglob("*"))
    flags = "--index", folder, "--data", patterns, "--checkpoint", run.checkpoint
    assert "damaged" in refusal("index", "add", *flags)
    assert set(folder.rglob("*")) == before


def test_a_later_format_asks_for_an_upgrade(index, photos, location):
    with open_store(location).writing() as tables:
        tables.set_state(format_version=5)
    assert "Upgrade" in refusal("index", "add", "--index", location, photos)
