"""Adds and clears sample queries: photos as they really come, which stay out of the gallery."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from metric_learning.config.search import PolicyOptions
from metric_learning.errors import InputError
from metric_learning.index.changes.describing import Descriptions
from metric_learning.index.changes.editing import RemoveSamples
from metric_learning.index.changes.history import Done, Edit
from metric_learning.index.changes.incoming import ImageToAdd, digested
from metric_learning.index.decision.calibration_data import current_spellings
from metric_learning.index.decision.stored_rule import choose_policy
from metric_learning.index.model import IndexModel
from metric_learning.messages import counted, examples
from metric_learning.store.base import Store
from metric_learning.store.samples import SampleQuery
from metric_learning.store.tables import Tables


@dataclass(frozen=True)
class Calibrate(Edit):
    """What `index calibrate` changes besides adding samples."""

    policy: PolicyOptions
    clears_samples: bool = False

    def apply(self, tables: Tables) -> Done:
        cleared = tables.samples.listed() if self.clears_samples else []
        RemoveSamples([sample.id for sample in cleared]).apply(tables)
        choose_policy(tables, self.policy)
        tables.set_state(changes_at_fit=None)
        summary = f", and cleared {counted(len(cleared), 'sample query')}" * bool(cleared)
        return Done("calibrate", f"Chose how the index decides{summary}.")


@dataclass(repr=False)
class AddSamples(Edit):
    """A photo that comes again, with its box, takes the new label."""

    incoming: Sequence[ImageToAdd]
    skip_unreadable: bool = False
    first: Edit | None = None
    """What is done before, in the same entry."""

    def __repr__(self) -> str:
        return repr(([(x.row.identity, x.label) for x in self.incoming], self.first))

    def prepare(self, store: Store, model: IndexModel) -> None:
        wanted = {(x.row.digest, str(x.row.box)): x for x in digested(store, self.incoming)}
        self._wanted = list(wanted.values())
        self._described = Descriptions(self.skip_unreadable, of_gallery=False)
        self._described.describe(store, model, self._wanted)

    def apply(self, tables: Tables) -> Done:
        described = self._described
        described.require_its_model(tables)
        if self.first:
            self.first.apply(tables)
        images = [image for image in self._wanted if image.row.identity in described.vectors]
        tables.samples.put(samples := self._as_samples(tables, images))
        for image, sample in zip(images, samples, strict=True):
            tables.originals.keep(sample.digest, image.content())
            tables.samples.set_vectors({sample.id: described.vectors[image.row.identity]})
        skipped = list(described.unreadable.values())
        return Done("samples", details={"ids": [x.id for x in samples]}, skipped=skipped)

    def _as_samples(self, tables: Tables, images: list[ImageToAdd]) -> list[SampleQuery]:
        found = tables.samples.by_digest(image.row.digest for image in images)
        held = {(sample.digest, str(sample.box)): sample for sample in found}
        names = current_spellings(tables, {image.label for image in images})
        in_gallery, samples = tables.labels.sizes(names.values()).keys() - {""}, []
        for image in images:
            row, label = image.row, names[image.label]
            old, absent = held.get((row.digest, str(row.box))), label not in in_gallery
            if old is None:
                tables.set_state(last_sample=tables.state.last_sample + 1)
                old = SampleQuery(tables.state.last_sample, row.digest, label, row.path, row.box)
            elif tables.samples.is_in_use(old) and old.label == label and not absent | old.absent:
                samples.append(old)
                continue
            said = replace(old, label=label, label_id=0, last_image=tables.state.last_id)
            facts = self._described.facts[row.identity]
            samples.append(replace(said, absent=absent, removed_at=None, **facts))
        return samples


def require_fitting_labels(
    tables: Tables, incoming: Sequence[ImageToAdd], all_unknown: bool
) -> None:
    if unlabelled := [image.row.path for image in incoming if not image.label]:
        raise InputError(
            f"sample queries need labels, and {examples(unlabelled)} came without. Give class "
            "folders, a list or a table. Any label that the gallery lacks marks an unknown query."
        )
    names = sorted(set(current_spellings(tables, {image.label for image in incoming}).values()))
    known = sorted(tables.labels.sizes(names))
    if all_unknown and known:
        raise InputError(f"--all_unknown: the gallery has {examples(known)}. Leave the option out.")
    if names and not (known or all_unknown):
        own = examples(sorted(tables.labels.sizes().keys() - {""})) or "none"
        raise InputError(
            f"no sample's label is in the gallery, so nothing was stored. The samples have "
            f"{examples(names)}, and the gallery has {own}. Give them the gallery's names.",
            "If they all show things that it lacks, say so with --all_unknown.",
        )
