"""Counts and examples for messages."""

from collections.abc import Sequence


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
