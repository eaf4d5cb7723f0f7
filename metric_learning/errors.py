"""The two kinds of failure that reach the user as one message."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """The options or the files are wrong. The message names the place, the cause and the fix.

    A fix that needs a flag or a command goes in `advice`, which the server's page cannot act on
    and does not show. `code` and `details` are for the server's clients.
    """

    code = "bad_input"
    details: Mapping[str, Any] = {}

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause} {advice}" if advice else cause)
        self.cause, self.advice = cause, advice


class Conflict(InputError):
    """The request counts on something that is no longer true. Nothing was changed."""

    code = "conflict"


class NotFound(InputError):
    """What the request names is not there, or not any more."""

    code = "not_found"


class UnknownImage(NotFound, KeyError):
    def __init__(self, id: int) -> None:
        super().__init__(f"The gallery has no image {id}.", "`search --json` gives ids.")

    __str__ = Exception.__str__  # a KeyError's would put the sentence in quotes


class RunError(RuntimeError):
    """The input was right, but the work could not be finished."""


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest known word, or nothing when none is near."""
    spellings = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean {prefix}{spellings[nearest[0]]}?" if nearest else ""
