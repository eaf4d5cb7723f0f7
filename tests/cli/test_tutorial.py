import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

from metric_learning import Index
from tests.commands import output_of
from tests.downloads import downloaded
from tests.runs import write_classes

ROOT = Path(__file__).parents[2]


def commands_in(page):
    blocks = re.findall(r"<!-- tutorial -->\n```sh\n(.*?)```", (ROOT / page).read_text(), re.S)
    return [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]


def test_from_corrections_to_a_better_model_and_back(run, patterns, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run.folder, Path("output", run.folder.name))
    for photo in write_classes(tmp_path / "new_photos", each=6).glob("*/*.png"):
        Image.open(photo).point(lambda value: 0.9 * value).save(photo)
    gallery = Index("gallery", "output")
    gallery.add(patterns)
    gallery.update(1, label="class 1")
    first, seen = gallery.info()["fingerprint"], []
    for words in commands_in("docs/training.md"):
        briefly = ["--total_iter_num=3", "--train_batch_size=8"] * (words[0] == "train")
        printed = output_of(*words, *briefly)
        seen.append(Index("gallery").info()["fingerprint"] == first)
        if words[0] == "eval":
            assert "on 60 queries" in printed and "first candidate right" in printed
            shutil.rmtree("output")
    assert seen == [True, True, True, False, True]
    assert gallery.get(1).label == "class 1"


def test_the_readmes_commands(tmp_path, monkeypatch):
    downloaded("facebook/dinov2-small")
    downloaded("google/siglip2-base-patch16-224")
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "photos", classes=4, each=4)
    shutil.copy("photos/class 2/1.png", "unknown.jpg")
    outputs = {
        words[0]: output_of(*words, *["--config=quick"] * (words[0] == "train"))
        for words in commands_in("README.md")
    }
    assert "class 2" in output_of("search", "--index", "exported", "unknown.jpg").splitlines()[0]
    assert "recall@1" in outputs["eval"]
    assert "class 2" in outputs["search"].splitlines()[0]
    assert Path("report.html").exists() and Path("exported/model.onnx").exists()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
