"""The two kinds of failure that reach the user as one message."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The options or the files are wrong. The message names the place, the cause and the fix."""


class RunError(RuntimeError):
    """The input was right, but the work could not be finished."""


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest known word, or nothing when none is near."""
    spellings = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean {prefix}{spellings[nearest[0]]}?" if nearest else ""
