"""Getting photos out again, backups, and folders that others share."""

import io
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from metric_learning import Index, InputError
from metric_learning.index.dump import own_facts
from metric_learning.readers.layouts import read_images
from metric_learning.store.opening import open_store
from tests.commands import output_of, refusal
from tests.index.checks import png

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs the right to act as other users")


def test_a_dump_is_the_same_gallery_as_data(index, photos, location, tmp_path):
    odd = {"label": "=1+1", "path": "'@a", "note": " two\n\nlines ", "split": "test", "n": "62.0"}
    index.add([("DSC_0001.JPG", png(1)), ("DSC_0001.JPG", png(2))], ["-80 ginger", "'=x"])
    index.add(png(1), box=[1, 2, 11, 12], attributes=odd)
    (photos / "class 0/0.png").write_bytes(png(3))
    output_of("index", "dump", "--index", location, "--output", dump := tmp_path / "dump")
    assert "0.png" in (dump / "LEFT-OUT").read_text()
    read, records = read_images(dump), index.records()[1:]
    assert len(read) == len(records)
    for row, record in enumerate(records):
        found = read.labels[row] or None, list(read.box(row) or ()) or None, read.attributes_of(row)
        assert (*found[:2], own_facts(found[2])[1]) == (record.label, record.box, record.attributes)
        np.testing.assert_array_equal(read.open(row), index.picture(record.id))
    with zipfile.ZipFile(io.BytesIO(b"".join(index.dump_as_zip()))) as archive:
        assert {dump / name: archive.read(name) for name in archive.namelist()} == {
            file: file.read_bytes() for file in dump.rglob("*") if file.is_file()
        }
    assert "not empty" in refusal("index", "dump", "--index", location, "--output", dump)


def test_whatever_an_index_accepts_its_dump_gives_back(embedder, location, new_location, tmp_path):
    odd = {"a\nb": "nul \0", "taken": "by me", "own x": "", "original name": "mine", "猫": "\udce9"}
    full = dict.fromkeys(map(str, range(189)), "x") | dict.fromkeys("abcdefghijk", "y" * 9900)
    index = Index(location, embedder)
    index.add(("IMG_1000.jpg", png(1)), "l" * 2000, attributes=odd)
    index.add([("é 1.png", png(2)), ("é 2.png", png(3))], "x\0y", attributes={"encounter": "7"})
    index.add(("full.png", png(4)), attributes=full, box=[1, 2, 11, 12])
    index.dump(tmp_path / "first")
    (again := Index(new_location(), embedder)).add(tmp_path / "first")
    for ask in (lambda x: (x.label, x.box, x.attributes), lambda x: x.id):
        assert list(map(ask, again.records())) == list(map(ask, index.records()))
    again.dump(tmp_path / "second")
    first, second = (read_images(tmp_path / name) for name in ("first", "second"))
    names = [own_facts(second.attributes_of(row))[0] for row in range(4)]
    assert names == ["IMG_1000.jpg", "é 1.png", "é 2.png", "full.png"]
    assert second.groups.tolist() == first.groups.tolist() == read_images(location).groups.tolist()
    assert (second.groups[1], second.groups[2], len(set(second.groups))) == ("7", "7", 3)


def test_a_burst_stays_one_sighting_with_its_times(embedder, location, tmp_path):
    def shot(seed, time):
        (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = f"2026:03:01 {time}"
        Image.open(io.BytesIO(png(seed, 64))).save(file := io.BytesIO(), "JPEG", exif=exif)
        return file.getvalue()

    index = Index(location, embedder)
    for seed, time in enumerate(["08:00:00", "08:00:01", "15:00:00"]):
        index.add(shot(seed, time), "zebra")
    index.dump(tmp_path / "dump")
    for read in (read_images(location), read_images(tmp_path / "dump")):
        assert read.groups[0] == read.groups[1] != read.groups[2]
        assert read.taken[2] == "2026-03-01T15:00:00"


def test_a_copy_under_load_is_of_one_moment(index, tmp_path):
    stop = threading.Event()

    def write():
        for seed in range(0, 300, 3):
            if not stop.is_set():
                index.add([png(seed + n) for n in range(3)], "new")

    (writer := threading.Thread(target=write)).start()
    try:
        copies = [index.copy(tmp_path / f"copy {number}") for number in range(3)]
    finally:
        stop.set()
        writer.join()
    for copy in copies:
        with open_store(str(copy)).reading() as tables:
            tables.verify()
        ids = [record.id for record in copy.records("new")]
        assert len(ids) == 3 * (len(copy.history()) - 1)
        pictures = [copy.picture(id) for id in ids]
        np.testing.assert_allclose(copy.vectors(ids), index.embed(pictures), atol=1e-4)


def test_a_plain_copy_is_whole_or_refused(embedder, patterns, tmp_path):
    index = Index(folder := tmp_path / "index", embedder)
    index.add(patterns)
    file, states = folder / "index.sqlite", [index.records()]
    with closing(sqlite3.connect(file)) as idle:  # which keeps the log from being removed
        idle.execute("SELECT * FROM gallery_labels").fetchall()
        old = file.read_bytes()
        index.update(range(1, 60, 7), label="class 9")
        index.add(png(1), "mug")
        new = subprocess.check_output(["cat", file])
    states.append(index.records())
    refused = 0
    for at in [*range(0, len(old), 4096 * 4), len(new)]:
        copy = shutil.copytree(folder, tmp_path / str(at))
        (copy / "index.sqlite").write_bytes(new[:at] + old[at:] + new[max(at, len(old)) :])
        try:
            assert Index(copy, embedder).records() in states[at == len(new) :]
        except InputError as error:
            assert at < len(new) and "damaged" in str(error) and "originals" in str(error)
            refused += 1
        assert [x.read_bytes() for x in copy.glob("originals/*.png")] == [png(1)]
    assert refused > 3


@pytest.fixture
def shared(embedder):
    """An index where other users can reach it."""
    with tempfile.TemporaryDirectory() as parent:
        os.chmod(parent, 0o755)
        Index(folder := Path(parent, "index"), embedder).add([png(1), png(2)], "mug")
        yield folder


def as_user(user, folder, code):
    """It starts as this user's own process would, but for the imports."""
    script = f"""
import os, sys
from dataclasses import replace
from metric_learning.errors import RunError
from metric_learning.store.opening import open_store
from tests.index.checks import png
picture = png({user})
os.setgroups([4000]), os.setgid({user}), os.setuid({user}), os.umask(0o077)
store = open_store(sys.argv[1])
{code}
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script, folder], **pipes)


@needs_root
def test_a_reader_without_the_right_to_write_is_right_or_refused(shared, embedder):
    code = """
with store.reading() as tables:
    print(len(tables.images.listed()), flush=True)
try:
    with store.reading() as tables:
        print("reading", flush=True), input()
except RunError as error:
    print(error)
with store.reading() as tables:
    print(len(tables.images.listed()))
"""
    with as_user(4001, shared, code) as reader:
        assert [reader.stdout.readline() for _ in range(2)] == ["2\n", "reading\n"]
        Index(shared, embedder).add(png(3))
        refused, count = reader.communicate("\n")[0].splitlines()
    assert ("changed while it was read" in refused, count) == (True, "3")


@needs_root
def test_two_users_of_a_group_do_not_lock_each_other_out(shared, embedder):
    os.chown(shared, -1, 4000)
    shared.chmod(0o770)
    Index(shared, embedder).add(png(3))
    code = """
with store.reading() as held:
    with store.writing() as tables:
        for digest in tables.originals.names():
            assert tables.originals.get(digest)
        tables.originals.keep(f"{os.getuid():032}", picture)
    print("written", flush=True), input()
"""
    with as_user(4001, shared, code) as first:
        assert first.stdout.readline() == "written\n"
        with as_user(4002, shared, code) as second:
            assert second.communicate("\n")[0] == "written\n"
        first.communicate("\n")
    assert (first.returncode, second.returncode) == (0, 0)
