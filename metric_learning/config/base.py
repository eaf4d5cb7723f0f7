"""What every group of options is made of."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

from metric_learning.errors import suggestion


class Options(BaseModel):
    """A group of options. Each field is a flag and a YAML key, and its docstring is its help."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),
        defer_build=True,
    )


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[]() ").split(",") if item.strip()]
    return [value] if isinstance(value, int | float) else value


comma_separated = BeforeValidator(_split_commas)


def _plain(name: Any) -> str:
    return str(name).lower().replace("-", "").replace("_", "")


def one_of(names: Iterable[str]) -> BeforeValidator:
    """Gives these names their usual spelling, whatever their letter case, dashes or _."""
    spellings = {_plain(name): name for name in names}

    def usual_spelling(value: Any) -> str:
        if _plain(value) not in spellings:
            known = spellings.values()
            raise ValueError(f"choose one of {', '.join(known)}.{suggestion(str(value), known)}")
        return spellings[_plain(value)]

    return BeforeValidator(usual_spelling)
