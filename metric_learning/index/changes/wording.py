"""Says what a change did, from its edits alone. So no reply can claim more than happened."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from metric_learning.messages import counted, examples, quoted
from metric_learning.store import history
from metric_learning.store.history import EditedValue
from metric_learning.store.labels import CURRENT, RETIRED
from metric_learning.store.tables import Tables

_NAMED = 3  # files or labels in one clause
_OTHER_KINDS = {
    history.REVIEW: "changed a decision of the review",
    history.SETTING: "changed a setting",
    history.SEARCH: "changed the method of search",
    history.MODEL: "changed a model",
    history.SOURCE: "changed what a sync follows",
}


def described(tables: Tables, edits: Sequence[EditedValue]) -> str:
    """One sentence."""
    text = clauses(tables, edits)
    return f"{text[0].upper()}{text[1:]}."


def clauses(tables: Tables, edits: Sequence[EditedValue]) -> str:
    kinds = {edit.kind for edit in edits}
    told = [*_of_labels(tables, edits), *_of_images(tables, edits), *_of_samples(tables, edits)]
    others = [text for kind, text in _OTHER_KINDS.items() if kind in kinds]
    return "; ".join(told or others or ["changed what the trash holds"])


def renamed(tables: Tables, edits: Iterable[EditedValue]) -> dict[str, str]:
    """The name that each label had, and the one that it has."""
    labels = tables.labels
    return {
        labels.get(max(edit.before, 0) or int(edit.subject)).name: labels.name(int(edit.subject))
        for edit in edits
        if edit.kind == history.LABEL and max(edit.before, edit.after) > 0 and RETIRED not in edit
    }


def arrived(edit: EditedValue) -> bool:
    return (edit.before is None or bool(edit.before["removed"])) and not edit.after["removed"]


def _of_labels(tables: Tables, edits: Sequence[EditedValue]) -> Iterator[str]:
    pairs = [f"{quoted(old)} to {quoted(new)}" for old, new in renamed(tables, edits).items()]
    if pairs:
        more = f" and {len(pairs) - _NAMED:,} more" * (len(pairs) > _NAMED)
        yield f"renamed {', '.join(pairs[:_NAMED])}{more}"
    own = [edit for edit in edits if edit.kind == history.LABEL]
    retired = [edit for edit in own if edit.after == RETIRED]
    revived = [edit for edit in own if (edit.before, edit.after) == (RETIRED, CURRENT)]
    for verb, some in (("retired", retired), ("brought back", revived)):
        if some:
            yield f"{verb} the label {examples([tables.labels.name(int(x.subject)) for x in some])}"


def _of_images(tables: Tables, edits: Sequence[EditedValue]) -> Iterator[str]:
    groups = defaultdict(list)
    for edit in edits:
        if edit.kind == history.IMAGE:
            for template in _image_templates(tables, edit):
                groups[template].append(edit)
    for template, own in groups.items():
        rows = tables.images.by_id(int(edit.subject) for edit in own[:_NAMED]).values()
        yield _filled(tables, template, own, "image", [row.file_name for row in rows])


def _image_templates(tables: Tables, edit: EditedValue) -> Iterator[str]:
    before, after = edit.before, edit.after
    if arrived(edit):
        yield (
            ("added" if before is None else "restored")
            + " {things}"
            + " to {to}" * bool(after["label"])
        )
    elif after["removed"]:
        if before and not before["removed"]:
            yield "removed {things}" + " from {start}" * bool(before["label"])
    else:
        if before["label"] != after["label"]:
            start = " from {start}" * bool(before["label"])
            yield (
                f"moved {{things}}{start} to {{to}}"
                if after["label"]
                else f"unlabelled {{things}}{start}"
            )
        templates = {
            "attributes": "changed the attributes of {things}",
            "digest": "took the new picture of {things}",
            "box": "changed the box of {things}",
            "path": "followed {things} on the disk",
        }
        yield from (text for name, text in templates.items() if before.get(name) != after.get(name))


def _of_samples(tables: Tables, edits: Sequence[EditedValue]) -> Iterator[str]:
    own = [edit for edit in edits if edit.kind == history.SAMPLE]
    for verb, is_removed in (("stored", False), ("cleared", True)):
        if some := [edit for edit in own if edit.after["removed"] == is_removed]:
            samples = tables.samples.by_id(int(edit.subject) for edit in some[:_NAMED]).values()
            names = [sample.as_row().file_name for sample in samples]
            yield _filled(tables, verb + " {things} of {to}", some, "sample query", names)


def _filled(
    tables: Tables, template: str, edits: list[EditedValue], noun: str, files: list[str]
) -> str:
    def labels(facts: Iterable[dict | None]) -> str:
        tables.labels.load(ids := {each["label"] for each in facts if each})
        return examples(sorted(set(map(tables.labels.name, ids)) - {""})) or "no label"

    named = ", ".join(quoted(x) for x in files if not x.startswith(("bytes:", "pixels:")))
    things = counted(len(edits), noun)
    if named:
        things = (
            named if len(edits) == 1 else f"{things} ({named}{', ...' * (len(edits) > _NAMED)})"
        )
    start, to = labels(edit.before for edit in edits), labels(edit.after for edit in edits)
    return template.format(things=things, start=start, to=to)
