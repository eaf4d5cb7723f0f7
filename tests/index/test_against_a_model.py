"""Any sequence of changes leaves a store as it leaves a dict."""

from collections import Counter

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

from metric_learning import Index
from metric_learning.store import sqlite
from tests.index.checks import png

PICTURES = [png(seed) for seed in range(16)]
labels = st.sampled_from(["a", "b", "é", "c d"])
attributes = st.dictionaries(st.sampled_from("xy"), st.sampled_from("01"))
has_images = precondition(lambda self: self.present)


class Machine(RuleBasedStateMachine):
    def __init__(self, new_location, embedder, vectors):
        super().__init__()
        self.new_location, self.embedder, self.vectors = new_location, embedder, vectors
        self.present, self.removed, self.ids, self.renamed = {}, {}, {}, {}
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
        added = self.writer.add(pictures, label, attributes=given, approximate=approximate)
        for number in numbers:
            id = self.ids.setdefault(number, len(self.ids) + 1)
            self.removed.pop(id, None)
            earlier = self.present[id]["attributes"] if id in self.present else {}
            self.present[id] = {"number": number, "label": label, "attributes": earlier | given}
        self.renamed.pop(label, None)
        assert added.ids == [self.ids[number] for number in numbers]

    @has_images
    @rule(data=st.data(), label=labels, given=attributes, dropped=st.sampled_from("xy"))
    def update(self, data, label, given, dropped):
        row = self.present[id := self.one_of(data, self.present)]
        self.writer.update(id, label=label, attributes=given | {dropped: None})
        row.update(label=label, attributes=row["attributes"] | given)
        row["attributes"].pop(dropped, None)
        self.renamed.pop(label, None)

    @has_images
    @rule(data=st.data(), new=labels)
    def rename(self, data, new):
        old = self.present[self.one_of(data, self.present)]["label"]
        for id in self.writer.rename(old, new):
            assert self.present[id]["label"] == old
            self.present[id]["label"] = new
        self.renamed = {a: new if b == old else b for a, b in self.renamed.items()} | {old: new}
        self.renamed.pop(new, None)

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
        self.renamed = {old: new for old, new in self.renamed.items() if new != label}

    @precondition(lambda self: self.removed)
    @rule(data=st.data())
    def restore(self, data):
        self.writer.restore(id := self.one_of(data, self.removed))
        self.present[id] = row = self.removed.pop(id)
        row["label"] = self.renamed.get(row["label"], row["label"])

    @precondition(lambda self: len(self.ids) > 8)
    @rule()
    def move_to_a_copy(self):
        self.writer.copy(location := self.new_location()).close()
        self.teardown()
        self.open(location)

    @has_images
    @rule(number=st.integers(0, len(PICTURES) - 1), where=attributes, k=st.integers(1, 20))
    def search(self, number, where, k):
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
    monkeypatch.setattr(sqlite, "BLOCK", 4)
    monkeypatch.setattr("metric_learning.index.searching.resident.BLOCK", 4)
    vectors = embedder.embed(PICTURES)
    run_state_machine_as_test(
        lambda: Machine(new_location, embedder, vectors),
        settings=settings(max_examples=8, stateful_step_count=25),
    )
