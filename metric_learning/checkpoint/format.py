"""One checkpoint: a folder of tensor files, and a JSON record that holds their checksums."""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors.numpy import load, save

from metric_learning.atomic import new_folder, replace_file, write_file
from metric_learning.config.training import Config
from metric_learning.config.validation import validated
from metric_learning.errors import InputError

FORMAT_VERSION = 1
RECORD = "checkpoint.json"
METRICS = "metrics.jsonl"
OPTIMIZER = "optimizer.safetensors"
Tensors = dict[str, np.ndarray]


class DamagedCheckpointError(InputError):
    def __init__(self, folder: Path, cause: str) -> None:
        self.finding = f"{folder} is damaged: {cause}"
        super().__init__(f"{self.finding}. Use another checkpoint, or a copy of this one.")


class Tested(BaseModel):
    """recall@1, or a finder's ap50, on the part that picks `best` and on the test part."""

    iteration: int
    recall: float
    test_recall: float
    map_at_r: float = 0
    """Of the part that picks `best`. It breaks ties, which small parts often have."""
    loss: float | None = None
    """On the validation part, where it is defined."""
    is_collapsed: bool = False


class Progress(BaseModel):
    """All that the loop remembers. With the tensors, it is the whole state of a run."""

    iteration: int = 0
    first: Tested | None = None
    best: Tested | None = None
    last: Tested | None = None
    tests_since_best: int = 0
    plateau_cuts: int = 0
    unlogged_sums: dict[str, float] = {}
    unlogged_steps: int = 0
    recent_losses: list[float] = []
    train_cost: float | None = None
    """Their mean."""
    tuned_share: float = 1
    """How far the model in use lies from the first weights towards the tuned ones."""
    blend_scores: dict[float, float] = {}
    """MAP@R of each such share, on the classes of `blend_holdout`."""


class Measured(BaseModel):
    """The score of the run that held data out, which a model that trained on all of it carries."""

    iteration: int
    recall: float
    question: str
    sentence: str


class DataRecord(BaseModel):
    """What was trained on. `fingerprint` is of the data as read, before it was split."""

    fingerprint: str
    classes: list[str]
    """Of this run and of every run that it descends from."""
    split: dict[str, Any]
    own_classes: list[str] | None = None
    """Of this run alone, where its ancestors had others."""
    photos: str = ""
    """The digests of the photos that this run and its ancestors trained on, end to end."""
    is_catalogue: bool = False
    teacher: str | None = None
    """The fingerprint of the model whose vectors it learnt."""
    measured: Measured | None = None
    """Only a final model has this. Its calibration is then the measured model's too."""

    @property
    def class_rows(self) -> list[str]:
        """The classes in the order of their numbers, which are a classifier's rows."""
        return self.classes if self.own_classes is None else self.own_classes


NOT_TRAINED = DataRecord(fingerprint="", classes=[], split={})


class CheckpointRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    options: dict[str, Any]
    data: DataRecord
    progress: Progress
    environment: dict[str, str] = {}
    checksums: dict[str, int] = {}
    """CRC-32 of each other file in the folder."""

    def as_bytes(self) -> bytes:
        # pydantic's own JSON refuses the surrogates of a name that is not UTF-8.
        return json.dumps(self.model_dump(mode="json"), indent=1).encode()


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    record: CheckpointRecord

    @property
    def iteration(self) -> int:
        return self.record.progress.iteration

    @cached_property
    def config(self) -> Config:
        options = {"split_seed": self.record.options.get("seed", 0)} | self.record.options
        return validated(Config, options, place=str(self.folder / RECORD))

    def has(self, name: str) -> bool:
        return name in self.record.checksums

    def read(self, name: str) -> bytes:
        try:
            content = (self.folder / name).read_bytes()
        except FileNotFoundError:
            raise DamagedCheckpointError(self.folder, f"{name} is missing") from None
        if zlib.crc32(content) != self.record.checksums.get(name):
            raise DamagedCheckpointError(self.folder, f"{name} is not as it was written")
        return content

    def tensors(self, group: str) -> Tensors:
        """Those of the file `group`.safetensors; empty if the checkpoint has none."""
        name = f"{group}.safetensors"
        return load(self.read(name)) if self.has(name) else {}

    def verify(self) -> None:
        for name in self.record.checksums:
            self.read(name)

    def drop(self, name: str) -> None:
        """The record forgets the file first, so that the folder is whole at every moment."""
        del self.record.checksums[name]
        replace_file(self.folder / RECORD, self.record.as_bytes())
        (self.folder / name).unlink(missing_ok=True)


def read_checkpoint(folder: Path) -> Checkpoint:
    try:
        document = json.loads((folder / RECORD).read_bytes())
        version = document["format_version"]
        record = CheckpointRecord.model_validate(document) if version <= FORMAT_VERSION else None
    except FileNotFoundError:
        raise DamagedCheckpointError(folder, f"{RECORD} is missing") from None
    except (ValueError, KeyError, TypeError, RecursionError, ValidationError):
        raise DamagedCheckpointError(folder, f"{RECORD} cannot be read") from None
    if record is None:
        novelty = f"has format {version}, and this release reads up to {FORMAT_VERSION}"
    elif unknown := sorted(record.options.keys() - Config.model_fields.keys()):
        novelty = f"has the option {unknown[0]}, from a later release"
    else:
        return Checkpoint(folder, record)
    raise InputError(f"{folder} {novelty}. Upgrade paddle-metric-learning.")


def history_of(checkpoint: Checkpoint | None) -> bytes:
    """Its run's metrics.jsonl so far, or nothing."""
    with suppress(DamagedCheckpointError):
        return checkpoint.read(METRICS) if checkpoint else b""
    return b""


def write_checkpoint(
    folder: Path, record: CheckpointRecord, tensors: dict[str, Tensors], files: dict[str, bytes]
) -> None:
    """The folder appears whole or not at all. Empty groups of tensors get no file."""
    checksums = {}
    with new_folder(folder) as partial:

        def add(name: str, content: bytes) -> None:
            write_file(partial / name, content)
            checksums[name] = zlib.crc32(content)

        for group, named in tensors.items():
            if named:
                add(f"{group}.safetensors", save(named))
        for name, content in files.items():
            add(name, content)
        record = record.model_copy(update={"checksums": checksums})
        write_file(partial / RECORD, record.as_bytes())
