"""Turns a wrong option into one plain message."""

import reprlib
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from metric_learning.config.base import Options
from metric_learning.errors import InputError, suggestion

Group = TypeVar("Group", bound=Options)


def _message(group: type[Options], error: ValidationError, prefix: str) -> str:
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    cause = cause.rstrip(".") + "." * (not cause.endswith("?"))
    if not problem["loc"]:
        return cause
    name, *inner = map(str, problem["loc"])
    place = prefix + name + "".join(f", {key}" for key in inner if key.isidentifier())
    if problem["type"] == "extra_forbidden":
        hint = "" if inner else suggestion(name, group.model_fields, prefix)
        return f"{place} is not an option.{hint or ' --help lists the options.'}"
    if problem["type"] == "missing" or problem["input"] is None:
        return f"{place}: a value is missing; --help says what it takes."
    return f"{place} {reprlib.repr(problem['input'])}: {cause}"


class Checked(Options):
    """Options that Python callers construct, and so should fail as the flags do."""

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise InputError(_message(type(self), error, prefix="")) from None

    # Otherwise pydantic would validate through this method, and wrap the error again.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


def validated(
    group: type[Group], values: Mapping[str, Any], place: str = "", prefix: str = ""
) -> Group:
    """The options, or an error that names their `place` and spells each with `prefix`."""
    try:
        return group.model_validate(values)
    except ValidationError as error:
        message = _message(group, error, prefix)
        raise InputError(f"{place}: {message}" if place else message) from None


def given_values(options: Options) -> dict[str, Any]:
    """The options that were given. None means left out."""
    values = {name: getattr(options, name) for name in options.model_fields_set}
    return {name: value for name, value in values.items() if value is not None}
