"""How notices, warnings and errors look on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_LOGGER = logging.getLogger("metric_learning")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        text = prefix + record.getMessage().replace("\n", "\n" + " " * len(prefix))
        tqdm.write(text, file=sys.stderr)  # above a progress bar, not through it


def show_messages(level: int = logging.INFO) -> None:
    _LOGGER.handlers = [_StderrHandler()]
    _LOGGER.setLevel(level)


@contextmanager
def messages_shown(level: int) -> Iterator[None]:
    """Shows them for a while, unless the caller has set up logging."""
    handlers, callers_level = _LOGGER.handlers[:], _LOGGER.level
    if not _LOGGER.hasHandlers() or level > logging.INFO:
        show_messages(level)
    try:
        yield
    finally:
        _LOGGER.handlers = handlers
        _LOGGER.setLevel(callers_level)
