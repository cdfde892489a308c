"""A contract in the making, and its text. Whatever a file said stays a value or a comment there."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import yaml

_PLAIN = re.compile(r"[\w./][\w./%*()-]*( [\w./%*()<>=-]+)*")
# Sluice reads these as text, but an editor that checks the file against the schema would not.
_READS_AS_ANOTHER_TYPE = re.compile(r"true|false|yes|no|on|off|null|[\d.][\w.-]*", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    name: str
    value: Any
    note: str = ""
    is_suggestion: bool = False  # written as a comment


@dataclass
class Draft:
    feed: str
    heading: list[str]
    settings: list[Entry] = field(default_factory=list)
    columns: list[Entry] = field(default_factory=list)
    derive: list[Entry] = field(default_factory=list)
    rules: list[Entry] = field(default_factory=list)
    gates: list[Entry] = field(default_factory=list)
    gold: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # what the user must know; also kept in the file

    @property
    def text(self) -> str:
        return "\n".join(self._lines()) + "\n"

    def _lines(self) -> Iterator[str]:
        yield from map(_comment, (*self.heading, *(f"Note: {warning}" for warning in self.warnings)))
        yield from _entries([Entry("feed", self.feed), *self.settings], "")
        for name, about, entries in (
            ("columns", "A value that does not fit its type sends its row to quarantine.", self.columns),
            ("derive", "Worked out for each row, before the rules.", self.derive),
            ("rules", "A row that fails a rule goes to quarantine. Remove a # to turn a rule on.", self.rules),
            ("gates", "Gates judge totals. Without `level: warn`, a failure stops the delivery.", self.gates),
        ):
            if entries:
                yield from ("", _comment(about), f"{name}:", *_entries(entries, "  "))
        if self.gold:
            yield from ("", _comment("Spark SQL. It is published only if both sides of each recon agree."))
            yield from _block({"gold": self.gold}, "")


def _entries(entries: Sequence[Entry], indent: str) -> Iterator[str]:
    for entry in entries:
        line = f"{indent}{'# ' * entry.is_suggestion}{_flow(entry.name)}: {_flow(entry.value, is_inside=False)}"
        yield f"{line}  {_comment(entry.note)}" if entry.note else line


def _block(mapping: Mapping[str, Any], indent: str) -> Iterator[str]:
    for name, value in mapping.items():
        if isinstance(value, str) and "\n" in value:
            yield from (f"{indent}{name}: |", *(f"{indent}  {line}" for line in value.split("\n")))
        elif isinstance(value, dict) and any(isinstance(inner, dict) for inner in value.values()):
            yield from (f"{indent}{_flow(name)}:", *_block(value, indent + "  "))
        else:
            yield f"{indent}{_flow(name)}: {_flow(value)}"


def _flow(value: Any, is_inside: bool = True) -> str:
    """On one line, so that one # makes it a comment."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(name)}: {_flow(inner)}" for name, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if not isinstance(value, str):
        return f"{value:f}" if isinstance(value, Decimal) else str(value).lower()
    is_plain = _PLAIN.fullmatch(value if is_inside else value.replace(",", "."))
    if is_plain and not _READS_AS_ANOTHER_TYPE.fullmatch(value):
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).rstrip("\n")


def _comment(text: str) -> str:
    return "# " + "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def column_entry(name: str, settings: Mapping[str, Any], note: str = "") -> Entry:
    """`settings` that are empty or false are left out."""
    stated = {key: value for key, value in settings.items() if value}
    return Entry(name, stated if len(stated) > 1 else stated["type"], note)
