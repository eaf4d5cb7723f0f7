"""An exported gallery, in processes that cannot import Paddle."""

import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from metric_learning import Index, InputError
from tests.commands import output_of
from tests.local_features.pictures import pattern, photo
from tests.tiny_finder import photo_with, write_bright_finder

LEFT_OUT = ["paddle", "scipy", "sklearn", "psycopg", "huggingface_hub", "tokenizers"]


def printed_by(code, folder, missing):
    start = f"import sys; sys.modules.update(dict.fromkeys({missing}))\n"
    done = subprocess.run(
        [sys.executable, "-c", start + code], cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_an_exported_gallery_answers_as_its_index_and_takes_no_change(embedder, location, tmp_path):
    pytest.importorskip("paddle2onnx")
    index = Index(location, embedder)
    prices = [{"price": n} for n in range(8)]
    index.add([pattern(n) for n in range(8)], [f"cover {n}" for n in range(8)], attributes=prices)
    index.add(pattern(30), "retired")
    index.remove(label="retired")
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = "a secret place"
    for seed, add in (31, index.add), (32, index.add_samples):
        Image.fromarray(pattern(seed)).save(upload := io.BytesIO(), "JPEG", exif=exif)
        add(upload.getvalue(), "uploaded")
    index.set_finder(write_bright_finder(tmp_path / "finder"))
    for _ in range(2):  # the second takes the place of the first
        index.export(tmp_path / "written", format="onnx")
    folder = shutil.copytree(tmp_path / "written", tmp_path / "elsewhere")
    shutil.rmtree(tmp_path / "written")
    content = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    assert not re.search(rb"retired(?!_at)|a secret place|JFIF\0|\x89PNG\r", content)
    assert b"uploaded" in content

    files = [str(tmp_path / f"{n}.png") for n in (1, 6, 100)]
    for file in files:
        Image.fromarray(photo(pattern(int(Path(file).stem)))[0]).save(file)
    Image.fromarray(photo_with([(1, 1), (5, 2)])[0]).save(basket := tmp_path / "basket.png")
    for words in [*files, "--where", "price<5"], [str(basket), "--find"]:
        words = ["search", "--json", *words, "--index"]
        code = f"from metric_learning.cli.main import main; main({[*words, str(folder)]})"
        ours = json.loads(output_of(*words, location))
        theirs = json.loads(printed_by(code, tmp_path, LEFT_OUT))
        for key in "verdict", "label", "box":
            assert [x[key] for x in theirs] == [x[key] for x in ours] != []

    shipped = Index(folder)
    (result,) = shipped.search(files[0])
    assert (result.label, result.matches[0].attributes) == ("cover 1", {"price": "1"})
    assert result.matches[0].matched_points > 30
    with pytest.raises(InputError):
        shipped.picture(result.matches[0].id)
    with pytest.raises(InputError, match="read-only"):
        shipped.add(pattern(40), "new")


def test_the_manuals_lines_answer_as_the_index_does_without_this_package(run, photos, tmp_path):
    pytest.importorskip("paddle2onnx")
    index = Index(tmp_path / "index", run.checkpoint, precision="fp32")
    files = sorted(photos.glob("*/*.png"))
    for file in files:  # at the model's size, so that no resizing differs
        Image.open(file).resize(index.embedder.model.fit.shape[:0:-1]).save(file)
    stored = [x for x in files if x.parent.name < "class 8" and int(x.stem) < 4]
    asked = [str(x) for x in files if x not in stored]
    index.add(stored, [x.parent.name for x in stored], local_features=False)
    exported = tmp_path / "exported"
    output_of(
        "export",
        "--index",
        index,
        "--output",
        exported,
        "--format",
        "onnx",
        "--false_match_rate",
        0.3,
    )
    ours = index.search(asked, false_match_rate=0.3)
    assert len({x.verdict for x in ours}) > 1
    assert [x.verdict for x in Index(exported).search(asked)] == [x.verdict for x in ours]

    shutil.copy(asked[0], tmp_path / "photo.jpg")
    manual = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", manual, re.S))
    code += f"print(json.dumps([(x.verdict, x.label, x.confidence) for x in map(answer, {asked})]))"
    lines = printed_by(code, tmp_path, [*LEFT_OUT, "metric_learning", "cv2"]).splitlines()
    theirs = json.loads(lines[-1])
    assert [x[:2] for x in theirs] == [[x.verdict, x.label] for x in ours]
    np.testing.assert_allclose([x[2] for x in theirs], [x.confidence for x in ours], atol=0.01)
