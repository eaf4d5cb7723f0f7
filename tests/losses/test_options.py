import json

import pytest
from pydantic import ValidationError

from metric_learning.config.loss import LossOptions, LossSettings
from metric_learning.losses.table import LOSSES

LISTED = {
    "margin": 0.3,
    "losses": ["CosFace", {"name": "triplet", "weight": "1e-1", "margin": 0.2}, "npairs"],
}


def test_the_table_and_the_options_name_the_same_settings():
    read = {option for entry in LOSSES.values() for option in entry.options}
    assert read == set(LossSettings.model_fields)


@pytest.mark.parametrize("given", [LISTED, *({"loss_name": name} for name in LOSSES)])
def test_resolved_options_can_be_stored_and_mean_the_same(given):
    options = LossOptions(**given)
    stored = json.loads(options.resolved_loss_options().model_dump_json())
    assert LossOptions(**stored).terms() == options.terms()


def test_an_option_outside_the_list_holds_for_entries_without_it():
    options = LossOptions(**LISTED)
    cosface, triplet, _ = options.terms()
    assert (cosface.name, cosface.weight, cosface.arguments["margin"]) == ("cosface", 1, 0.3)
    assert (triplet.weight, triplet.arguments["margin"]) == (0.1, 0.2)
    assert options.needs_pairs and options.has_classifier
    assert options.required_samples_each_class == 2


@pytest.mark.parametrize(
    ("given", "unused"),
    [
        ({"arc_scale": 30, "margin": 0.2}, ["margin"]),
        ({"loss_name": "eml", "miner": "hard", "memory_size": 9}, ["memory_size", "miner"]),
        ({"loss_name": "triplet", "miner": "hard", "miner_margin": 0.2}, ["miner_margin"]),
        ({"loss_name": "multi_similarity", "miner_margin": 0.2}, []),
        (LISTED, []),
        ({**LISTED, "loss_name": "eml"}, ["loss_name"]),
        ({"margin": 1, "losses": [{"name": "triplet", "margin": 2}]}, ["margin"]),
    ],
)
def test_options_without_effect_are_named(given, unused):
    assert LossOptions(**given).unused_loss_options({*given, "lr"}) == unused


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"loss_name": "tripplet"}, "Did you mean triplet"),
        ({"losses": [{"name": "triplet", "wieght": 2}]}, "Did you mean weight"),
        ({"losses": ["eml", {"name": "softmax", "margin": 2}]}, "entry 2: softmax does not read"),
        ({"arc_margin": 28.6}, "radians"),
    ],
)
def test_mistakes_are_refused_with_their_fix(given, message):
    with pytest.raises(ValidationError, match=message):
        LossOptions(**given)
