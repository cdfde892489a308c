"""Taking erased values out of what people and runs have written: notes, messages, paths and contracts."""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from sluice.bronze.erasure.columns import Blankings
from sluice.lakehouse.contract.matching import path_values
from sluice.lakehouse.erasure.fingerprints import ERASED
from sluice.lakehouse.run import Run
from sluice.lakehouse.storage.lock import locked
from sluice.lakehouse.tables.arrays import flat, map_distinct
from sluice.lakehouse.tables.data_files import open_parquet, read_parquet, write_files
from sluice.lakehouse.tables.table import Table
from sluice.pipelines.observe.alerts import lock_of
from sluice.quarantine.table import NOTE, SOURCE_FILE

_NOTES, _PATHS, _JSON = ("note", NOTE), ("path", "place", "name", SOURCE_FILE), ("gates", "deliveries")
_PROSE = ("cause", "message", "moves", "title", "body", "text", "part")


class Scrubber:
    def __init__(self, run: Run, blankings: Blankings) -> None:
        self._columns, self.traces, self._today = run.contract.columns, blankings.erased.traces.loose, blankings.today()
        self.masks = blankings.masks
        self._secret = {name: each for name, each in self._today.subjects.items() if name in self._today.sensitive}
        self.named = self.traces  # also ids that are too short to be told from other words of a message
        for values in self._secret.values():
            self.named |= values

    def rows(self, rows: pa.Table) -> pa.Table:
        for at, name in enumerate(rows.column_names):
            if scrub := self._scrub_of(name):
                column = flat(rows[name])
                new = self._texts(column.flatten() if pa.types.is_list(column.type) else column, name, scrub)
                new = pa.ListArray.from_arrays(column.offsets, new) if pa.types.is_list(column.type) else new
                rows = rows.set_column(at, name, new.cast(column.type))
        return rows

    def finds(self, uri: str) -> bool:
        rows = read_parquet(uri, list(filter(self._scrub_of, open_parquet(uri).schema_arrow.names)))
        return not self.rows(rows).equals(rows)

    def _texts(self, texts: pa.Array, name: str, scrub: Callable[[str], str]) -> pa.Array:
        distinct = texts.unique().drop_null()
        marks = {"\\u", *(["="] if self._secret else [])} if name not in _NOTES else set()
        is_suspect = (self.named if name in _NOTES else self.traces).within(distinct)
        pairs = zip(distinct.to_pylist(), is_suspect, strict=True)
        suspects = {text for text, flag in pairs if flag or any(mark in text for mark in marks)}
        return (
            map_distinct(texts, lambda text: scrub(text) if text in suspects else text, pa.string())
            if suspects
            else texts
        )

    def _scrub_of(self, name: str) -> Callable[[str], str] | None:
        if name in _JSON:
            return self.json
        return self.named.scrubbed if name in _NOTES else self.prose if name in (*_PATHS, *_PROSE) else None

    def prose(self, text: str) -> str:
        """A folder such as customer_id=17 says whose it is, however short the id."""
        for name, value in path_values(text, self._columns).items() if self._secret else ():
            if value and name in self._secret and self._secret[name].equals(pa.array([value]))[0]:
                text = text.replace(f"={value}/", f"={ERASED}/")
        return self.traces.scrubbed(text)

    def json(self, text: str) -> str:
        old = json.loads(text)
        return text if (new := leaves(old, self.prose)) == old else json.dumps(new)


def leaves(value: Any, scrub: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: leaves(each, scrub) for name, each in value.items()}
    if isinstance(value, list):
        return [leaves(each, scrub) for each in value]
    is_worth_it = isinstance(value, str) or (isinstance(value, int | float) and abs(value) >= 10**8)
    return new if is_worth_it and (new := scrub(str(value))) != str(value) else value


def with_texts(run: Run) -> list[Table]:
    lake = run.lake
    return [lake.deliveries, lake.sightings, lake.contracts, lake.erasures, lake.runs, lake.alerts]


def scrub_tables(run: Run, scrubber: Scrubber) -> None:
    for table in (run.lake.quarantine, *with_texts(run)):
        if table is run.lake.alerts:
            with locked(lock_of(run.lake), "an erasure", 60):
                table.refresh()
                _scrub(run, table, scrubber)
        elif _scrub(run, table, scrubber) and table is run.lake.quarantine:
            run.record([])
    run.forget_the_ledger()


def _scrub(run: Run, table: Table, scrubber: Scrubber) -> bool:
    old = [file for file in table.files() if scrubber.finds(f"{table.uri}/{file.path}")]
    if old and (layout := table.layout()):
        scrubbed = ((file, scrubber.rows(read_parquet(f"{table.uri}/{file.path}"))) for file in old)
        new = [each for file, rows in scrubbed for each in write_files(layout, file.partition, [rows], file.path)]
        table.commit(run.author, layout, new, old)
    return bool(old)
