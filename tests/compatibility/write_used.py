"""Writes one used gallery, as a folder and as a dump of PostgreSQL.

Run it with the release to pin on PYTHONPATH, giving it a new folder.
"""

import gzip
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from metric_learning import Index
from tests.postgres import running_server

STORED = Path(__file__).parent / "stored/index-format-2"


def uploads():
    """Three photos of each of three labels."""
    files = sorted(STORED.glob("photos/*/[012].png"))[:9]
    return [(file.name, file.read_bytes()) for file in files], [x.parent.name for x in files]


def fill(location, model):
    index = Index(location, model, precision="fp32", kernels="stock")
    images, labels = uploads()
    index.add(images, labels, attributes={"shelf": "A3"}, approximate=True)
    index.add(images[0], "part", box=[0, 0, 32, 16])
    index.remove(ids=[2])
    index.rename("002", "renamed")
    index.review(1, 4, False)
    if hasattr(index, "history"):  # from format 3 on
        use_further(index, images)
    index.close()


def use_further(index, images):
    """Changes 6 to 13."""
    package = "review" if find_spec("metric_learning.index.review") else "labelling"  # in format 3
    decide = import_module(f"metric_learning.index.{package}.pairs").DecidePair

    index.update(4, label="147")
    index.add_samples(images[6], "147", box=[0, 0, 30, 16])
    index.add_samples(images[0], "", box=[0, 0, 28, 16])
    index.rename("147", "070")
    index.remove(label="part")
    first, second = index.add(images[7:], box=[0, 0, 40, 16]).ids
    index.apply(decide(first, second, True, "Reviewer"))
    index.update(5, attributes={"shelf": "B1"})


if __name__ == "__main__":
    target = Path(sys.argv[1])
    # An index stores its own path and its model's, so they are made in a folder that says nothing.
    with TemporaryDirectory() as scratch, running_server() as server:
        model = shutil.copytree(STORED / "run/Conv4/40", Path(scratch, "model"))
        fill(Path(scratch, "index"), model)
        shutil.copytree(Path(scratch, "index"), target / "index")
        fill(url := server.new_database(), model)
        dump = subprocess.check_output([server.programs / "pg_dump", "--inserts", "-O", url])
    statements = (line for line in dump.splitlines(keepends=True) if not line.startswith(b"\\"))
    (target / "postgres.sql.gz").write_bytes(gzip.compress(b"".join(statements), mtime=0))
