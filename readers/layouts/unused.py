"""What a folder holds besides the files that its layout read. No annotation goes unmentioned."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.messages import counted, examples
from metric_learning.readers.cells import OWN_HEADER
from metric_learning.readers.decode import EXTENSIONS
from metric_learning.readers.layouts import documents, folders
from metric_learning.readers.layouts.reading import Kind, Parts, Reading

_TEXT = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".txt", ".lst", ".list")
_OPAQUE = (".xlsx", ".xls", ".ods", ".parquet", ".tfrecord")
_PROSE = re.compile(
    r"readme|licen[cs]e|copying|copyright|notice|credits|attribution|citation", re.I
)
_CHECKSUMS = re.compile(r"[0-9a-f]{32,} [ *]")
# Google Photos, XMP, Apple's edits, Sony's clips, GDAL and ExifTool.
_SIDECAR = re.compile(
    r'"photoTakenTime"|<x:xmpmeta|<rdf:RDF|<plist|<NonRealTimeMeta|<PAMDataset|"ExifToolVersion"'
)
# What `search` writes, and what `search --json` and `check --json` print.
_RESULTS = re.compile(r'\ufeff?(?:"?query"?,"?answer|\[\s*\{\s*"query"\s*:|\{\s*"layout"\s*:)')
_BOXES = re.compile(r"\b(?:bbox|bndbox|bounding.?box|x_?min|xtl|polygon|keypoints)", re.I)
_TELLING_NAME = re.compile(r"annot|label|boxes|ground.?truth|^_classes", re.I)
_SEPARATORS = re.compile(r"""["',;|<>=/\\\t\r\n?\[\]{}:]+""")


class UnusedAnnotations(InputError):
    """A folder holds annotations that its layout would leave out."""


def is_output(file: str | Path) -> bool:
    """Whether it holds a model's answers: ours, or the sample that a competition hands out."""
    return "submission" in os.path.basename(file).lower() or bool(_RESULTS.match(_peek(file)))


def _peek(file: str | Path) -> str:
    return documents.ends(file).decode(errors="ignore")


def account_for_the_rest(
    folder: Path, layout: str, kind: Kind, parts: Parts, reading: Reading
) -> None:
    """Stops at annotation files that were not read, and remarks on pictures that were not."""
    files = folders.listing(folder, reading)
    if kind != "pixels":
        folders.name_unread(files, reading)
    if kind == "boxes":
        empty = (path for paths in reading.empty_photos.values() for path in paths)
        known = set(map(os.path.abspath, {*_paths(parts), *empty}))
        absent = [x for x in filter(folders.is_image, files) if os.path.abspath(x) not in known]
        reading.leave_out("photo that has no usable annotation", absent)
    others = [file for file in files if file.lower().endswith(_TEXT + _OPAQUE)]
    others = [file for file in others if os.path.abspath(file) not in reading.used]
    if not others:
        return
    photos = _PhotoNames([*filter(folders.is_image, files), *_paths(parts)])
    # A table that could not be looked into may hold the labels, where folders would give them.
    unread = reading.passed_over if kind == "pixels" else {}
    suspects = [
        x for x in others if os.path.abspath(x) in unread or _is_annotation(x, photos, kind)
    ]
    harmless = _other_lists(suspects, photos, kind, reading)
    if harmless and reading.labelled and kind == "list":
        reading.remark(f"Not read: {examples(harmless)}. Give --data such a file to read it.")
    unused = sorted(set(suspects) - set(harmless))
    if not unused or reading.ignore_annotations:
        reading.leave_out("file of annotations, as --ignore_annotations allows", unused)
        return
    named = f"{counted(len(unused), 'file')} ({examples(unused, 5)})"
    causes = list(filter(None, map(reading.passed_over.get, map(os.path.abspath, unused))))
    raise UnusedAnnotations(
        f"{folder} is read as {layout}, which leaves out what looks like annotations: {named}.\n"
        + "".join(f"{cause}\n" for cause in causes[:5])
        + "To use them, give --data the one file to read, or export them as COCO, YOLO with a "
        "classes.txt, or CSV with `path` and `label`.\n"
        "To go on without them, pass --ignore_annotations."
    )


def _paths(parts: Parts) -> Iterable[str]:
    return (path for part in parts.values() for path in part.paths)


class _PhotoNames:
    def __init__(self, paths: Iterable[str]) -> None:
        self.names = {path.rpartition(os.sep)[2].lower() for path in paths}
        self.stems = {name.rpartition(".")[0] for name in self.names}

    def include_that_of(self, file: str) -> bool:
        """Whether the file is named after a photo, as a.json or a.jpg.json is."""
        stem = Path(file).stem.lower()
        return stem in self.stems or stem in self.names

    def are_listed_in(self, content: str) -> bool:
        fields = {field.strip() for field in _SEPARATORS.split(content.lower())}
        fields |= {word for field in fields for word in field.split()}
        several = max(1, min(3, len(self.stems)))
        return (
            not fields.isdisjoint(self.names)
            or len(fields & self.stems) >= several
            or sum(field.endswith(EXTENSIONS) for field in fields) >= 3
        )


def _is_annotation(file: str, photos: _PhotoNames, kind: Kind) -> bool:
    name = os.path.basename(file)
    if _PROSE.match(name) or name.startswith("~$") or not os.path.isfile(file):
        return False
    if name.lower().endswith(_OPAQUE):
        return kind == "pixels" or bool(_TELLING_NAME.search(name))
    content = _peek(file)
    if not content.strip():  # as a failed export leaves it; an empty text file marks nothing
        is_telling = photos.include_that_of(file) or bool(_TELLING_NAME.search(name))
        return is_telling and not name.lower().endswith(".txt")
    if _SIDECAR.search(content) or _CHECKSUMS.match(content):
        return False
    if content.startswith(OWN_HEADER) or is_output(file):
        return False
    if photos.include_that_of(file) or photos.are_listed_in(content):
        return True
    # Where the folders' names would become the labels, less is enough.
    is_telling = bool(_TELLING_NAME.search(name) or _BOXES.search(content))
    return is_telling and kind == "pixels" and not name.lower().endswith(".txt")


def _other_lists(files: list[str], photos: _PhotoNames, kind: Kind, reading: Reading) -> list[str]:
    """Data that is listed or annotated often comes with more lists, of other choices of images."""
    if kind == "pixels":
        return []
    if kind == "list" and all(_peek(file).startswith(OWN_HEADER) for file in reading.used):
        return files  # `group` made the table from them
    alike = {".txt", *(Path(file).suffix.lower() for file in reading.used if kind == "list")}
    return [
        file
        for file in files
        if Path(file).suffix.lower() in alike
        and not photos.include_that_of(file)
        and not _BOXES.search(_peek(file))
    ]
