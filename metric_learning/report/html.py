"""Fills a template, escaping every value, and embeds pictures in it."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from metric_learning.atomic import replacing
from metric_learning.errors import InputError
from metric_learning.readers.images import Images

THUMBNAIL_SIDE = 160


@dataclass(frozen=True)
class Card:
    """One image in a row of results."""

    picture: str | None
    label: str
    path: str
    score: float | None = None
    right: bool | None = None


def small_picture(images: Images, row: int) -> Image.Image:
    """Decoded no larger than a thumbnail needs, where the format allows that."""
    return images.decode(row, lambda width, height: 2 * THUMBNAIL_SIDE / max(width, height))


def thumbnail(open_image: Callable[[], Image.Image], side: int = THUMBNAIL_SIDE) -> str | None:
    """A data URL, or None when the image can no longer be read."""
    try:
        image = open_image().convert("RGB")
    except (InputError, OSError):
        return None
    image.thumbnail((side, side))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with replacing(path) as file:
        environment.get_template(template).stream(values).dump(file, "utf-8", "replace")
