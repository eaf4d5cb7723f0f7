"""What lists and tables share: their lines, their paths and their labels."""

import os
import unicodedata
from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.wording import quoted

MAX_FILE_BYTES = 4 << 30
MAX_LINE = 100_000
MAX_LABEL = 255
MAX_TITLE_LINES = 20


def lines(file: Path) -> Generator[str, None, None]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{file} is over the limit of {MAX_FILE_BYTES >> 30} GB. Divide it.")
        with open(file, encoding="utf-8-sig") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    raise InputError(
                        f"{file}, line {number}: longer than the limit of {MAX_LINE:,} characters. "
                        "Give one image a line."
                    )
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise InputError(
            f'{file} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").'
        ) from None
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None


def located(names: Sequence[str], root: Path) -> list[str]:
    """Listed paths, as they can be opened from the working directory."""
    prefix = "" if root == Path() else os.path.join(root, "")
    forward = (name.replace("\\", "/").removeprefix("./") for name in names)
    return [name if name.startswith("/") else prefix + name for name in forward]


def text_column(values: Sequence[str], file: Path, rows: Sequence[int], what: str) -> np.ndarray:
    """An accent counts the same whether macOS or Windows encoded it."""
    longest = max(values, key=len)
    if len(longest) > MAX_LABEL:
        raise InputError(
            f"{file}, line {rows[values.index(longest)]}: the {what} {quoted(longest[:40])}... is "
            f"longer than the limit of {MAX_LABEL} characters. Shorten it."
        )
    return np.array([unicodedata.normalize("NFC", value) for value in values], dtype=str)


def label_column(
    labels: Sequence[str], file: Path, rows: Sequence[int], required: bool
) -> np.ndarray | None:
    if required and not all(labels):
        others = labels.count("") - 1
        raise InputError(
            f"{file}, line {rows[labels.index('')]}: the image has no label"
            f"{f' (nor have {others:,} more)' if others else ''}. "
            'Give every image one, as in "shoes/0412.jpg sandal".'
        )
    distinct = set(labels)
    if any(label.endswith(".0") for label in distinct):  # pandas wrote whole numbers as floats?
        whole = {label: label.removesuffix(".0") for label in distinct}
        if all(label.isdigit() for label in whole.values()):
            labels = [whole[label] for label in labels]
    return text_column(labels, file, rows, "label") if any(labels) else None


def within_label(labels: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Groups that are equal only where both the label and the id are."""
    return np.char.add(np.char.add(labels, "\t"), ids)
