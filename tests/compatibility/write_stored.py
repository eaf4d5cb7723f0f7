"""Writes one of each stored format, and what the code that wrote them answered.

Run it with the release to pin on PYTHONPATH: `python write_stored.py stored/NAME`.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np

from metric_learning import Config, Embedder, Index, evaluate, train
from metric_learning.cli.main import main
from metric_learning.readers.digits import embedded_digits

WRITTEN_IN = Path("/tmp/metric-learning-stored")
"""Stored paths are absolute, so they are made under a name that says nothing of the machine."""
CHECKPOINT, ITERATIONS, RESUMED_TO = "run/Conv4/40", 40, 43
CLASSES, EACH = 12, 4


def write_images():
    """A gallery, queries of two of its classes, and a query of a class that it lacks."""
    images = embedded_digits().test.query
    starts = np.unique(images.labels, return_index=True)[1][::15]
    for start in starts[:CLASSES]:
        folder = Path("photos", images.labels[start])
        folder.mkdir(parents=True)
        for number in range(EACH):
            images.decode(start + number).save(folder / f"{number}.png")
    Path("queries").mkdir()
    for start in starts[[0, 5, CLASSES]]:
        images.decode(start + EACH).save(f"queries/{images.labels[start]}.png")


def write_models():
    config = Config(
        data="photos",
        model="Conv4",
        image_shape="1,16,48",
        block_channels="4,4,4,4",
        embedding_size=8,
        bn_neck=True,
        loss_name="arcmargin",
        optimizer="adamw",
        lr=0.01,
        lr_strategy="piecewise_decay",
        lr_steps=[1000],
        ema_decay=0.8,
        whitening=0.5,
        flip=False,
        train_batch_size=8,
        test_fraction=0.34,
        total_iter_num=ITERATIONS,
        display_iter_step=ITERATIONS,
        test_iter_step=ITERATIONS,
        save_iter_step=ITERATIONS,
        precision="fp32",
        kernels="stock",
        model_save_dir="run",
    )
    folder = train(config).folder
    for path in set(folder.iterdir()) - {folder / str(ITERATIONS), folder / "config.yaml"}:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    embedder = Embedder.load(CHECKPOINT, precision="fp32", kernels="stock")
    for kind in ("paddle", "onnx"):
        embedder.export(f"export-{kind}", format=kind)
    return embedder


def write_indexes(embedder):
    """The exact one has a checkpoint inside, a box and an image from memory."""
    exact = Index("index-exact", embedder)
    exact.add("photos")
    first = min(Path("photos").glob("*/*.png"))
    Path("box.csv").write_text(f"path,label,x_1,y_1,x_2,y_2\n{first},box é,0,0,32,16\n", "utf-8")
    exact.add("box.csv")
    Path("box.csv").unlink()
    exact.add(np.eye(16, 48), labels="from memory")
    approximate = Index("index-approximate", "export-paddle")
    approximate.add("photos", approximate=True)
    return {"index-exact": exact, "index-approximate": approximate}


def write_used_index(embedder):
    """With samples, a stored decision, local features, an upload and a trash."""
    index = Index("index-used", embedder)
    index.add("photos", local_features=True)
    index.add(("upload.png", Path("queries/920.png").read_bytes()), "uploaded")
    index.calibrate(["queries/002.png", "queries/381.png"], ["002", "381"], false_match_rate=0.2)
    index.remove(label="070")
    results = index.search("queries", top_k=3)
    return {"info": index.info(), "answers": [result.as_dict() for result in results]}


def write_all():
    write_images()
    embedder = write_models()
    flags = f"--checkpoint {CHECKPOINT} --precision fp32 --kernels stock"
    assert main(f"embed {flags} --data photos --output embeddings.npz".split()) == 0
    expected = {
        "vectors": embedder.embed("queries").tolist(),
        "held_out": evaluate(embedder, "photos").as_dict(),
    }
    for name, index in write_indexes(embedder).items():
        answers = [result.as_dict() for result in index.search("queries", top_k=3)]
        expected[name] = {"info": index.info(), "answers": answers}
    expected["index-used"] = write_used_index(embedder)
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    WRITTEN_IN.mkdir()
    try:
        os.chdir(WRITTEN_IN)
        write_all()
        shutil.copytree(WRITTEN_IN, target)
    finally:
        shutil.rmtree(WRITTEN_IN)
