"""The package among the user's other packages and the user's own logging."""

import subprocess
import sys

from metric_learning.cli.doctor import _warn_of_several_opencvs
from tests.readers.pictures import write

PROGRAM = """
import logging, sys
import metric_learning as ml

model = ml.Embedder.load(model="Conv4", image_shape="3,16,16", kernels="stock")
index = ml.Index(sys.argv[1] + "/index", model)
index.add(sys.argv[1] + "/photos")
index.search(sys.argv[1] + "/photos/a/1.jpg")
ml.check(sys.argv[1] + "/photos")
import faiss

logging.getLogger("the user's").info("unseen")
assert logging.root.level == logging.WARNING and not logging.root.handlers
"""


def test_use_from_python_prints_no_info_lines_and_leaves_logging_alone(tmp_path):
    write(tmp_path / "photos", *(f"{label}/{n}.jpg" for label in "abcd" for n in (1, 2)))
    done = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == ""
    assert not any(word in done.stderr for word in ("INFO", "faiss", "unseen"))


def test_doctor_names_two_packages_that_overwrite_one_cv2(tmp_path, monkeypatch, caplog):
    _warn_of_several_opencvs()
    assert caplog.text == ""
    (tmp_path / "opencv_python-4.10.0.dist-info").mkdir()
    (tmp_path / "opencv_python-4.10.0.dist-info/METADATA").write_text("Name: opencv-python\n")
    monkeypatch.syspath_prepend(tmp_path)
    _warn_of_several_opencvs()
    assert "pip uninstall opencv-python opencv-python-headless" in caplog.text
