"""A finder beside OWL-ViT on the same photos: average precision, and CPU seconds a photo.

python -m venv peer && peer/bin/pip install torch==2.13.0 transformers pillow scipy
python benchmarks/finding.py --finder RUN --data DATA --peer peer/bin/python --photos 30

Both run on one thread, one after the other, and each is timed from the file to the boxes.
"""

import argparse
import json
import os
import subprocess
import sys
import time

PEER_MODEL = "google/owlvit-base-patch32"


def timed(find, paths):
    find(paths[0])
    started = time.process_time()
    found = [find(path) for path in paths]
    return found, (time.process_time() - started) / len(paths)


def run_peer():
    """In the peer's environment: paths and prompts come on stdin, and boxes go to stdout."""
    import torch
    from PIL import Image, ImageOps
    from transformers import OwlViTForObjectDetection, OwlViTProcessor

    torch.set_num_threads(1)
    paths, prompts = json.load(sys.stdin)
    processor = OwlViTProcessor.from_pretrained(PEER_MODEL)
    model = OwlViTForObjectDetection.from_pretrained(PEER_MODEL).eval()

    @torch.inference_mode()
    def find(path):
        photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        outputs = model(**processor(text=[prompts], images=photo, return_tensors="pt"))
        centres, sides = outputs.pred_boxes[0].split(2, dim=1)
        boxes = torch.hstack([centres - sides / 2, centres + sides / 2])
        scores = outputs.logits[0].amax(dim=1).sigmoid()
        return (boxes * torch.tensor(photo.size * 2)).tolist(), scores.tolist()

    print(json.dumps(timed(find, paths)))


def main():
    import numpy as np

    from metric_learning.inference.finder import Finder
    from metric_learning.metrics.boxes import Found, PrecisionCurve, suppress
    from metric_learning.readers.layouts import read_photos
    from metric_learning.readers.photos import by_role
    from metric_learning.readers.scenes import level_boxes

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--finder", required=True)
    parser.add_argument("--data", required=True, help="its test part is used")
    parser.add_argument("--peer", required=True, help="a Python that has torch and transformers")
    parser.add_argument("--photos", type=int, default=30, help="spread evenly over the part")
    parser.add_argument("--prompts", nargs="+", default=["a grocery product"])
    options = parser.parse_args()
    part = by_role(read_photos(options.data))["test"]
    part = part.take(np.unique(np.linspace(0, len(part) - 1, options.photos).astype(int)))
    paths, true = part.photos.paths, [level_boxes(boxes) for boxes in part.boxes]

    finder = Finder.load(options.finder, threads=1)
    ours, our_seconds = timed(lambda path: finder.find(path, least_score=0)[0], paths)
    answer = subprocess.check_output(
        [options.peer, __file__, "as-peer"],
        input=json.dumps([paths, options.prompts]).encode(),
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    raw, peer_seconds = json.loads(answer)
    theirs = [Found(*map(np.array, each)).take(suppress(*each)) for each in raw]

    print(f"{part.describe()}\n| | ap50 | CPU seconds a photo |\n| --- | --- | --- |")
    for name, found, seconds in (("ours", ours, our_seconds), ("OWL-ViT", theirs, peer_seconds)):
        print(
            f"| {name} | {PrecisionCurve.of(found, true).average_precision:.3f} | {seconds:.2f} |"
        )
    print(f"Ours takes {our_seconds / peer_seconds:.2f} of OWL-ViT's time.")


if __name__ == "__main__":
    run_peer() if sys.argv[1:] == ["as-peer"] else main()
