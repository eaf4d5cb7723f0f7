"""Where the images are, and how to read them."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from metric_learning.config.base import Options
from metric_learning.store.location import as_path, is_url


def _text_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError("it is no encoding. Try utf-8, utf-16, gbk, shift_jis or cp1252") from None
    return name


def _one_or_several(labels: Any) -> Any:
    return (labels,) if isinstance(labels, str | int) else labels


def _without_password(place: Any) -> Any:
    return as_path(place) if isinstance(place, str | Path) and is_url(place) else place


class ReadingOptions(Options):
    """Data"""

    image_root: Path | None = None
    """The folder that the paths in a list or table start from. Left out, the list's own."""
    path_column: str | None = None
    """The table's column of paths, if it has none of the usual names."""
    label_column: str | None = None
    """The table's column of labels, or the boxes' attribute that holds them, or `folder`."""
    ignore_label: Annotated[tuple[str, ...], BeforeValidator(_one_or_several)] = ()
    """Images with this label, such as unknown, are of no class. Commas separate several."""
    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = None
    """Of lists, tables and annotations, such as gbk or utf-16. Left out, UTF-8."""
    ignore_annotations: bool = False
    """Go on without the annotation files in the folder that its layout does not use."""

    def reading(self) -> dict[str, Any]:
        """How to read `data`, as keywords of the readers."""
        values = {name: getattr(self, name) for name in ReadingOptions.model_fields}
        return {name: value for name, value in values.items() if value is not False}


class DataLocation(ReadingOptions):
    """Data"""

    data: Annotated[Path | None, BeforeValidator(_without_password)] = None
    """A folder of images, a list, a table, a labelling tool's file, an .npz or an index."""


class DataOptions(DataLocation):
    """Data"""

    skip_unreadable: bool = False
    """Leave out missing and unreadable images and count them, in place of stopping."""
