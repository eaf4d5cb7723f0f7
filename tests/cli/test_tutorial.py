import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.commands import output_of
from tests.downloads import downloaded
from tests.runs import write_classes

ROOT = Path(__file__).parents[2]


def test_the_readmes_commands(tmp_path, monkeypatch):
    downloaded("facebook/dinov2-small")
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "photos", classes=4, each=4)
    shutil.copy("photos/class 2/1.png", "unknown.jpg")
    block = re.search(r"<!-- tutorial -->\n```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    lines = [shlex.split(line)[1:] for line in block[1].splitlines()]
    outputs = {words[0]: output_of(*words) for words in lines}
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
