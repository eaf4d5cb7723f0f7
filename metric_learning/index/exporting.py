"""A gallery that ships: a read-only index whose models are exports.

The embedder's files also lie at the top of its folder, with the vectors and the rule's own module,
for programs that cannot install this package.
"""

import inspect
import os
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np

from metric_learning.atomic import new_folder, sync_folder
from metric_learning.config.search import PolicyOptions
from metric_learning.config.serving import ExportOptions, given_among
from metric_learning.errors import InputError, RunError
from metric_learning.index.decision.rule import Rule
from metric_learning.index.decision.stored_rule import choose_policy, policy_of
from metric_learning.inference.bundle import read_bundle
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.export import Exported, check_export, export_model
from metric_learning.inference.export_format import CARD, GALLERY
from metric_learning.store.base import Store
from metric_learning.store.opening import open_store
from metric_learning.store.tables import Tables

_GALLERY_VERSION = 2


def export_index(store: Store, embedder: Embedder, rule: Rule, options: ExportOptions) -> Exported:
    model, given = embedder.model, PolicyOptions(**given_among(options, PolicyOptions))
    with store.reading() as tables:
        state, rate = tables.state, policy_of(tables, given).false_match_rate
        finder = tables.bundles.listed().get(state.finder_name)
    if not state.images:
        raise InputError(f"{store.name} is empty.", "Add images, or export the checkpoint alone.")
    check_export(model, options)
    on_the_card = {
        "threshold": rule.threshold(rate),
        "false_match_rate": rate,
        "threshold_gallery_images": state.images,
        "threshold_limits": f"The threshold holds for the images in {GALLERY}. The rule in "
        "rule.py names more queries at the same rate.",
    }
    exported: list[Exported] = []

    def write_embedder(folder: Path) -> None:
        chosen = ExportOptions(output=folder, format=options.format, precision=options.precision)
        card, distance = export_model(model, chosen, model.calibration, of_index=True)
        exported.append(Exported(card.model_copy(update=on_the_card), distance))
        (folder / CARD).write_text(exported[0].card.model_dump_json(indent=2), "utf-8")

    def write_finder(folder: Path) -> None:
        stored = read_bundle(store.bundle_folder(state.finder_name))
        export_model(stored, ExportOptions(output=folder, format=options.format), None)

    def ship(new: Tables) -> None:
        if new.state.fingerprint != model.fingerprint:
            raise RunError(f"{store.name} was rebuilt during the export. Export it again.")
        bundle = new.bundles.add(write_embedder, state.fingerprint, state.description, state.width)
        new.set_state(model_name=bundle.name, finder_name="")
        if finder:
            bundle = new.bundles.add(write_finder, finder.fingerprint, finder.description)
            new.set_state(finder_name=bundle.name)
        choose_policy(new, given)
        # An export is given away, and a photo may tell where it was taken.
        new.files.drop(new.originals.names().values())
        new.sql.run("DELETE FROM gallery_originals")
        for file in new.bundles.folder(new.state.model_name).iterdir():
            _link(file, top / file.name)
        _write_for_numpy(new, rule, top)

    with new_folder(options.output.resolve()) as top:
        with closing(open_store(top)) as target:
            store.copy_to(target, ship)
        for lock in top.glob("*.lock"):  # nobody writes to it again
            lock.unlink()
        sync_folder(top, with_files=True)
    return exported[0]


def _link(file: Path, name: Path) -> None:
    try:
        os.link(file, name)
    except OSError:  # a file system without hard links
        shutil.copyfile(file, name)


def _write_for_numpy(tables: Tables, rule: Rule, folder: Path) -> None:
    ids, vectors, labels = tables.everything()
    names, classes = np.unique(labels, return_inverse=True)
    arrays = {"ids": ids, "vectors": vectors, "labels": names, "classes": classes}
    np.savez(folder / GALLERY, format_version=_GALLERY_VERSION, **arrays)  # type: ignore[arg-type]
    (folder / "rule.npz").write_bytes(rule.to_bytes())
    shutil.copyfile(inspect.getfile(Rule), folder / "rule.py")
