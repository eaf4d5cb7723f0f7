"""Any sequence of changes leaves a store as it leaves a dict."""

import copy
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from metric_learning import Index, InputError
from metric_learning.errors import Conflict
from metric_learning.index.changes.editing import Remove, Rename, Restore, Update
from metric_learning.store import blocks
from tests.index.checks import png

PICTURES = [png(seed) for seed in range(16)]
labels = st.sampled_from(["a", "b", "é", "c d"])
attributes = st.dictionaries(st.sampled_from("xy"), st.sampled_from("01"))
clients = st.integers(0, 1)
some_ids = st.lists(st.integers(1, 8), min_size=1, max_size=3, unique=True)
has_images = precondition(lambda self: self.present)


class Machine(RuleBasedStateMachine):
    def __init__(self, new_location, embedder, vectors):
        super().__init__()
        self.new_location, self.embedder, self.vectors = new_location, embedder, vectors
        self.present, self.removed, self.ids = {}, {}, {}
        self.open(new_location())
        self.writer.add([])

    def open(self, location):
        """The reader learns of changes only through the store."""
        self.location = location
        self.writer, self.reader = Index(location, self.embedder), Index(location, self.embedder)

    def teardown(self):
        self.writer.close()
        self.reader.close()

    def one_of(self, data, rows):
        return data.draw(st.sampled_from(sorted(rows)))

    @rule(
        numbers=st.lists(st.integers(0, len(PICTURES) - 1), min_size=1, max_size=6),
        label=labels,
        given=attributes,
        approximate=st.sampled_from([None, None, True, False]),
    )
    def add(self, numbers, label, given, approximate):
        pictures = [PICTURES[number] for number in numbers]
        added = self.writer.add(
            pictures, label, attributes=given, move=True, approximate=approximate
        )
        for number in numbers:
            id = self.ids.setdefault(number, len(self.ids) + 1)
            earlier = (self.removed.pop(id, None) or self.present.get(id, {})).get("attributes", {})
            self.present[id] = {"number": number, "label": label, "attributes": earlier | given}
        assert added.ids == [self.ids[number] for number in numbers]

    @has_images
    @rule(data=st.data(), label=labels, given=attributes, dropped=st.sampled_from("xy"))
    def update(self, data, label, given, dropped):
        row = self.present[id := self.one_of(data, self.present)]
        self.writer.update(id, label=label, attributes=given | {dropped: None})
        row.update(label=label, attributes=row["attributes"] | given)
        row["attributes"].pop(dropped, None)

    @has_images
    @rule(data=st.data(), new=labels)
    def rename(self, data, new):
        old = self.present[self.one_of(data, self.present)]["label"]
        for id in self.writer.rename(old, new):
            assert self.present[id]["label"] == old
            self.present[id]["label"] = new
        for row in self.removed.values():
            row["label"] = new if row["label"] == old else row["label"]

    @has_images
    @rule(data=st.data())
    def remove(self, data):
        id = self.one_of(data, self.present)
        assert self.writer.remove(ids=id) == 1
        self.removed[id] = self.present.pop(id)
        with pytest.raises(KeyError):
            self.reader.get(id)

    @has_images
    @rule(data=st.data())
    def retire(self, data):
        label = self.present[self.one_of(data, self.present)]["label"]
        ids = [id for id, row in self.present.items() if row["label"] == label]
        assert self.writer.remove(label=label) == len(ids)
        self.removed |= {id: self.present.pop(id) for id in ids}

    @precondition(lambda self: self.removed)
    @rule(data=st.data())
    def restore(self, data):
        self.writer.restore(id := self.one_of(data, self.removed))
        self.present[id] = self.removed.pop(id)

    @precondition(lambda self: len(self.ids) > 8)
    @rule()
    def move_to_a_copy(self):
        self.writer.copy(location := self.new_location()).close()
        self.teardown()
        self.open(location)

    @has_images
    @rule(number=st.integers(0, len(PICTURES) - 1), where=attributes, k=st.integers(1, 20))
    def search(self, number, where, k):
        if where.keys() - {key for row in self.present.values() for key in row["attributes"]}:
            with pytest.raises(InputError, match="has the attribute"):
                self.reader.search(PICTURES[number], k, where=where)
            return
        if not where and self.reader.info()["search"] == "approximate":
            k = len(PICTURES)
        scores = {
            id: self.vectors[row["number"]] @ self.vectors[number]
            for id, row in self.present.items()
            if where.items() <= row["attributes"].items()
        }
        (result,) = self.reader.search(PICTURES[number], k, where=where)
        best = sorted(scores.values(), reverse=True)[:k]
        assert [match.score for match in result.matches] == pytest.approx(best, abs=1e-4)
        assert [scores[match.id] for match in result.matches] == pytest.approx(best, abs=1e-4)

    @invariant()
    def holds_what_the_dict_holds(self):
        rows = sorted(self.present.items())
        assert [(x.id, x.label, x.attributes) for x in self.reader.records()] == [
            (id, row["label"], row["attributes"]) for id, row in rows
        ]
        sizes = Counter(row["label"] for _, row in rows)
        assert {each["label"]: each["images"] for each in self.reader.labels()} == sizes
        assert len(self.reader) == len(rows)
        expected = self.vectors[[row["number"] for _, row in rows]]
        np.testing.assert_allclose(self.reader.vectors([id for id, _ in rows]), expected, atol=1e-4)


def test_a_store_behaves_as_a_dict(new_location, embedder, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 4)
    vectors = embedder.embed(PICTURES)
    run_state_machine_as_test(
        lambda: Machine(new_location, embedder, vectors),
        settings=settings(max_examples=8, stateful_step_count=25),
    )


class TwoClients(RuleBasedStateMachine):
    """Two clients edit, undo and sync, while the files are shuffled and deleted.

    The model has each picture's label, attribute and presence, and what each entry did to them.
    """

    def __init__(self, location, embedder, folder):
        super().__init__()
        self.folder, self.clients = folder, [Index(location, embedder) for _ in range(2)]
        self.files = dict(enumerate(range(6)))  # the picture under each name
        self.write_files()
        self.clients[0].add(folder, "a")
        self.clients[1].add(PICTURES[6:8], "a")
        self.model = {id: {"label": "a", "x": None, "here": True} for id in range(1, 9)}
        self.entries = {}

    def teardown(self):
        for client in self.clients:
            client.close()

    def write_files(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        for name, number in self.files.items():
            (self.folder / f"{name}.png").write_bytes(PICTURES[number])

    def changed(self, change, wanted):
        done = {
            (id, key): (self.model[id][key], value)
            for (id, key), value in wanted.items()
            if self.model[id][key] != value
        }
        for (id, key), (_, value) in done.items():
            self.model[id][key] = value
        if done:
            assert change == self.clients[0].history(limit=1)[0]["id"]
            self.entries[change] = done, copy.deepcopy(self.model)

    @rule(who=clients, ids=some_ids, label=labels, x=st.sampled_from([None, "0", "1"]), seen=labels)
    def update(self, who, ids, label, x, seen):
        seen = self.model[ids[0]]["label"] if seen != "b" else seen
        edit = Update(ids, label, {"x": x}, expected={"label": seen})
        if all(self.model[id]["here"] and self.model[id]["label"] == seen for id in ids):
            wanted = {(id, "label"): label for id in ids} | {(id, "x"): x for id in ids}
            self.changed(self.clients[who].apply(edit).change, wanted)
        else:
            with pytest.raises(Conflict):
                self.clients[who].apply(edit)

    @rule(who=clients, id=st.integers(2, 8))
    def remove_or_restore(self, who, id):
        is_here = self.model[id]["here"]
        change = self.clients[who].apply(Remove(id) if is_here else Restore(id)).change
        self.changed(change, {(id, "here"): not is_here})

    @rule(who=clients, new=labels)
    def rename_and_let_the_other_undo_it(self, who, new):
        if change := self.clients[who].apply(Rename(self.model[1]["label"], new)).change:
            assert self.clients[1 - who].undo(change).details["skipped"] == []

    @precondition(lambda self: self.entries)
    @rule(who=clients, data=st.data())
    def undo(self, who, data):
        change = data.draw(st.sampled_from(sorted(self.entries)))
        (done, then), wanted = self.entries.pop(change), {}
        for (id, key), (before, after) in done.items():
            now = self.model[id]
            if key != "here":
                is_untouched = now["here"] and now[key] == after
            else:  # an image that came back goes again only if nobody has worked on it
                is_untouched = now == then[id] or not after
            if is_untouched:
                wanted[id, key] = before
        self.changed(self.clients[who].undo(change).change, wanted)

    @rule(data=st.data(), deleted=st.sampled_from([None, 1, 2, 3]))
    def renumber_files(self, data, deleted):
        left = [number for number in self.files.values() if number != deleted]
        self.files = dict(enumerate(data.draw(st.permutations(left))))
        self.write_files()

    @rule(who=clients)
    def sync(self, who):
        gone = {number + 1 for number in range(6) if number not in self.files.values()}
        self.changed(self.clients[who].sync().change, {(id, "here"): False for id in gone})
        for record in self.clients[1 - who].records():
            if record.id <= 6:
                assert Path(record.path).read_bytes() == PICTURES[record.id - 1]

    @invariant()
    def both_see_the_model(self):
        expected = [(id, x["label"], x["x"]) for id, x in self.model.items() if x["here"]]
        for client in self.clients:
            assert [(x.id, x.label, x.attributes.get("x")) for x in client.records()] == expected
        in_trash = {(each["id"], each["label"]) for each in self.clients[0].trash()}
        assert in_trash == {(id, x["label"]) for id, x in self.model.items() if not x["here"]}


def test_two_clients_with_undo_and_sync_behave_as_a_dict(new_location, embedder, tmp_path):
    run_state_machine_as_test(
        lambda: TwoClients(new_location(), embedder, tmp_path / "files"),
        settings=settings(max_examples=6, stateful_step_count=30),
    )
