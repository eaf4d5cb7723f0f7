"""Finds the command, runs it, and turns its failure into a message and an exit status."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from metric_learning.cli.flags import parse_flags
from metric_learning.errors import InputError, RunError, suggestion
from metric_learning.messages import messages_shown
from metric_learning.store.location import without_passwords
from metric_learning.threads import limit_command

COMMANDS = {
    "check": "Say what a data set holds, and what is wrong with it.",
    "train": "Train a model. Without --data, on the embedded digits.",
    "eval": "Score a model, a gallery, or vectors from anywhere.",
    "runs": "Compare runs in one table, with several seeds as one row.",
    "embed": "Write the vectors of a folder or a list of images.",
    "export": "Write a model for Paddle Inference or ONNX Runtime.",
    "index add": "Add images to a gallery; the first call makes it.",
    "index sync": "Follow new, changed, moved and deleted files of a gallery.",
    "index rename": "Rename a label, or merge it into another.",
    "index remove": "Take images or a label out of a gallery.",
    "index history": "List a gallery's changes.",
    "index undo": "Reverse a change, by default the newest.",
    "index purge": "Empty a gallery's trash for good.",
    "index info": "Say what a gallery holds.",
    "index labels": "List a gallery's labels, and which each is most easily taken for.",
    "index calibrate": "Store how a gallery decides, and teach it with sample queries.",
    "index rebuild": "Move a gallery to another model.",
    "index copy": "Back a gallery up, or move it to another folder or database.",
    "index dump": "Write a gallery's original photos and a table of their labels.",
    "search": "Find the nearest gallery images, and the likeliest label.",
    "group": "Sort unlabelled photos into likely identities.",
    "serve": "Answer over HTTP, with a web page to search, review and keep a gallery.",
    "doctor": "Check this installation and its devices.",
    "kpis": "Compare the KPI lines of a log with a baseline.",
}


def _overview() -> str:
    rows = "\n".join(f"  {name:17}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: metric-learning COMMAND [options]\n\n"
        f"Trains, scores and searches image embeddings.\n\ncommands:\n{rows}\n\n"
        "`metric-learning COMMAND --help` lists a command's options."
    )


def _run(words: list[str]) -> None:
    if words == ["--version"]:
        print(version("paddle-metric-learning"))
        return
    command = next((name for name in COMMANDS if words[: len(name.split())] == name.split()), None)
    if command is None:
        if not words or words[-1] in ("-h", "--help", "help"):
            print(_overview())
            return
        typed = " ".join(word for word in words[:2] if not word.startswith("-")) or words[0]
        raise InputError(
            f'"{typed}" is not a command.{suggestion(typed, COMMANDS)}\n'
            f"The commands are {', '.join(COMMANDS)}."
        )
    module = import_module(f"metric_learning.cli.{command.replace(' ', '_')}")
    arguments = parse_flags(
        words[len(command.split()) :],
        command,
        module.__doc__ or "",
        module.Arguments,
        getattr(module, "POSITIONAL", None),
        getattr(module, "FROM_RECIPE", ()),
        getattr(module, "COMMON", ()),
    )
    if "threads" in module.Arguments.model_fields:
        limit_command(getattr(arguments, "threads", None))
    module.run(arguments)
    # An index may still be fitting, and once Python begins to exit it could start no more threads.
    for thread in threading.enumerate():
        if thread.name == "refit":
            thread.join()


def main(words: Sequence[str] | None = None) -> int:
    # Else importing Paddle sets up the root logger, and every library's INFO lines are printed.
    logging.getLogger().addHandler(logging.lastResort or logging.NullHandler())
    with messages_shown(logging.INFO, always=True):
        return _status_of(list(sys.argv[1:] if words is None else words))


def _status_of(words: list[str]) -> int:
    log = logging.getLogger(__name__)
    try:
        _run(words)
    except InputError as error:
        log.error("%s", without_passwords(str(error)))
        return 2
    except BrokenPipeError:
        # Python flushes stdout once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (RunError, OSError, MemoryError) as error:
        log.error("%s", str(error) or "out of memory. Lower the batch size or the image size.")
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
