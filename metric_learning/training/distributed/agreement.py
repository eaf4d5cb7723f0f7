"""Refuses ranks that would not train one and the same run."""

import json
import zlib

import numpy as np

from metric_learning.config.training import NOT_PERSISTED
from metric_learning.errors import InputError
from metric_learning.graph.ranks import Ranks
from metric_learning.training.planning.plan import Plan

_MAY_DIFFER = {
    *("data", "image_root", "pretrained_model", "teacher", "mirror_dir"),  # paths
    *("devices", "num_workers", "kernels", "with_mem_opt", "image_cache_mb"),
}


def check_agreement(plan: Plan, ranks: Ranks) -> None:
    if ranks.count == 1:
        return
    options = plan.config.model_dump(mode="json", exclude=NOT_PERSISTED | _MAY_DIFFER)
    facts = {
        "the data": plan.data.model_dump(),
        "the checkpoint": plan.resumed and plan.resumed.record.checksums,
        "the pretrained tensors": {name: each.shape for name, each in plan.pretrained.items()},
        **{f"--{name}": value for name, value in options.items()},
    }
    if _differing(["the options' names"], [sorted(facts)], ranks):
        raise InputError("the ranks run different releases. Install the same one on every host.")
    if differing := _differing([*facts], [*facts.values()], ranks):
        raise InputError(
            f"the ranks differ in {', '.join(differing)}.\nGive every host the same options and "
            "the same images, and a --model_save_dir that they all share."
        )


def _differing(names: list[str], values: list[object], ranks: Ranks) -> list[str]:
    texts = [json.dumps(value, sort_keys=True) for value in values]
    own = np.array([zlib.crc32(text.encode()) for text in texts], np.int64)
    differs = ranks.sum((ranks.broadcast(own) != own).astype(np.int64))
    return [name for name, count in zip(names, differs, strict=True) if count]
