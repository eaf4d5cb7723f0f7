"""Several photos at once, one match a label, a gallery's own image, and words."""

import io
import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from metric_learning import Embedder, Index, InputError
from metric_learning.metrics.ridge import ridge_regression
from tests.commands import output_of, refusal
from tests.downloads import downloaded


def test_one_per_label_gives_each_labels_best_image_however_many_come_first(index, photos):
    query = np.asarray(Image.open(photos / "class 0/0.png")) // 2 * 2
    near = query + np.random.default_rng(0).integers(2, size=(90, *query.shape), dtype=np.uint8)
    index.add(near, "crowd")
    records = index.records()
    cosines = index.vectors([x.id for x in records]) @ index.embed(query)[0]
    best = {}
    for row in np.argsort(-cosines):
        best.setdefault(records[row].label, records[row].id)
    (result,) = index.search(query, top_k=4, one_per_label=True)
    assert [(x.label, x.id) for x in result.matches] == [*best.items()][:4]


def test_like_asks_with_a_stored_vector_and_leaves_that_image_out(index, embedded):
    vectors = index.vectors(range(1, 61))
    (result,) = index.search(like=7)
    assert [x.id for x in result.matches] == (np.argsort(-vectors @ vectors[6])[1:6] + 1).tolist()
    assert (result.query, embedded) == (index.get(7).path, [])
    with pytest.raises(KeyError):
        index.search(like=61)


def test_the_command_takes_like_and_refuses_what_does_not_go_together(embedder, photos, tmp_path):
    Index(tmp_path / "index", embedder).add(photos)
    search, page = ("search", "--index", tmp_path / "index"), tmp_path / "page.html"
    (result,) = json.loads(output_of(*search, "--like", 7, "--json", "--html", page))
    assert len(result["matches"]) == 5
    assert page.read_text().count("<img") == 6
    assert "no image 99" in refusal(*search, "--like", 99)
    assert "--like or --text" in refusal(*search, "--like", 7, photos)
    assert "two kinds of query" in refusal(*search, photos, "--together", "--find")
    assert "no verdict" in refusal(*search, "--text", "cup", "--threshold", 0.5)
    assert "index rebuild --model SigLIP2-base" in refusal(*search, "--text", "cup")


def taken_at(seconds, seed):
    exif = Image.Exif()
    time = f"2026:03:01 08:{seconds // 60:02}:{seconds % 60:02}"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = time
    pixels = np.random.default_rng(seed).integers(256, size=(40, 40, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", exif=exif)
    return f"{seconds}.jpg", file.getvalue()


def test_photos_ask_together_or_by_their_sightings(index, tmp_path):
    uploads = [taken_at(seconds, seconds) for seconds in (0, 600, 1, 2, 601, 1800)]
    bursts = [["0.jpg", "1.jpg", "2.jpg"], ["600.jpg", "601.jpg"], ["1800.jpg"]]
    (result,) = index.search(uploads, together=True)
    assert result.as_dict()["queries"] == [name for name, _ in uploads]
    assert [x.queries for x in index.search(uploads, by_sequence=True)] == bursts
    for name, content in uploads:
        (tmp_path / name).write_bytes(content)
    results = index.search([tmp_path / name for name, _ in uploads], by_sequence=True)
    assert [x.queries for x in results] == [[str(tmp_path / x) for x in each] for each in bursts]
    two_things = [[0, 0, 20, 40], [20, 0, 40, 40]]
    assert len(index.search(uploads[0], box=two_things, by_sequence=True)) == 2


def test_the_linear_map_undoes_a_whitening_for_images_that_it_never_saw():
    rng = np.random.default_rng(0)
    untuned, text = rng.normal(1, 1, (300, 16)), rng.normal(size=16)
    whitened = (untuned - 1) @ (np.eye(16) + rng.normal(0, 0.15, (16, 16)))
    scores = whitened[100:] @ ridge_regression(whitened[:100], untuned[:100], 1e-3)[0] @ text
    assert np.corrcoef(scores, untuned[100:] @ text)[0, 1] > 0.999
    assert np.corrcoef(whitened[100:] @ text, untuned[100:] @ text)[0, 1] < 0.95


def test_words_find_things_in_a_gallery_with_other_vectors(shared_data, tmp_path):
    downloaded("google/siglip2-base-patch16-224")
    names = {"a banana": "Banana", "an avocado": "Avocado", "oat milk": "Oatly-Oat-Milk"}
    # Its random last layer leaves the text model's own vectors no meaning.
    model = Embedder.load(model="SigLIP2-base", image_shape="3,128,128", embedding_size=64)
    index = Index(tmp_path, model)
    files = [shared_data / f"grocery/images/studio/{name}.jpg" for name in names.values()]
    index.add(files, names.values(), local_features=False)
    assert index.info()["text_search"]
    for words, name in names.items():
        (result,) = index.search(text=words)
        assert (result.query, result.matches[0].label, result.label) == (words, name, None)
    with pytest.raises(InputError, match="64 tokens"):
        index.search(text="a b " * 40)


def test_an_index_that_was_emptied_since_the_last_search_says_so(index, photos):
    query = photos / "class 0/0.png"
    assert index.search(query)[0].matches
    index.remove(photos)
    with pytest.raises(InputError, match="is empty"):
        index.search(query)
