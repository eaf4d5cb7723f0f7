"""What programs may rely on, as lines of text.

surface.txt holds what the user docs show, and no more. At a release, `python -m
tests.compatibility.surface` prints the lines that it lacks: copy in those that the docs show.
"""

import inspect
import json
import re
import shutil
import tempfile
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path

import metric_learning
from metric_learning import Config, Dataset, Index, InputError, check, evaluate
from metric_learning.cli.main import COMMANDS, main

SNAPSHOT = Path(__file__).with_name("surface.txt")
STORED = Path(__file__).with_name("stored")
SPECIAL_METHODS = {"__call__", "__len__", "__iter__", "__getitem__", "__enter__", "__exit__"}


def printed(*words):
    with redirect_stdout(StringIO()) as out, suppress(SystemExit):
        main([str(word) for word in words])
    return out.getvalue()


def flags(commands):
    for command in commands:
        text = printed(*command.split(), "--help")
        for flag in re.findall(r"^  (--\w+)", text, re.M):
            yield f"flag {command} {flag}"
        if "..." in text.splitlines()[0]:
            yield f"flag {command} ..."


def choices():
    for name in Config.model_fields:
        try:
            Config(**{name: "?"})
        except InputError as error:
            for listed in re.findall(r"choose one of (.*?)\.(?:\s|$)", str(error)):
                yield from (f"choice --{name} {choice}" for choice in listed.split(", "))
    for recipe in Path(metric_learning.__file__).parent.glob("**/recipes/*.yaml"):
        yield f"choice --config {recipe.stem}"


def json_keys(stored):
    vectors = "--embeddings", stored / "embeddings.npz"
    index = "--index", stored / "index-exact"
    documents = {
        "check": ("--data", stored / "photos"),
        "eval": (*vectors, "--compare", vectors[1], "--metrics=map,mrr,nmi", "--fnmr_at=0.1"),
        "index info": index,
        "search": (*index, stored / "queries"),
    }
    for command, words in documents.items():
        document = json.loads(printed(*command.split(), *words, "--json"))
        yield from (f"json {command} {key}" for key in _keys(document))


def _keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _keys(item, f"{path}.{key}")


def result_types(stored):
    """The types that calls return, found by calling, since their own names are not public."""
    index = Index(stored / "index-exact")
    answer = index.search(stored / "queries")[0]
    missing = Dataset.from_paths([stored / "queries/002.png", stored / "absent.png"], "ab")
    results = {
        "Index.add:result": index.add(stored / "queries", labels="new"),
        "Index.search:result": answer,
        "Index.search:match": answer.matches[0],
        "evaluate:result": evaluate(stored / "export-paddle", stored / "photos"),
        "check:problem": check(missing).problems[0],
    }
    return {name: type(result) for name, result in results.items()}


def python_objects(stored):
    """Every public name, with the members that this package gave it."""
    objects = {name: getattr(metric_learning, name) for name in metric_learning.__all__}
    constructed = set(objects)
    for name, kind in (objects | result_types(stored)).items():
        objects[name] = kind if name in constructed else None
        for base in getattr(kind, "__mro__", ()):
            if base.__module__.startswith("metric_learning"):
                for member in {*vars(base), *inspect.get_annotations(base)} - {"model_config"}:
                    if member[0] != "_" or member in SPECIAL_METHODS:
                        objects[f"{name}.{member}"] = getattr(kind, member, None)
    return objects


def signature_of(value):
    """Such as `(self, images, top_k=, *, exact=, **)`; empty if `value` has none of its own."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception | Config)):
        return ""
    words = []
    for each in inspect.signature(value).parameters.values():
        if each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL) and "*" not in words:
            words.append("*")
        if each.kind is each.VAR_KEYWORD:
            words.append("**")
        elif each.kind is not each.VAR_POSITIONAL:
            words.append(each.name + "=" * (each.default is not each.empty))
    return f"({', '.join(words)})"


def accepts(now, released):
    """Whether every call that fitted the signature `released` fits `now`.

    The docs pass the parameters before a `/` by position only, so their names may change.
    """
    if not (now and released):
        return not released
    new, old = (re.findall(r"[\w*=]+", text) for text in (now, released))
    new_places, old_places = (re.findall(r"\w+", text.split("*")[0]) for text in (now, released))
    unnamed = len(re.findall(r"\w+", released.rpartition("/")[0]))
    renamed = dict(zip(old_places[:unnamed], new_places, strict=False))
    old = [re.sub(r"\w+", lambda name: renamed.get(name[0], name[0]), word) for word in old]
    required = {word for word in new if word.isidentifier()}
    return (
        len(new_places) >= len(old_places)
        and new_places[unnamed : len(old_places)] == old_places[unnamed:]
        and {word.rstrip("=") for word in old} - {"*"} <= {word.rstrip("=") for word in new}
        and required <= set(old)
    )


def python_lines(stored):
    for name, value in python_objects(stored).items():
        yield f"python {name} {signature_of(value)}".rstrip()


def pinned(kind):
    return {line for line in SNAPSHOT.read_text().splitlines() if line.split()[0] == kind}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(STORED / "38b8e5a", Path(folder, "stored"))
        lines = {*flags(COMMANDS), *choices(), *json_keys(copy), *python_lines(copy)}
    print(*sorted(lines - set(SNAPSHOT.read_text().splitlines())), sep="\n")
