"""How times, numbers and messages read on a page."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from sluice.lakehouse.gates import shown
from sluice.lakehouse.wording import counted

# The shared functions give advice in the command line's terms.
_ON_A_PAGE = {
    "Run again later, or wait longer with --wait.": "Try again when it has ended.",
    "Add --reveal to": "Reveal the sensitive values to",
    "add --again": "tick “Again”",
    "--reveal must": "A reveal must",
    "Give an id from `sluice audit history`.": "Choose one under Runs.",
}


def on_a_page(message: str) -> str:
    for flag, words in _ON_A_PAGE.items():
        message = message.replace(flag, words)
    return message


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{counted(int(seconds // size), unit)} ago"
    return "just now"


def table_name(name: str) -> str:
    return name.removeprefix("gold/")


def brief(figure: int) -> str:
    """For an axis."""
    power = min((len(str(abs(figure))) - 1) // 3, 4)
    return f"{figure / 1000**power:g}{' kMBT'[power]}".strip()


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (on_a_page, moment, ago, counted, table_name, brief, shown)
}
