"""Fills the small file system that an index lies on. Arguments: the store, the folder, a model."""

import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

from metric_learning import Index, RunError
from tests.index.checks import png
from tests.postgres import running_server


def main(store, disk, model):
    with ExitStack() as stack:
        server = stack.enter_context(running_server(disk)) if store == "postgres" else None
        location = server.new_database() if server else Path(disk, "index")
        index = Index(location, model)
        acknowledged = index.add([png(seed) for seed in range(20)], "first").ids
        with tempfile.TemporaryFile(dir=disk, buffering=0) as filler:
            with suppress(OSError):
                while filler.write(bytes(1 << 20)):
                    pass
            filler.truncate(filler.tell() - 400_000)
            with pytest.raises(RunError, match=r"full|space|I/O"):
                for seed in range(20, 5000, 20):
                    acknowledged += index.add([png(seed + n) for n in range(20)], "more").ids
            with suppress(OSError):
                while filler.write(bytes(4096)):
                    pass
            assert len(index.search(png(0), top_k=9999)[0].matches) == len(acknowledged)
        index = Index(location)
        assert [record.id for record in index.records()] == acknowledged
        expected = index.embed([png(seed) for seed in range(len(acknowledged))])
        np.testing.assert_allclose(index.vectors(acknowledged), expected, atol=1e-4)
        assert index.add(png(9999)).new == 1


if __name__ == "__main__":
    main(*sys.argv[1:])
