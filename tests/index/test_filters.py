"""Filters, against a comparison of the attributes themselves in Python."""

import operator
from datetime import date, timedelta

import numpy as np
import pytest

from metric_learning import Index, InputError
from metric_learning.metrics.embeddings import unit_length
from metric_learning.store.filters import attribute_key, parse_filter
from metric_learning.store.opening import open_store
from metric_learning.store.records import Row

COUNT = 600
COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COLOURS = ["red", "blue", "a=b", "", "grün\0"]


def day(number):
    return str(date(2025, 12, 20) + timedelta(int(number)))


@pytest.fixture(params=[False, True], ids=["exact", "approximate"])
def shop(request, embedder, location):
    rng = np.random.default_rng(0)
    vectors = unit_length(rng.standard_normal((COUNT, embedder.width), np.float32))
    facts = [
        {
            "price": rng.choice(["{:g}", "{:.2f}", "{:e}"]).format(rng.integers(-20, 200) / 2),
            "day": day(rng.integers(20)) + rng.choice(["", "T00:00:00", " 23:59:59.5"]),
            "colour": COLOURS[rng.integers(len(COLOURS))],
        }
        for _ in range(COUNT)
    ]
    facts = [{key: x for key, x in each.items() if rng.random() < 0.9} for each in facts]
    index = Index(location, embedder)
    index.add([], approximate=request.param)
    rows = [Row(id, str(id), str(id), attributes=own) for id, own in enumerate(facts, 1)]
    with open_store(location).writing() as tables:
        tables.put(rows, dict(enumerate(vectors, 1)))
    index.add([])
    index.close()
    return index, vectors, facts


def random_filter(rng):
    """Its texts, and a test of an image's attributes for each part."""
    one, other = rng.choice([*COMPARE], 2)
    price, limit = rng.integers(-20, 200) / 2, day(rng.integers(20))
    wanted = [COLOURS[x] for x in rng.choice(len(COLOURS), 2)]
    parts = [
        ([f"price{one}{price}"], lambda x: COMPARE[one](float(x.get("price", "nan")), price)),
        ([f"price{other}40"], lambda x: COMPARE[other](float(x.get("price", "nan")), 40)),
        ([f"day {other} {limit}"], lambda x: "day" in x and COMPARE[other](x["day"][:10], limit)),
        ([f"colour={x}" for x in wanted], lambda x: x.get("colour") in wanted),
        ([f"colour!={wanted[0]}"], lambda x: x.get("colour") != wanted[0]),
    ]
    chosen = [parts[x] for x in rng.permutation(5)[: rng.integers(1, 5)]]
    return [text for texts, _ in chosen for text in texts], [test for _, test in chosen]


def test_a_filtered_search_is_brute_force_over_the_images_that_pass(shop):
    (index, vectors, facts), rng = shop, np.random.default_rng(1)
    index.remove(ids=range(2, 30))
    for _ in range(30):
        where, tests = random_filter(rng)
        passing = [id for id in range(30, COUNT + 1) if all(f(facts[id - 1]) for f in tests)]
        best = sorted(passing, key=lambda id: -vectors[id - 1] @ vectors[0])[:7]
        assert [x.id for x in index.search(like=1, top_k=7, where=where)[0].matches] == best, where
        assert [x.id for x in index.records(where=where, after=1)] == passing
    either = index.records(where={"colour": ["red", "blue"]})
    assert either == index.records(where=["colour=red", "colour=blue"]) != []

    for where, cause in [
        ("prize<5", "no image"),
        ("colour>3", "a number"),
        ("price<2025-01-01", "date"),
    ]:
        with pytest.raises(InputError, match=cause):
            index.search(like=1, where=where)


@pytest.mark.parametrize(
    "where",
    [
        "price",
        "<5",
        "price<cheap",
        "price<=",
        "price=<5",
        "price==5",
        "day>2025-13-01",
        "p<1e999",
        5,
        {"a": None},
        {"a": []},
        ["a=1"] * 201,
    ],
)
def test_what_cannot_be_understood_is_refused(where):
    with pytest.raises(InputError, match="where: "):
        parse_filter(where)


def test_keys_sort_as_their_values_do():
    numbers = ["-1e300", "-7", "-.5", "0", "1e-9", "2", "10", "10.5", "1E3"]
    moments = ["1969-12-31", "2025-01-01T00:30+01:00", "2025-01-01", "2025-01-01T00:00:01Z"]
    for values in numbers, moments:
        keys = [attribute_key("key", value) for value in values]
        assert keys == sorted(set(keys))
