"""What only the database's store has to face."""

import socket
from pathlib import Path

import numpy as np
import pytest

from metric_learning import Embedder, Index, InputError, RunError
from metric_learning.store.opening import open_store
from tests.commands import refusal, run_command
from tests.index.checks import png
from tests.postgres import PASSWORD
from tests.runs import tiny_flags


@pytest.fixture
def location(postgres):
    return postgres.new_database()


def test_it_outlives_a_crash_of_the_database(index, postgres):
    (id,) = index.add(png(1), "last").ids
    postgres.crash()
    postgres.start()
    assert index.search(png(1))[0].matches[0].id == id
    postgres.crash()
    try:
        with pytest.raises(RunError) as failure:
            index.add(png(2))
    finally:
        postgres.start()
    assert PASSWORD not in str(failure.value)
    assert index.add(png(2)).ids == [id + 1]


def test_zeroed_vectors_are_noticed(index, postgres, location):
    ((name,),) = postgres.execute("SELECT pg_relation_filepath('gallery_vectors')", location)
    postgres.execute("CHECKPOINT")
    postgres.crash()
    with (postgres.data / name).open("r+b") as file:
        file.seek(4096)
        file.write(bytes(4096))
    postgres.start()
    with pytest.raises(InputError, match="damaged"):
        index.search(png(1))


def test_no_password_is_printed_or_saved(index, photos, location, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{closed.getsockname()[1]}"
        commands = [
            (1, "index", "info", f"--index=postgresql://me:{PASSWORD}@{nobody}/db"),
            (1, "index", "info", f"--index=postgres://{nobody}/db?password={PASSWORD}"),
            (2, "index", "info", f"--index=postgresql://me:a@{PASSWORD}@{nobody}/db"),
            (2, "index", "info", f"--index=postgresql://me:%{PASSWORD}@{nobody}/db"),
            (2, "index", "info", f"--index=postgresql+psycopg://me:{PASSWORD}@{nobody}/db"),
            (1, "index", "info", "--index", location.replace(PASSWORD, f"{PASSWORD}x")),
            (1, "index", "info", "--index", f"{location}absent"),
            (2, "index", "info", location),
            (2, "index", location),
            (2, "index", "copy", "--index", location, "--output", location),
            (0, "index", "add", "--index", location, photos),
            (0, "search", "--index", location, "--html", tmp_path / "a.html", photos / "class 0"),
            (0, "check", "--data", location),
            (0, *tiny_flags(location, tmp_path / "run", total_iter_num=2)),
            (0, "eval", "--checkpoint", tmp_path / "run/Conv4"),
        ]
        for status, *words in commands:
            assert PASSWORD not in "".join(run_command(*words, status=status)), words
    assert PASSWORD not in f"{index} {index!r}"
    files = filter(Path.is_file, tmp_path.rglob("*"))
    assert not [file for file in files if PASSWORD.encode() in file.read_bytes()]


def test_pgvectors_limits_are_named_before_the_work(location, embedded):
    def model(width):
        return Embedder.load(model="Conv4", image_shape="3,16,16", embedding_size=width)

    with pytest.raises(InputError, match="16,000"):
        Index(location, model(16_001)).add(png(1))
    with pytest.raises(InputError, match="4,000"):
        Index(location, model(4001)).add(png(1), approximate=True)
    assert embedded == []
    index = Index(location, model(4000))
    index.add([png(1), png(2)], approximate=True)
    assert index.search(png(2), top_k=1)[0].matches[0].id == 2
    index.rebuild(model(16_000), approximate=False)
    np.testing.assert_allclose(index.vectors(2), index.embed(png(2)), atol=1e-4)


def test_a_user_who_may_not_make_the_extension_is_told_who_can(postgres, location, run, patterns):
    postgres.execute(f"CREATE USER guest PASSWORD '{PASSWORD}'")
    flags = "--index", location.replace("owner", "guest"), "--checkpoint", run.checkpoint
    assert "administrator" in refusal("index", "add", *flags, patterns)


def test_a_graph_that_cannot_be_built_is_named_once_and_costs_nothing_else(
    index, postgres, location, caplog
):
    postgres.execute("CREATE TABLE gallery_graph ()", location)  # its name is taken
    index.add([png(seed) for seed in range(20)], "mug", approximate=True)
    index.add([png(seed) for seed in range(20, 40)], "cup")
    (message,) = [line for line in caplog.messages if "HNSW" in line]
    assert "already exists" in message and index.info()["search"] == "exact"
    state = open_store(location).state()
    assert state.changes_at_fit == state.changes
    postgres.execute("DROP TABLE gallery_graph", location)
    index.add([], approximate=True)
    assert open_store(location).state().indexed_images == 100


@pytest.mark.parametrize(("own", "used"), [("2GB", "2GB"), ("1MB", "64MB")])
def test_the_graph_never_gets_less_memory_than_the_database_gives(index, location, own, used):
    with open_store(location).writing() as tables:
        tables.sql.query(f"SET LOCAL maintenance_work_mem = '{own}'")
        tables.build_graph()
        assert tables.sql.value("SHOW maintenance_work_mem") == used
