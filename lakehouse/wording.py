"""Counts and lists, as people read them."""

from collections.abc import Sequence

_MOST_LISTED = 10


def counted(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def first_of(items: Sequence[str], most: int = _MOST_LISTED) -> list[str]:
    """A list that is cut short says so."""
    return [*items[:most], *([f"and {len(items) - most:,} more"] if len(items) > most else [])]
