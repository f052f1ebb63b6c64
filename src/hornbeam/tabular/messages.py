"""Telling the user about the contents of a file."""

import sys
from collections.abc import Sequence
from typing import Any


def note(text: str) -> None:
    print("note:", printable(text), file=sys.stderr)


def printable(text: str) -> str:
    """Escapes unprintable characters, so that text from a file cannot reach a terminal as control codes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[Any], most: int = 8) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest
