"""A file's cells, blanked so that typing them gives the blanked rows."""

import json
from collections.abc import Collection, Iterator
from dataclasses import astuple, replace
from typing import Any

import pyarrow as pa

from sluice.bronze.erasure.blanking import Blanking, Changes, with_values
from sluice.bronze.formats.records import Chunk, Source
from sluice.bronze.typed_rows import Member, TypedFile
from sluice.bronze.values.conversion import as_text
from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.types import is_number, is_text
from sluice.lakehouse.tables.arrays import flat
from sluice.lakehouse.tables.lake import FAULT, MALFORMED, MORE, RESCUED


def blanked_sources(typed: TypedFile, blanking: Blanking) -> list[Source]:
    """Their chunks must be read in order, since the lines of one member follow those of the one before."""
    match, traces, parts = Matcher(typed.columns), blanking.erased.traces, typed.parts()
    ahead = [next(parts, None)]

    def source(member: Member) -> Source:
        # A path is read again from the ledger, unless it gave a sensitive value.
        taken = [name for name in member.from_path if name in blanking.sensitive]
        old = member.source
        dropped = {name for name in old.names or old.text_names if not match(name) and traces.scrubbed(name) != name}
        dropped |= member.from_path.keys() - taken

        def chunks(_: Collection[str] | None) -> Iterator[Chunk]:
            while (part := ahead[0]) and part[0] is member:
                yield _blanked(part[1], part[2], blanking.changes(part[2]), match, dropped)
                ahead[0] = next(parts, None)

        def names(given: Collection[str]) -> list[str]:
            return [*(name for name in given if name not in dropped), *taken]

        spellings = {name: _settled(typed, member, column) for name in names(old.text_names) if (column := match(name))}
        sheet = {"sheet": traces.loose.scrubbed(str(old.reading["sheet"]))} if "sheet" in old.reading else {}
        return replace(
            old,
            names=None if old.names is None else names(old.names),
            chunks=chunks,
            text_names=names(old.text_names),
            reading=old.reading | sheet,
            member=traces.loose.scrubbed(old.member),
            spellings=spellings,
        )

    return list(map(source, typed.members))


def _settled(typed: TypedFile, member: Member, column: str) -> dict[str, Any]:
    """The cells that showed how a column is spelled may be among the blanked."""
    spelling = member.spellings.of[column]
    if is_number(typed.columns[column].arrow):
        return {"number": astuple(spelling.number)} if spelling.number.mark else {}
    return {"date_format": spelling.date_format} if spelling.date_format else {}


def _blanked(chunk: Chunk, rows: pa.Table, changes: Changes, match: Matcher, dropped: Collection[str]) -> Chunk:
    texts: dict[str, dict[int, str | None]] = {}  # by column, or by the name of what has none
    for at, change in changes.items():
        before = json.loads(rows[RESCUED][at].as_py() or "{}")
        after = change.get(RESCUED, before)
        new = {key: after.get(key) for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
        for name in [key.removesuffix(MORE) for key in new if key.endswith(MORE)]:
            declared_part = as_text(flat(rows[name][at : at + 1]))[0].as_py()
            new[name] = after.get(name) or after.get(name + MORE) or declared_part
        new = {key: text for key, text in new.items() if not key.endswith((FAULT, MORE))}
        new |= {name: None if value is None else str(value) for name, value in change.items() if name != RESCUED}
        for name, text in new.items():
            texts.setdefault(name, {})[at] = text
    no_text = pa.nulls(rows.num_rows, pa.string())
    malformed = chunk.malformed
    if MALFORMED in texts and malformed is not None:
        malformed = with_values(malformed, {at: "" for at in texts[MALFORMED] if malformed[at].is_valid})
    columns = {name: _plain(cells) for name, cells in chunk.columns.items() if name not in dropped}
    stated = {name: cells for name, cells in chunk.stated.items() if name not in dropped}
    for own, new in ((own, new) for own, new in texts.items() if own != MALFORMED and own not in dropped):
        names = [name for name in {**columns, **stated} if (match(name) or name) == own] or [own]
        for part, name in ((part, name) for part in (columns, stated) for name in names if name in part):
            part[name] = with_values(part[name], dict.fromkeys(new))
        if any(new.values()):
            stated[names[0]] = with_values(stated.get(names[0], no_text), new)
    return Chunk(columns, chunk.lines, malformed, stated)


def _plain(cells: pa.Array) -> pa.Array:
    """A dictionary would keep the values that no row uses."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    is_rare = isinstance(cells.type, pa.BaseExtensionType) or cells.type == pa.binary_view()
    return as_text(cells) if is_rare or is_text(cells.type) or pa.types.is_nested(cells.type) else cells
