"""The rows of deliveries in bronze's files, committed or not, for the questions that compare two of them."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from sluice.bronze.sources.files import places_of
from sluice.bronze.sources.listing import find_files
from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.arrivals import Arrivals, Evidence
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import DataFile, file_digest

if TYPE_CHECKING:
    from sluice.bronze.copies import FileRows


class StoredRows:
    def __init__(self, run: Run, arrivals: Arrivals) -> None:
        self._run, self._arrivals, self._uri = run, arrivals, run.lake.bronze.uri
        self.written: dict[str, list[DataFile]] = {}  # by delivery, what bronze is to keep

    @cached_property
    def _alike(self) -> dict[object, list[str]]:
        found: dict[object, list[str]] = defaultdict(list)
        for each in self._run.ledger.deliveries.values():
            if each.rows and not (each.parent or each.copy_of):
                found[each.skips + each.rows, each.checksum].append(each.delivery)
                found[each.digest].append(each.delivery)
        return found

    @cached_property
    def _blanked(self) -> dict[int, list[Delivery]]:
        """By their numbers of rows. Their checksums need not be those of their copies."""
        found: dict[int, list[Delivery]] = defaultdict(list)
        for each in self._run.ledger.deliveries.values():
            if each.rows and each.is_in_cells and not each.copy_of:
                found[each.skips + each.rows].append(each)
        return found

    @cached_property
    def _committed(self) -> dict[str | None, list[DataFile]]:
        return self._run.lake.bronze.files_by_partition()

    def add(self, new: Delivery, files: list[DataFile]) -> Delivery | None:
        """Gives the delivery whose rows it repeats, if there is one."""
        from sluice.bronze.copies import Comparison, are_the_same

        self.written[new.delivery], alike = files, self._alike[new.rows, new.checksum]
        as_sent = new.sent_checksum or new.checksum
        blanked = [each for each in self._blanked.get(new.rows or 0, ()) if each.sent_checksum in (None, as_sent)]
        for original in (
            self._arrivals.known[name] for name in dict.fromkeys([*alike, *(e.delivery for e in blanked)])
        ):
            if original.path != new.path and not all(storage.is_a_place(each.path) for each in (original, new)):
                continue  # Two messages, versions or batches may well say the same, and both count.
            if original.sent_checksum and original.sent_checksum != as_sent:
                continue  # They differed in what is now blank.
            contract, both = self._run.contract, (self._rows(new), self._rows(original))
            task = Comparison(
                contract.arrow_schema, *both, self._blanks_of(original), contract.counts_in_order_of_arrival
            )
            if self._run.engine.each(are_the_same, [task])[0]:
                return original
        alike += [new.delivery] if new.rows else []
        return None

    def with_the_bytes_of(self, new: Delivery) -> list[Delivery]:
        found = (self._arrivals.known[name] for name in self._alike.get(new.digest, ())[-1:])
        return [each for each in found if each.state is State.ACCEPTED and each.delivery != new.delivery]

    def weigh(self, earlier: Delivery, new: Delivery) -> Evidence | None:
        from sluice.bronze.kinship import Question, weigh

        contract, rows = self._run.contract, self._rows(earlier) if earlier.rows is not None else self._read(earlier)
        if rows is None or not rows.count:
            return None
        blanks = self._blanks_of(earlier)
        starts_alike = blanks is not None or earlier.first_row in (None, new.first_row)
        key, is_derived = contract.sources_of(contract.row_key), contract.derive.keys() & set(contract.row_key)
        published = self._in_silver(self._arrivals.stretches(earlier)) if key and not is_derived else []
        question = Question(contract.arrow_schema, key, rows, self._rows(new), published, starts_alike, blanks)
        return self._run.engine.each(weigh, [question])[0]

    def lies_elsewhere(self, earlier: Delivery) -> bool:
        with contextlib.suppress(SluiceError, OSError):
            files = find_files(places_of(self._run.contract, ""), must_exist=False)
            others = (
                each.path for each in files if each.size == earlier.size and each.path not in self._arrivals.sights
            )
            return any(file_digest(path) == earlier.digest for path in others if path != earlier.where)
        return False

    def cut(self, new: Delivery, known_rows: int) -> Delivery:
        from sluice.bronze.kinship import Cut, cut

        whole = self.written[new.delivery]
        [(files, line)] = self._run.engine.each(cut, [Cut(self._run.lake.bronze_layout, whole, known_rows)])
        self.written[new.delivery] = files
        for file in whole:
            storage.remove_file(f"{self._uri}/{file.path}")
        return replace(new, rows=sum(file.rows for file in files), skips=known_rows, after_line=line)

    def _blanks_of(self, delivery: Delivery) -> list[str] | None:
        return self._run.contract.sensitive if delivery.is_in_cells else None

    def _rows(self, delivery: Delivery) -> FileRows:
        from sluice.bronze.copies import FileRows

        stretches = [*self._arrivals.stretches(delivery)[:-1], delivery]
        ends = [*(each.skips for each in stretches[1:]), delivery.skips + (delivery.rows or 0)]
        files = (self.written.get(each.delivery) or self._committed.get(each.delivery, []) for each in stretches)
        counts = (end - each.skips for each, end in zip(stretches, ends, strict=True))
        return FileRows([(_uris(self._uri, own), count) for own, count in zip(files, counts, strict=True)])

    def _read(self, refused: Delivery) -> FileRows | None:
        """As much as can be read of a file that did not reach bronze."""
        from sluice.bronze.copies import FileRows
        from sluice.bronze.landing import Landed, Landing, land_all
        from sluice.bronze.typed_rows import Strictness

        if not refused.raw:
            return None
        run, layout = self._run, replace(self._run.lake.bronze_layout, uri=self._run.scratch())
        task = Landing.from_its_raw_form(run, self._arrivals.known, refused, Strictness.WHATEVER_READS)
        [landed] = land_all(run, [replace(task, layout=layout)])
        if not isinstance(landed, Landed):
            return None
        return FileRows([(_uris(layout.uri, landed.files), landed.delivery.rows or 0)])

    def _in_silver(self, stretches: Sequence[Delivery]) -> list[str]:
        """With the rows that stewards have corrected."""
        ledger, silver, own = self._run.ledger, self._run.lake.silver, {each.delivery for each in stretches}
        layout = silver.layout()
        if not layout or any(
            name not in layout.schema.names or layout.schema.field(name).type != self._run.contract.columns[name].arrow
            for name in self._run.contract.row_key
        ):
            return []
        files = [f for f in silver.files() if ledger.origin(ledger.deliveries[f.partition or ""]).delivery in own]
        return [f"{silver.uri}/{file.path}" for file in files]


def _uris(folder: str, files: Sequence[DataFile]) -> list[str]:
    return [f"{folder}/{file.path}" for file in files]
