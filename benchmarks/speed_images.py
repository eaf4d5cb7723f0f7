"""Made-up JPEG files for speed.py, for when it is given no real ones."""

import numpy as np
from PIL import Image, ImageDraw


def photo(rng, side=348):
    """Coloured blotches under fine grain, which decode about as slowly as a photo."""
    blotches = Image.fromarray(rng.integers(20, 235, (24, 24, 3), np.uint8))
    smooth = np.asarray(blotches.resize((side, side), Image.Resampling.BILINEAR))
    return Image.fromarray(smooth + rng.integers(0, 16, (side, side, 1), np.uint8))


def glyph(rng, side=105):
    page = Image.new("L", (side, side), 255)
    ImageDraw.Draw(page).line(rng.integers(10, side - 10, 12).tolist(), fill=0, width=3)
    return page


def write_images(folder, draw, classes, each=20):
    """Returns their list."""
    folder.mkdir()
    rng, names = np.random.default_rng(0), [f"{i}.jpg" for i in range(classes * each)]
    for name in names:
        draw(rng).save(folder / name)
    listing = folder / "train.txt"
    listing.write_text("".join(f"{name} {i // each}\n" for i, name in enumerate(names)))
    return listing
