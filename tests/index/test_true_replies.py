"""Any sequence of changes leaves a gallery as a dictionary and a graph say. Each reply is true."""

import shutil
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from scipy.cluster.hierarchy import DisjointSet

from metric_learning import Index
from metric_learning.index.changes.editing import Purge, Remove, Rename, Restore, Update
from metric_learning.index.decision.refitting import Refitter
from metric_learning.index.review.pairs import DecidePair
from tests.index.checks import png

NAMES = ["a", "b", "c", "d"]
FILES, UPLOADS, SAMPLES = range(5), range(5, 9), range(9, 12)
LOOSE = range(12, 17)
names, prices = st.sampled_from(NAMES), st.sampled_from(["1", "2"])
has_images = precondition(lambda self: self.here())


class Gallery(RuleBasedStateMachine):
    """The dictionaries go by the picture's seed. Files come from a table, each of its own class."""

    def __init__(self, location, embedder, folder):
        super().__init__()
        self.index, self.folder = Index(location, embedder), folder
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for seed in FILES:
            (folder / f"{seed}.png").write_bytes(png(seed))
        self.table = dict.fromkeys(FILES, "1")
        self.synced, self.samples, self.decisions = dict(self.table), {}, {}
        self.write_table()
        self.ids = dict(zip(FILES, self.index.add(folder / "table.csv").ids, strict=True))
        self.images = {x: {"label": NAMES[x % 3], "price": "1", "where": "here"} for x in FILES}
        self.loose = self.index.add([png(seed) for seed in LOOSE]).ids

    def teardown(self):
        self.index.close()

    def write_table(self):
        rows = [f"{seed}.png,{NAMES[seed % 3]},{price}\n" for seed, price in self.table.items()]
        (self.folder / "table.csv").write_text("path,label,price\n" + "".join(rows))

    def here(self, label=None):
        images = self.images.items()
        return [x for x, y in images if y["where"] == "here" and label in (None, y["label"])]

    def in_trash(self):
        return [seed for seed, image in self.images.items() if image["where"] != "here"]

    def view(self):
        records = {x.id: (x.label, x.attributes.get("price")) for x in self.index.records()}
        with self.index._store.reading() as tables:
            samples = {sample.name: sample.label for sample in tables.samples.listed()}
        return records, {each["id"] for each in self.index.trash()}, samples

    def checked(self, change, is_undoable=True):
        """Holds the reply against what is seen before and after. Then it undoes and redoes it."""
        before, entries = self.view(), len(self.index.history())
        reply, after = change().as_dict(), self.view()
        assert len(self.index.history()) == entries + (reply["change"] is not None)
        assert reply["summary"].startswith("Nothing was changed") == (reply["change"] is None)
        assert reply["change"] is not None or after == before
        old, new = ({label for label, _ in view[0].values()} - {None} for view in (before, after))
        assert set(reply["new_labels"]) | set(reply["renamed"].values()) >= new - old
        assert set(reply["new_labels"]) <= new - old
        if reply["change"] and is_undoable:
            undone = self.index.undo(reply["change"])
            assert (self.view()[::2], undone.details["skipped"]) == (before[::2], [])
            redone = self.index.undo(undone.change)
            assert (self.view(), redone.details["skipped"]) == (after, [])
        changed = {id for id in before[0] | after[0] if before[0].get(id) != after[0].get(id)}
        return reply, changed

    def applied(self, edit):
        reply, changed = self.checked(lambda: self.index.apply(edit))
        assert set(reply["ids"]) == changed and bool(reply["change"]) == bool(changed)
        return reply

    @rule(seed=st.sampled_from(UPLOADS), label=names, move=st.booleans())
    def upload(self, seed, label, move):
        held = self.images.get(seed)
        if held and label not in {self.images[x]["label"] for x in self.here()} and not move:
            return  # the name may be one that its label had before
        reply, _ = self.checked(lambda: self.index.add(png(seed), label, move=move))
        if held and not move:
            assert reply["change"] is None
            assert held["where"] == "here" or reply["skipped"][0]["code"] == "deleted"
        else:
            self.images[seed] = {"price": None} | (held or {}) | {"label": label, "where": "here"}
            self.ids[seed] = reply["ids"][0]

    @rule(seed=st.sampled_from(SAMPLES), data=st.data())
    @has_images
    def sample(self, seed, data):
        label = self.images[data.draw(st.sampled_from(self.here()))]["label"]
        self.checked(lambda: self.index.add_samples((str(seed), png(seed)), label))
        self.samples[str(seed)] = label

    @rule(data=st.data(), label=names, price=prices)
    @has_images
    def update(self, data, label, price):
        seed = data.draw(st.sampled_from(self.here()))
        self.applied(Update(self.ids[seed], label, {"price": price}))
        self.images[seed] |= {"label": label, "price": price}

    def rename(self, old, new):
        assert self.applied(Rename(old, new))["renamed"] == ({} if old == new else {old: new})
        for image in self.images.values():
            image["label"] = new if image["label"] == old else image["label"]
        self.samples = {x: new if label == old else label for x, label in self.samples.items()}

    @rule(data=st.data(), new=names, swaps=st.booleans())
    @has_images
    def rename_merge_or_swap(self, data, new, swaps):
        old = self.images[data.draw(st.sampled_from(self.here()))]["label"]
        if swaps and old != new and self.here(new):
            self.rename(new, "spare")
            self.rename(old, new)
            old, new = "spare", old
        self.rename(old, new)

    @rule(data=st.data())
    def remove_or_restore(self, data):
        seed = data.draw(st.sampled_from(sorted(self.images)))
        if (image := self.images[seed])["where"] == "here" and seed != FILES[0]:
            self.applied(Remove(self.ids[seed]))
            image["where"] = "removed"
        else:
            reply = self.applied(Restore(self.ids[seed]))
            assert len(reply["skipped"]) == (image["where"] == "here")
            image["where"] = "here"

    @rule(data=st.data())
    @precondition(lambda self: self.in_trash())
    def purge(self, data):
        seeds = data.draw(st.sets(st.sampled_from(self.in_trash())))
        ids = sorted(self.ids[seed] for seed in seeds)
        reply, _ = self.checked(lambda: self.index.apply(Purge(ids)), is_undoable=False)
        assert reply["ids"] == ids
        for seed in seeds:
            del self.images[seed]
            self.table.pop(seed, None)
        self.write_table()

    @rule(seed=st.sampled_from(FILES[1:]), price=st.none() | prices)
    def edit_the_table(self, seed, price):
        if price is None:
            self.table.pop(seed, None)
        elif seed in self.table:
            self.table[seed] = price
        self.write_table()

    @rule()
    def sync(self):
        reply, changed = self.checked(self.index.sync)
        assert bool(reply["change"]) == bool(changed)
        for seed in set(FILES).intersection(self.here()):
            if seed not in self.table:
                self.images[seed]["where"] = "unlisted"
            elif self.table[seed] != self.synced[seed]:
                self.images[seed]["price"] = self.synced[seed] = self.table[seed]

    @rule(data=st.data(), reviewer=st.sampled_from("AB"), same=st.booleans())
    def decide(self, data, reviewer, same):
        pair = tuple(sorted(data.draw(st.permutations(self.loose))[:2]))
        edit = DecidePair(*pair, same, reviewer)
        reply, changed = self.checked(lambda: self.index.apply(edit), is_undoable=False)
        assert set(reply["ids"]) == changed
        assert (reply["change"] is None) == (self.decisions.get((pair, reviewer)) == same)
        self.decisions[pair, reviewer] = same

    @invariant()
    def identities_are_the_components_in_whatever_order_they_were_decided(self):
        graph, found = DisjointSet(self.loose), {}
        for pair, _ in self.decisions:
            if all(self.decisions.get((pair, reviewer), True) for reviewer in "AB"):
                graph.merge(*pair)
        for id in self.loose:
            found.setdefault(self.index.get(id).label or id, []).append(id)
        assert sorted(found.values()) == sorted(map(sorted, graph.subsets()))

    @invariant()
    def holds_what_the_dictionaries_hold(self):
        here = {
            self.ids[x]: (self.images[x]["label"], self.images[x]["price"]) for x in self.here()
        }
        records, *rest = self.view()
        assert {id: record for id, record in records.items() if id not in self.loose} == here
        assert rest == [{self.ids[x] for x in self.in_trash()}, self.samples]
        listed = {each["label"]: each["images"] for each in self.index.labels()}
        assert listed == Counter(label for label, _ in records.values() if label)


def test_renames_samples_tables_purges_and_decisions(new_location, embedder, tmp_path, monkeypatch):
    monkeypatch.setattr(Refitter, "after_write", lambda *arguments: None)  # which takes longest
    run_state_machine_as_test(
        lambda: Gallery(new_location(), embedder, tmp_path / "files"),
        settings=settings(max_examples=6, stateful_step_count=30),
    )
