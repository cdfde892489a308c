"""What people read: notes and progress on stderr, results on stdout."""

import json
import re
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sluice.pipelines.run.reporter import Reporter

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CLEAR_LINE = "\r\x1b[K"


def harmless(text: str) -> str:
    """Text from a file cannot steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class Terminal(Reporter):
    def __init__(self) -> None:
        self._is_live = sys.stderr.isatty()
        self._done: threading.Event | None = None
        self._writing = threading.Lock()

    def tell(self, message: str) -> None:
        self._write((_CLEAR_LINE if self._is_live else "") + harmless(message) + "\n")

    def progress(self, stage: str | None) -> None:
        if self._done:
            self._done.set()
            self._write(_CLEAR_LINE)
        self._done = threading.Event() if stage and self._is_live else None
        if self._done:
            threading.Thread(target=self._tick, args=(stage, self._done), daemon=True).start()

    def _tick(self, stage: str, done: threading.Event) -> None:
        start = time.monotonic()
        while not done.wait(0.1):
            self._write(f"{_CLEAR_LINE}{stage} ... {time.monotonic() - start:.1f} s", unless=done)

    def _write(self, text: str, unless: threading.Event | None = None) -> None:
        with self._writing:
            if not (unless and unless.is_set()):
                sys.stderr.write(text)
                sys.stderr.flush()


def as_table(rows: Sequence[Mapping[str, Any]]) -> str:
    from tabulate import tabulate

    if not rows:
        return "(no rows)"
    aligned = ["right" if any(_is_number(row[name]) for row in rows) else "left" for name in rows[0]]
    cells = [[_cell(value) for value in row.values()] for row in rows]
    return tabulate(cells, [harmless(name) for name in rows[0]], disable_numparse=True, colalign=aligned)


def _is_number(value: Any) -> bool:
    return hasattr(value, "as_integer_ratio") and not isinstance(value, bool)


def _cell(value: Any) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return value.replace(tzinfo=None).isoformat(" ") + "Z"
    text = "" if value is None else ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return harmless(text).replace("\n", "\\n")


def as_json(value: Any, indent: int | None = None) -> str:
    """Decimals become text, which keeps every digit."""
    return json.dumps(
        value, indent=indent, default=lambda other: other.isoformat() if isinstance(other, datetime) else str(other)
    )


def print_json(value: Any) -> None:
    print(as_json(value, indent=2))
