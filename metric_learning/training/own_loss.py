"""A user's own loss. A run records its name, but only a flag has it imported, and never a file."""

import os
import sys
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any

from metric_learning.config.loss import WeightedLoss
from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.losses.table import is_own

OwnLoss = Callable[..., Any]


def own_loss(
    flags: Config, given: Mapping[str, Any], resumed: Config | None, loss: OwnLoss | None
) -> tuple[dict[str, Any], OwnLoss | None]:
    """The options that record `loss=`, and the loss that was passed or named, if any.

    `given` holds the flags over the user's file.
    """
    is_given = given.keys() & {"loss_name", "losses"}
    options = dict(resumed) if resumed and not is_given else given
    names = _own_names(options)
    if len(names) > 1:
        raise InputError(f"--losses holds {' and '.join(names)}. Sum them in one loss of your own.")
    if loss is None and names:
        if names != _own_names(dict(flags)):
            flag = "--losses with that list" if options.get("losses") else f"--loss_name {names[0]}"
            raise InputError(
                f"this run has a loss of its own, {names[0]}, and a file never has code imported.\n"
                f"Give {flag} as a flag, or in Python pass it as `loss=`."
            )
        return {}, _imported(names[0])
    if loss and not names and "loss_name" in given:
        raise InputError("`loss=` and Config(loss_name=...) are both given. Leave one out.")
    if loss is None or names or resumed:
        return {}, loss
    named = loss if hasattr(loss, "__qualname__") else type(loss)
    name = f"{named.__module__}:{named.__qualname__}"
    if others := given.get("losses"):
        return {"losses": (*others, WeightedLoss(name=name))}, loss
    return {"loss_name": name}, loss


def _own_names(options: Mapping[str, Any]) -> list[str]:
    names = [entry.name for entry in options.get("losses", ())] or [options.get("loss_name", "")]
    return list(filter(is_own, names))


def _imported(name: str) -> OwnLoss:
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())  # as `python -m` has it
    try:
        loss = resolve_name(name)
    except Exception as error:  # the user's module may raise anything
        raise InputError(
            f"--loss_name {name} cannot be imported: {type(error).__name__}: {error}.\n"
            "Write module:Name, with the module in the current folder or on PYTHONPATH."
        ) from error
    if not callable(loss):
        raise InputError(f"--loss_name {name} is no function or class. Name one.")
    return loss
