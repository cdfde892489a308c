"""What erasure does to typed rows. Landing, corrections, lookups and the search of old files all ask here."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.json_text import decoded
from sluice.bronze.values.conversion import as_text
from sluice.bronze.values.nested import text_inside
from sluice.bronze.values.rescued import as_json
from sluice.lakehouse.contract.types import is_text
from sluice.lakehouse.erasure.erased import Erased
from sluice.lakehouse.erasure.fingerprints import ERASED, Fingerprints
from sluice.lakehouse.tables.arrays import flat, trimmed
from sluice.lakehouse.tables.lake import BLANKED, FAULT, LINE, MALFORMED, MORE, RESCUED

SUBJECT, MENTION = "subject", "mention"  # why a row has blanks: it is a subject's, or it named one
MAY_STAND_IN = (pa.string(), pa.int32(), pa.int64())
_TEXT_STAND_IN = re.compile(rf"{ERASED}-[0-9a-f]{{16}}")
# Far below the ids that are given out. The first is for ids that fit an int, so that a wider type keeps its stand-ins.
_NUMBER_STAND_INS = range(-(2**31), -(2**30)), range(-(2**63), -(2**63) + 2**52)

Changes = dict[int, dict[str, Any]]  # by position: the new values of a row, with `_rescued` as a dictionary


@dataclass(frozen=True)
class Cleaning:
    of_case: bool
    of_spaces: bool
    of_separators: bool

    def __call__(self, text: str) -> str:
        text = re.sub(r"[\s()/-]", "", text) if self.of_separators else text.strip() if self.of_spaces else text
        return text.lower() if self.of_case else text


@dataclass(frozen=True)
class Blanking:
    """For the columns of one table or file."""

    erased: Erased
    declared: Collection[str]
    subjects: Mapping[str, Fingerprints]
    padded: Mapping[str, Fingerprints]
    addresses: Mapping[str, Fingerprints]  # They name a subject in rows that have no id.
    sensitive: Collection[str]
    stand_ins: Mapping[str, Cleaning]
    marks_every_row: bool = False  # of a subject, because a rule reads a lookup's blanks
    lines: Collection[int] = ()  # further rows that are a subject's

    def on_lines(self, lines: Collection[int]) -> Blanking:
        return replace(self, lines=lines)

    def own(self, rows: pa.Table) -> np.ndarray:
        found = np.zeros(rows.num_rows, bool)
        for name, values in self.subjects.items():
            if is_text(rows[name].type):
                found |= values.equals(trimmed(flat(rows[name])))
            else:
                distinct = rows[name].unique()  # Making text of each number would take far longer.
                found |= np.array(pc.is_in(rows[name], distinct.filter(values.equals(as_text(distinct)))))
        for name, values in ((name, each) for name, each in self.padded.items() if is_text(rows[name].type)):
            found |= values.equals(pc.utf8_ltrim(trimmed(flat(rows[name])), "0"))
        for name, values in ((name, each) for name, each in self.addresses.items() if self.subjects.keys() - {name}):
            unnamed = np.flatnonzero(self.unnamed(rows, but=name))
            found[unnamed] |= values.equals(trimmed(as_text(flat(rows[name]).take(unnamed))))
        if self.lines and LINE in rows.column_names:
            found |= np.isin(rows[LINE].to_numpy(), list(self.lines))
        found |= _has(rows, f'[{{,]"{BLANKED}":"{SUBJECT}"')
        return found

    def unnamed(self, rows: pa.Table, but: str | None = None) -> np.ndarray:
        found = np.ones(rows.num_rows, bool)
        for name in self.subjects.keys() - {but}:
            found &= np.array(trimmed(flat(rows[name])).is_null() if is_text(rows[name].type) else rows[name].is_null())
        return found

    def shared(self, rows: pa.Table) -> int:
        """How many cells of blanked rows still equal a trace. They are someone else's, or under another id."""
        texts = (rows[name] for name in self.sensitive if is_text(rows[name].type))
        return sum(int(self.erased.traces.equals(each).sum()) for each in texts)

    def changes(self, rows: pa.Table, own: np.ndarray | None = None) -> Changes:
        own = self.own(rows) if own is None else own
        mentions = {name: self._mentions(flat(rows[name])) for name in self.sensitive if self.erased.mentions}
        suspect = np.logical_or.reduce([own, *mentions.values()])
        if RESCUED in rows.column_names:
            odd = np.flatnonzero(_has(rows, f'[{{,]"{MALFORMED}":|\\\\u'))
            texts = [_readings(*json.loads(text).values()) for text in rows[RESCUED].take(odd).to_pylist()]
            suspect |= self.erased.traces.within(rows[RESCUED])
            suspect[odd] |= self.erased.everyone.within(pa.array(texts, pa.large_string()))
        places, found = np.flatnonzero(suspect).tolist(), {}
        chosen = rows.select([name for name in (*self.sensitive, RESCUED) if name in rows.column_names])
        values = chosen.take(places).to_pylist() if places and chosen.num_columns else []
        for at, row in zip(places, values, strict=False):
            named = [name for name, flags in mentions.items() if flags[at]]
            if change := self._change(row, bool(own[at]), self.sensitive if own[at] else named):
                found[at] = change
        return found

    def applied(self, rows: pa.Table) -> pa.Table:
        return with_changes(rows, self.changes(rows))

    def _mentions(self, values: pa.Array) -> np.ndarray:
        mentions, is_nested = self.erased.mentions, pa.types.is_nested(values.type)
        if is_text(values.type) or (is_nested and any(mentions.within(each).any() for each in text_inside(values))):
            return mentions.within(as_text(values))
        return np.zeros(len(values), bool)

    def _change(self, row: dict[str, Any], is_own: bool, names: Collection[str]) -> dict[str, Any]:
        new = {
            name: blank for name in names if row[name] != "" and (blank := self._blank(name, row[name])) != row[name]
        }
        before = json.loads(row.get(RESCUED) or "{}")
        # Whose a malformed record is cannot be told, so it is enough that it names a subject.
        is_theirs = is_own or (MALFORMED in before and _holds(self.erased.everyone, *before.values()))
        kept = {key: left for key, text in before.items() if (left := self._text(key, text, is_theirs)) is not None}
        for name in [key.removesuffix(MORE) for key in before if key.endswith(MORE)]:
            if is_theirs or name in new:
                kept.pop(name + MORE, None)
                kept |= {name: ERASED} if name in kept else {}
        for key in [key for key, text in kept.items() if text == ERASED]:
            kept.pop(key + FAULT, None)
        has_lost_text = kept != before if is_own else kept.get(MALFORMED) != before.get(MALFORMED)
        if (new or has_lost_text or (is_own and self.marks_every_row)) and kept.get(BLANKED) != SUBJECT:
            kept[BLANKED] = SUBJECT if is_own else MENTION
        return new | ({RESCUED: kept} if kept != before and RESCUED in row else {})

    def _blank(self, name: str, value: Any) -> str | int | None:
        if value is None or (is_a_stand_in(value) and (name in self.stand_ins or isinstance(value, str))):
            return value  # type: ignore[no-any-return]
        if name not in self.stand_ins:
            return None
        digest = self.erased.traces.exact(self.stand_ins[name](str(value)).encode())
        if isinstance(value, str):
            return f"{ERASED}-{digest[:16]}"
        numbers = _NUMBER_STAND_INS[abs(value) >= 2**31]
        return int(numbers[int(digest, 16) % len(numbers)])

    def _text(self, key: str, text: str, is_own: bool) -> str | None:
        """Of `_rescued`. A value that did not convert becomes a word that does not either."""
        traces = self.erased.traces
        if key == MALFORMED:
            return "" if is_own else text
        if key == BLANKED or key.endswith(("#null", FAULT)):
            return text
        if key in self.declared:
            is_theirs = is_own and (key in self.sensitive or "@" in text)
            return ERASED if is_theirs or _holds(traces, text) else text
        if is_own or _holds(traces, key):
            return None
        left = traces.scrubbed(text)
        is_broken = left != text and key.endswith(MORE) and isinstance(decoded(left), str)
        return None if is_broken or _holds(traces, left) else left


def _holds(values: Fingerprints, *texts: str) -> bool:
    return bool(values.within(pa.array([_readings(*texts)], pa.large_string()))[0])


def _readings(*texts: str) -> str:
    """Text as it is, without JSON's escapes, and without zeros in front of its numbers."""
    line = "\n".join(texts)
    plain = re.sub(r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), line)
    plain = re.sub(r"(?<![\w.])0+(?=\d)", "", plain)
    return line if plain == line else f"{line}\n{plain}"


def is_a_stand_in(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_TEXT_STAND_IN.fullmatch(value))
    return type(value) is int and any(value in numbers for numbers in _NUMBER_STAND_INS)


def with_changes(rows: pa.Table, changes: Changes) -> pa.Table:
    for name in {name for change in changes.values() for name in change}:
        own = {at: change[name] for at, change in changes.items() if name in change}
        if name == RESCUED:
            own = {at: as_json(dict(sorted(kept.items()))) if kept else None for at, kept in own.items()}
        rows = rows.set_column(rows.schema.get_field_index(name), name, with_values(flat(rows[name]), own))
    return rows


def with_values(values: pa.Array, new: Mapping[int, Any]) -> pa.Array:
    places = np.arange(len(values))
    places[list(new)] = np.arange(len(new)) + len(values)
    return pa.concat_arrays([values, pa.array(list(new.values()), values.type)]).take(places)


def _has(rows: pa.Table, pattern: str) -> np.ndarray:
    """Inside a JSON string a quote is escaped, so no value can look like a member."""
    if RESCUED not in rows.column_names or rows[RESCUED].null_count == rows.num_rows:
        return np.zeros(rows.num_rows, bool)
    return np.array(pc.match_substring_regex(rows[RESCUED], pattern).fill_null(False))
