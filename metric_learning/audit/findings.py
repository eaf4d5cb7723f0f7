"""What a check found, as an object, as JSON and as text."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from metric_learning.messages import counted, printable
from metric_learning.readers.decode import Box
from metric_learning.readers.images import Images, Omission

_SHOWN = 10  # problems of a kind, and paths of a problem, in the text
_POOR = "A model finds such pictures alike, whatever they show. Replace or remove them."
# For each kind: what is counted, what is wrong with it, and the fix.
KINDS = {
    "missing": ("file", "not found", "Fix the paths, or set --image_root."),
    "unreadable": ("file", "that cannot be read", "Replace them, or train with --skip_unreadable."),
    "leak": ("picture", "in more than one part", "Scores will be too high. Keep each in one part."),
    "conflict": ("picture", "under more than one label", "Keep the right label."),
    "duplicate": ("picture", "repeated within a class", "In a test, a copy is too easy an answer."),
    "burst": ("burst", "of frames or augmented copies", "Splits and scores count each as one."),
    "dark": ("picture", "of nearly nothing but black", _POOR),
    "blank": ("picture", "of one flat colour", _POOR),
    "tiny": ("picture", "of too few pixels", _POOR),
    "blurred": ("picture", "with no sharp edge", _POOR),
    "no_answer": ("class", "with queries that have no answer", "Those queries are not scored."),
    "single_image": ("class", "with one image", "Add images, if there are any."),
    "suspect_label": ("image", "whose neighbours carry another label", "Look at them."),
}


@dataclass(frozen=True)
class Problem:
    kind: str
    paths: list[str]
    detail: str
    boxes: list[Box | None] = field(default_factory=list)
    """One for each path, if any of them is cut to a box."""

    @classmethod
    def of(cls, kind: str, pictures: Sequence[tuple[Images, int]], detail: str) -> "Problem":
        paths = [images.paths[index] for images, index in pictures]
        boxes = [images.box(index) for images, index in pictures]
        return cls(kind, paths, detail, boxes if any(boxes) else [])


@dataclass(frozen=True)
class Findings:
    """The result of `check`. `print` it, or take `as_dict()` for what `check --json` prints."""

    layout: str
    parts: dict[str, dict[str, int]]
    """For each part: images, classes, smallest_class, median_class and largest_class."""
    problems: list[Problem]
    notes: list[str]

    @property
    def left_out(self) -> list[str]:
        """The notes on what was not read."""
        return [note for note in self.notes if isinstance(note, Omission)]

    def as_dict(self) -> dict[str, Any]:
        problems = [
            {"kind": problem.kind, "paths": problem.paths, "detail": problem.detail}
            | ({"boxes": [box and list(box) for box in problem.boxes]} if problem.boxes else {})
            for problem in self.problems
        ]
        return {
            "layout": self.layout,
            "parts": self.parts,
            "problems": problems,
            "notes": self.notes,
            "left_out": self.left_out,
        }

    def __str__(self) -> str:
        lines = [f"layout: {self.layout}"]
        for name, part in self.parts.items():
            lines.append(
                f"  {name}: {counted(part['images'], 'image')} in "
                f"{counted(part['classes'], 'class')}; {part['smallest_class']:,} to "
                f"{part['largest_class']:,} a class, median {part['median_class']:,}"
            )
        lines += [f"note: {note}" for note in self.notes]
        by_kind = defaultdict(list)
        for problem in self.problems:
            by_kind[problem.kind].append(problem)
        for kind in sorted(by_kind, key=list(KINDS).index):
            noun, fault, fix = KINDS[kind]
            lines += ["", f"{kind}: {counted(len(by_kind[kind]), noun)} {fault}. {fix}"]
            for problem in by_kind[kind][:_SHOWN]:
                lines.append(f"  {problem.detail}")
                for path, box in zip_longest(problem.paths[:_SHOWN], problem.boxes[:_SHOWN]):
                    lines.append(f"    {path}" + (f" box {','.join(map(str, box))}" if box else ""))
                lines += _more(len(problem.paths), "    ")
            lines += _more(len(by_kind[kind]), "  ")
        if self.left_out:
            lines += ["", "Not all of the data was read. The notes above say what was left out."]
        elif not self.problems:
            lines += ["", "No problems found."]
        return "\n".join(map(printable, lines))


def _more(count: int, indent: str) -> list[str]:
    return [f"{indent}and {count - _SHOWN:,} more; --json lists all"] if count > _SHOWN else []
