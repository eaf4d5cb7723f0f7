import io

import numpy as np
import pytest
from PIL import Image


def png(seed, side=16):
    """The bytes of a picture that no other seed gives."""
    blocks = np.random.default_rng(seed).integers(256, size=(4, 4, 3), dtype=np.uint8)
    Image.fromarray(blocks).resize((side, side), Image.NEAREST).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def bytes_held(location, request):
    """Of all the files that the store has."""
    if not isinstance(location, str):
        return b"".join(file.read_bytes() for file in location.rglob("*") if file.is_file())
    server = request.getfixturevalue("postgres")
    server.execute("ANALYZE", location)
    server.execute("CHECKPOINT")
    sql = "SELECT oid FROM pg_database WHERE datname = current_database()"
    folder = server.data / "base" / str(server.execute(sql, location)[0][0])
    return b"".join(file.read_bytes() for file in folder.iterdir())


def samples_of(index):
    with index._store.reading() as tables:
        return [sample.label for sample in tables.samples.listed()]


def assert_searches_like_brute_force(index, embedder, photos):
    files = sorted(photos.glob("*/*.png"))
    vectors = embedder.embed(files)
    assert len(index) == len(files)
    for result, scores in zip(index.search(files, top_k=3), vectors @ vectors.T, strict=True):
        best = np.argsort(-scores)[:3]
        assert [match.path for match in result.matches] == [str(files[i]) for i in best]
        assert [match.label for match in result.matches] == [files[i].parent.name for i in best]
        assert [match.score for match in result.matches] == pytest.approx(scores[best], abs=1e-4)
