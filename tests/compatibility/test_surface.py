"""Nothing that a release's docs showed may disappear. Never delete such a line to pass these."""

import pytest

from tests.compatibility import surface
from tests.compatibility.surface import accepts, pinned, signature_of


def test_every_released_flag_is_there():
    commands = {" ".join(line.split()[1:-1]) for line in pinned("flag")}
    assert {"train", "index add"} <= commands
    assert pinned("flag") - set(surface.flags(commands)) == set()


def test_every_released_model_loss_and_recipe_is_there():
    assert "choice --loss_name eml" in pinned("choice")
    assert pinned("choice") - set(surface.choices()) == set()


def test_every_released_json_key_is_printed(stored):
    assert "json search [].matches[].score" in pinned("json")
    assert pinned("json") - set(surface.json_keys(stored)) == set()


def test_every_released_python_call_still_fits(stored):
    objects = surface.python_objects(stored)
    released = [line.removeprefix("python ").partition(" ") for line in pinned("python")]
    assert len(released) > 100
    broken = [
        name + signature
        for name, _, signature in released
        if name not in objects or not accepts(signature_of(objects[name]), signature)
    ]
    assert broken == []


@pytest.mark.parametrize(
    ("function", "fits"),
    [
        (lambda a, b=1, *, c=2, **options: 0, True),
        (lambda a=0, b=1, new=3, c=2, **options: 0, True),
        (lambda a, b=1, *, c=2: 0, False),
        (lambda a, b=1, **options: 0, False),
        (lambda a, b, *, c=2, **options: 0, False),
        (lambda a, *, b=1, c=2, **options: 0, False),
        (lambda a, new=3, b=1, *, c=2, **options: 0, False),
        (lambda a, b=1, *, new, c=2, **options: 0, False),
        (lambda renamed, b=1, *, c=2, **options: 0, False),
        (None, False),
    ],
)
def test_which_changes_of_a_signature_break_callers(function, fits):
    assert accepts(signature_of(function), "(a, b=, *, c=, **)") == fits


@pytest.mark.parametrize(
    ("function", "fits"),
    [
        (lambda renamed, other=1, *, c=2: 0, True),
        (lambda renamed, other, *, c=2: 0, False),
        (lambda renamed, *, b=1, c=2: 0, False),
        (lambda a, b=1, *, renamed=2: 0, False),
    ],
)
def test_only_parameters_that_are_passed_by_position_may_be_renamed(function, fits):
    assert accepts(signature_of(function), "(a, b=, /, *, c=)") == fits
