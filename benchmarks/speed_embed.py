"""Our side of speed.py's embedding row: speed_embed.py ROW LIST PRECISION STEPS."""

import sys
from itertools import cycle, islice
from pathlib import Path

from speed_rows import ROWS

from metric_learning import Embedder


def main(name, listing, precision, steps):
    row, listing = ROWS[name], Path(listing)
    lines = listing.read_text().splitlines()
    files = cycle(listing.parent / line.rsplit(maxsplit=1)[0] for line in lines)
    embedder = Embedder.load(
        model=row.model,
        pretrained_model="none",
        image_shape=(3, row.side, row.side),
        batch_size=row.batch,
        precision=precision,
        kernels="fused",
        use_gpu=False,
    )
    for done, until in ((0, row.warm_up), (row.warm_up, int(steps))):
        embedder.embed(list(islice(files, (until - done) * row.batch)))
        print(f"step {until}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
