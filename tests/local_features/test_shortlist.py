import numpy as np
from PIL import Image

from metric_learning import Index
from tests.local_features.pictures import pattern, photo


def test_a_mirrored_photo_finds_its_cover_unless_the_mirror_image_is_stocked_too(
    embedder, tmp_path
):
    index = Index(tmp_path, embedder)
    index.add([pattern(n) for n in range(12)], range(12), local_features=True)
    straight = photo(pattern(7))[0]
    mirrored = straight[:, ::-1]
    best = index.search(mirrored)[0].matches[0]
    assert (best.label, best.matched_points > 30) == ("7", True)
    ours, theirs = (
        np.array(index.matched_points(x, best.id)["query"]) for x in (mirrored, straight)
    )
    np.testing.assert_allclose(ours.mean(axis=0), [1, 0] + theirs.mean(axis=0) * [-1, 1], atol=0.03)
    index.add(pattern(7)[:, ::-1], "the left one")
    assert [x.matches[0].label for x in index.search([straight, mirrored])] == ["7", "the left one"]


def test_stored_features_outlast_their_files(embedder, tmp_path):
    (folder := tmp_path / "disk").mkdir()
    for n in range(6):
        Image.fromarray(pattern(n)).save(folder / f"{n}.png")
    index = Index(tmp_path / "index", embedder)
    index.add(sorted(folder.iterdir()), range(6))
    folder.rename(tmp_path / "away")
    index.calibrate(
        [photo(pattern(n % 6), 10 * n)[0] for n in range(12)], [n % 6 for n in range(12)]
    )
    assert index.info()["local_features"]
    assert index.search(photo(pattern(3), 15)[0])[0].matches[0].matched_points > 30
