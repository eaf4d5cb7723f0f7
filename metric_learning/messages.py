"""Messages: how they word counts and quote users' text, and how they reach the terminal."""

import io
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

_LOGGER = logging.getLogger("metric_learning")


def counted(count: int, noun: str) -> str:
    if count != 1:
        noun = noun[:-1] + "ies" if noun.endswith("y") else noun + "es" * noun.endswith("s")
        noun += "s" * (not noun.endswith("s"))
    return f"{count:,} {noun}"


def examples(names: Sequence[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(quoted(name) for name in names[:shown]) + more


def quoted(text: str) -> str:
    """Users' text, cut short and without the control characters that a terminal would obey."""
    return '"' + printable(text[:200]) + ("..." if len(text) > 200 else "") + '"'


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        text = prefix + record.getMessage().replace("\n", "\n" + " " * len(prefix))
        tqdm.write(text, file=sys.stderr)  # above a progress bar, not through it


@contextmanager
def _stdout_escaping() -> Iterator[None]:
    """As stderr does: a Chinese label must not end a run whose log is in cp1252."""
    stdout = sys.stdout
    if not isinstance(stdout, io.TextIOWrapper):
        yield
        return
    errors = stdout.errors
    stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        with suppress(OSError):  # it flushes, and the reader may be gone
            stdout.reconfigure(errors=errors)


@contextmanager
def messages_shown(level: int, always: bool = False) -> Iterator[None]:
    """Unless `always`, a caller who has set up logging keeps that."""
    handlers, callers_level, propagates = _LOGGER.handlers, _LOGGER.level, _LOGGER.propagate
    if always or not _LOGGER.hasHandlers():
        _LOGGER.handlers, _LOGGER.propagate = [_StderrHandler()], False
        _LOGGER.setLevel(level)
    try:
        with _stdout_escaping():
            yield
    finally:
        _LOGGER.handlers, _LOGGER.propagate = handlers, propagates
        _LOGGER.setLevel(callers_level)
