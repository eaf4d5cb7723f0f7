"""Small pictures and trees of them, for the tests of reading and checking."""

import numpy as np
from PIL import Image


def photo(seed, size=(96, 72)):
    """Smooth blotches of colour, different for each seed."""
    blotches = np.random.default_rng(seed).integers(256, size=(9, 12, 3), dtype=np.uint8)
    return Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        photo(list(name.encode())).save(root / name)


def entries(images, root):
    names = [path.removeprefix(f"{root}/") for path in images.paths]
    return list(zip(names, images.labels.tolist(), strict=True))


def contents(dataset, root):
    return {name: entries(part, root) for name, part in dataset.parts().items()}
