"""Options in YAML: the recipes that ship in the package, and users' own files."""

from pathlib import Path
from typing import Any

import yaml

from metric_learning.config.training import Config
from metric_learning.config.validation import given_values, validated
from metric_learning.errors import InputError, suggestion

RECIPES = Path(__file__).parent / "recipes"
FORMAT_VERSION = 1
MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 20_000


class _OptionsLoader(yaml.BaseLoader):
    """Leaves every value as text, so that it means what it would as a flag.

    YAML's own guesses would read `1e-4` as text, `010` as 8 and `no` as False.
    """

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_DEPTH} deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_scalar(self, node: Any) -> Any:
        is_null = node.style is None and node.value in ("", "~", "null", "Null", "NULL")
        return None if is_null else super().construct_scalar(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key_node, value_node in node.value:
            key = str(self.construct_scalar(key_node)).lstrip("-").replace("-", "_").lower()
            if key in mapping:
                raise yaml.MarkedYAMLError(None, None, f"{key} appears twice", key_node.start_mark)
            mapping[key] = self.construct_object(value_node, deep=deep)
        return mapping


def _refuse_expansion(document: Any) -> None:
    """Aliases let a short text stand for a huge value."""
    pending = [document]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
    raise yaml.YAMLError(f"it holds more than {MAX_VALUES} values")


def parse_yaml(text: str | bytes, place: str) -> Any:
    try:
        document = yaml.load(text, _OptionsLoader)
        _refuse_expansion(document)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{place}{line}: {error.problem}.\n"
            "Write each option once, as `name: value`, and indent with spaces."
        ) from None
    except yaml.YAMLError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{place}: {cause}.\nGive plain YAML, saved as UTF-8.") from None
    return document


def read_options(path: Path) -> dict[str, Any]:
    """The options that a YAML file gives, checked."""
    with path.open("rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 1024} KiB; --config takes a YAML file.")
    document = parse_yaml(text, str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path} holds no options. Write one a line, as `lr: 0.01`.")
    if "format_version" in document and "seed" in document:
        document.setdefault("split_seed", document["seed"])  # as it was in the run that wrote it
    if "format_version" in document and document.get("losses"):
        document.pop("loss_name", None)  # a run writes both, and the list is what it trained with
    version = document.pop("format_version", str(FORMAT_VERSION))
    if version != str(FORMAT_VERSION):
        raise InputError(
            f"{path} has format_version {version}, and this release reads {FORMAT_VERSION}. "
            "Upgrade paddle-metric-learning."
        )
    return given_values(validated(Config, document, place=str(path)))


def options_text(config: Config, leave_out: set[str]) -> str:
    """YAML that `--config` reads back as these options."""
    options = config.model_dump(mode="json", exclude=leave_out, exclude_none=True)
    document = {"format_version": FORMAT_VERSION, **dict(sorted(options.items()))}
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None)


def find_recipe(name: str | Path) -> Path:
    """A user's file, or else the shipped recipe of that name."""
    if Path(name).is_file():
        return Path(name)
    shipped = {path.stem: path for path in sorted(RECIPES.glob("*.yaml"))}
    if str(name).lower() not in shipped:
        raise InputError(
            f'--config "{name}" is neither a file nor a recipe.{suggestion(str(name), shipped)}\n'
            f"The recipes are {', '.join(shipped)}."
        )
    return shipped[str(name).lower()]


def set_by_recipes() -> set[str]:
    """The options whose default depends on the recipe."""
    files = [*RECIPES.glob("defaults/**/*.yaml"), RECIPES / "digits.yaml", RECIPES / "photos.yaml"]
    return {name for path in files for name in parse_yaml(path.read_bytes(), path.name)}
