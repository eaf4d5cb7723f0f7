"""Flags and their grouped help, derived from a command's typed options."""

import argparse
import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

from pydantic.fields import FieldInfo

from metric_learning.config.base import Options
from metric_learning.config.validation import validated
from metric_learning.errors import InputError, suggestion
from metric_learning.writable import check_resolvable


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. `{self.prog} --help` lists the options.")


class _Once(argparse.Action):
    """Scripts override a flag by giving it again, so the last counts, but not in silence."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, value)
        if str(earlier).lower() != str(value).lower():
            if self.dest == "data":
                raise InputError(
                    "--data is given twice, and a command reads one data set. Join them in one "
                    "folder or list."
                )
            logging.getLogger(__name__).warning(
                "%s is given more than once, and only the last counts.", flag
            )
        setattr(namespace, self.dest, value)


def _types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    for inner in get_args(annotation):
        yield from _types_in(inner)


def _is_switch(field: FieldInfo) -> bool:
    return field.annotation in (bool, bool | None)


def _holds_records(field: FieldInfo) -> bool:
    return any(hasattr(kind, "model_fields") for kind in _types_in(field.annotation))


def _help(field: FieldInfo, from_recipe: bool) -> str:
    text, default = field.description or "", field.default
    if from_recipe:
        text += " [from the recipe]"
    elif not field.is_required() and field.default_factory is None and default not in (None, ()):
        text += f" [{','.join(map(str, default)) if isinstance(default, tuple) else default}]"
    return text.replace("%", "%%")


def _parser(
    command: str,
    description: str,
    options: type[Options],
    positional: str | None,
    from_recipe: Collection[str],
    common: Sequence[str],
) -> _Parser:
    parser = _Parser(
        f"metric-learning {command}",
        usage=f"%(prog)s [options]{f' {positional.upper()}...' if positional else ''}",
        description=description,
        epilog="--a_b and --a-b are the same flag. Defaults stand in brackets.",
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    group_of: dict[str, Any] = dict.fromkeys(common, parser.add_argument_group("Most used"))
    for base in options.__bases__:
        assert issubclass(base, Options)
        group = parser.add_argument_group(base.__doc__)
        group_of |= {name: group for name in base.model_fields if name not in group_of}
    for name in {**group_of, **options.model_fields}:
        field, group = options.model_fields[name], group_of.get(name, parser)
        text = _help(field, name in from_recipe)
        if name == positional:
            group.add_argument(name, nargs="*", help=field.description)
        elif _is_switch(field):
            group.add_argument(
                f"--{name}", action=_Once, nargs="?", const=True, metavar="True|False", help=text
            )
        else:
            is_list = field.annotation in (tuple[str, ...], tuple[Path, ...])
            action: Any = "append" if is_list else _Once
            metavar = name.split("_")[-1].upper()
            group.add_argument(f"--{name}", action=action, metavar=metavar, help=text)
    return parser


def _with_underscores(word: str) -> str:
    if not word.startswith("--") or word == "--":
        return word
    name, equals, value = word[2:].partition("=")
    return f"--{name.replace('-', '_')}{equals}{value}"


def _bind_lone_switches(words: list[str], options: type[Options]) -> list[str]:
    """Keeps `--json photo.jpg` from taking the photo as the switch's value."""
    switches = {f"--{name}" for name, field in options.model_fields.items() if _is_switch(field)}
    return [
        f"{word}=True" if word in switches and following.lower() not in ("true", "false") else word
        for word, following in zip(words, [*words[1:], ""], strict=False)
    ]


def parse_flags(
    words: Sequence[str],
    command: str,
    description: str,
    options: type[Options],
    positional: str | None = None,
    from_recipe: Collection[str] = (),
    common: Sequence[str] = (),
) -> Options:
    """`common` are the flags that the help lists first."""
    words = [_with_underscores(word) for word in words]
    if positional:
        words = _bind_lone_switches(words, options)
    parser = _parser(command, description, options, positional, from_recipe, common)
    parsed, unknown = parser.parse_known_args(words)
    values = vars(parsed)
    for word in unknown:
        if positional and not word.startswith("-"):
            values.setdefault(positional, []).append(word)
            continue
        flag = word.partition("=")[0]
        hint = suggestion(flag.lstrip("-"), options.model_fields, "--")
        raise InputError(
            f"{flag} is not an option of {command}.{hint or f' `{parser.prog} --help` lists them.'}"
        )
    for name, value in values.items():
        if _holds_records(options.model_fields[name]):
            from metric_learning.config.files import parse_yaml

            values[name] = parse_yaml(value, f"--{name}")
    arguments = validated(options, values, prefix="--")
    for name in values:
        if isinstance(path := getattr(arguments, name), Path):
            check_resolvable(path, f"--{name}")
    return arguments
