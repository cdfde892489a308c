"""The deliveries that hold a subject, written again with blanks. Every row stays in the table that it is in."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from sluice.bronze.copies import Checksum
from sluice.bronze.erasure.blanking import Blanking
from sluice.bronze.landing import Landed, Landing, land_all
from sluice.bronze.typed_rows import Strictness
from sluice.lakehouse.engines.queries import running
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import DataFile, Layout, write_files
from sluice.lakehouse.tables.lake import LINE
from sluice.lakehouse.tables.pieces import Piece, pieces_of, read_piece
from sluice.lakehouse.tables.table import Table
from sluice.pipelines.erase.survey import Survey, gives_rows
from sluice.quarantine.table import layout_of
from sluice.silver.route.additions import additions_of
from sluice.silver.route.split import Split, split
from sluice.silver.tag.staging import good_rows_derived, stage_derived


@dataclass(frozen=True)
class Rewritten:
    """New files, which no table names yet."""

    deliveries: list[Delivery]
    with_rows: set[str]  # those of them whose files are replaced
    layouts: dict[Table, Layout]
    files: dict[Table, list[DataFile]]

    def replaced(self, table: Table) -> list[DataFile]:
        return [file for file in table.files() if file.partition in self.with_rows and table in self.files]

    def commit(self, run: Run) -> None:
        for table, files in self.files.items():
            if set(files) != set(replaced := self.replaced(table)):
                table.commit(run.author, self.layouts[table], files, replaced)
        if self.deliveries:
            run.record(self.deliveries)


def rewrite(run: Run, found: Survey, is_dry: bool) -> Rewritten:
    lake, known = run.lake, run.ledger.deliveries
    layouts = {lake.bronze: lake.bronze_layout, lake.quarantine: layout_of(lake), lake.silver: lake.silver_layout}
    layouts = {table: replace(each, uri=run.scratch()) if is_dry else each for table, each in layouts.items()}
    landed = _in_bronze(run, found, layouts[lake.bronze])
    with_rows = {name for name in found.rows if known[name].rows}
    bronze = [file for name in with_rows for file in landed[name].files]
    labels = lake.quarantine.files_by_partition()
    bad_files = {name: [f"{lake.quarantine.uri}/{each.path}" for each in files] for name, files in labels.items()}
    pieces: dict[str, list[Piece]] = defaultdict(list)
    for file in bronze:
        pieces[file.partition or ""] += pieces_of(layouts[lake.bronze].uri, file)
    accepted = [known[name] for name in pieces if known[name].state is State.ACCEPTED]
    additions = additions_of(run, accepted, pieces, _derived(run, accepted, pieces, bad_files))
    tasks = [
        Split(
            piece,
            bad_files.get(name, []),
            known[name].path,
            layouts[lake.silver],
            layouts[lake.quarantine],
            known[name].state is State.ACCEPTED,
            run.contract.arrow_schema,
            additions[name],
        )
        for name, own in pieces.items()
        for piece in own
        if known[name].state is State.ACCEPTED or name in labels
    ]
    parts = run.engine.each(split, tasks)
    good, bad = ([file for part in parts for file in part[side]] for side in (0, 1))
    files = {lake.bronze: bronze, lake.quarantine: bad, lake.silver: good}
    done = Rewritten([each.delivery for each in landed.values()], with_rows, layouts, files)
    for table, new in files.items():
        if _rows_by_delivery(new) != _rows_by_delivery(done.replaced(table)):
            raise SluiceError(
                f"{table.name} would not keep its rows, so nothing was erased. Run `sluice audit verify`."
            )
    return done


def _derived(
    run: Run, accepted: Sequence[Delivery], pieces: Mapping[str, list[Piece]], bad_files: Mapping[str | None, list[str]]
) -> dict[str, list[str]]:
    if not (accepted and run.contract.steps):
        return {}
    bad = [Piece(each.delivery, uri) for each in accepted for uri in bad_files.get(each.delivery, ())]
    with running(run.contract.place("derive")):
        return stage_derived(run, good_rows_derived(run, [p for each in accepted for p in pieces[each.delivery]], bad))


def _rows_by_delivery(files: Sequence[DataFile]) -> dict[str | None, int]:
    counts: dict[str | None, int] = {}
    for file in files:
        counts[file.partition] = counts.get(file.partition, 0) + file.rows
    return counts


def _in_bronze(run: Run, found: Survey, layout: Layout) -> dict[str, Landed]:
    known, today, old = run.ledger.deliveries, found.blankings.today(), run.lake.bronze.files_by_partition()
    blankings = {name: today.on_lines(found.lines.get(name, ())) for name in (*found.rows, *found.raw_forms)}
    read = [known[name] for name in sorted(found.raw_forms) if gives_rows(known[name])]
    tasks = [Landing.from_its_raw_form(run, known, each, Strictness.MAY_LACK_COLUMNS) for each in read]
    tasks = [replace(each, layout=layout, blanking=blankings[each.delivery.delivery], in_cells=True) for each in tasks]
    done = {}
    for before, result in zip(read, land_all(run, tasks), strict=True):
        if isinstance(result, SluiceError):
            raise result
        if isinstance(result, Landed):
            after = replace(before, raw=result.delivery.raw) if before.rows is None else result.delivery
            done[before.delivery] = replace(result, delivery=after)
    others = [replace(known[name], raw=None, raw_after=None) for name in sorted(blankings.keys() - done.keys())]
    for each in (each for each in others if known[each.delivery].raw):
        run.tell(
            f"{each.label} gives no rows and may hold their values, so its raw form goes. Keep its landing file, "
            "or have it sent again."
        )
    stored = [
        _Stored(
            each,
            [f"{run.lake.bronze.uri}/{file.path}" for file in old.get(each.delivery, ())],
            layout,
            blankings[each.delivery],
        )
        for each in others
    ]
    return done | {each.delivery.delivery: each for each in run.engine.each(_blanked, stored)}


@dataclass(frozen=True)
class _Stored:
    """A delivery that cannot be read again, such as a correction."""

    delivery: Delivery
    uris: list[str]
    layout: Layout
    blanking: Blanking


def _blanked(task: _Stored) -> Landed:
    schema, name = task.layout.file_schema, task.delivery.delivery
    checksum = Checksum(pa.schema(field for field in schema if field.name[0] != "_"))
    pieces = sorted((Piece(name, uri) for uri in task.uris), key=lambda p: next(read_piece(p, schema))[LINE][0].as_py())

    def tables() -> Iterator[pa.Table]:
        return (checksum.add(task.blanking.applied(rows)) for piece in pieces for rows in read_piece(piece, schema))

    files, delivery = write_files(task.layout, name, tables()), task.delivery
    if delivery.checksum and not delivery.extends:
        delivery = replace(delivery, checksum=str(checksum), first_row=checksum.first_row)
    return Landed(delivery, files, [], [])
