"""What an erasure records and says."""

from collections import Counter
from datetime import UTC, datetime

from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import SILVER
from sluice.lakehouse.contract.sensitive import columns_by_table
from sluice.lakehouse.erasure.links import places_of
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.ledger.erasures import Erasure
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.ledger.reveals import Reveal
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import read_parquet
from sluice.lakehouse.tables.lake import LINE
from sluice.lakehouse.wording import counted, first_of
from sluice.pipelines.erase.across_feeds import erasures_upstream
from sluice.pipelines.erase.rows import Rewritten
from sluice.pipelines.erase.subjects import Subjects
from sluice.pipelines.erase.survey import Survey

_COUNTS = ("subjects", "bronze_rows", "silver_rows", "quarantine_rows", "lookup_rows", "raw_forms")


def record_of(run: Run, subjects: Subjects, found: Survey, new: Rewritten) -> Erasure:
    quarantine, bad = run.lake.quarantine, Counter[str]()
    for file in new.replaced(quarantine):
        lines = read_parquet(f"{quarantine.uri}/{file.path}", [LINE])[LINE].to_pylist()
        bad[file.partition or ""] += len(found.rows[file.partition or ""].intersection(lines))
    accepted = [name for name in found.rows if run.ledger.deliveries[name].state is State.ACCEPTED]
    return Erasure(
        run.erasures.count + 1,
        run.author.run_id,
        run.author.user,
        datetime.now(UTC),
        run.note or "",
        run.contract.digest,
        [column if table == SILVER else f"{table}.{column}" for table, column in subjects],
        sum(map(len, subjects.values())),
        sum(map(len, found.rows.values())),
        sum(len(found.rows[name]) - bad[name] for name in accepted),
        bad.total(),
        found.lookup_rows.total(),
        len(found.raw_forms),
        sorted({*found.rows, *found.raw_forms}),
        follows=erasures_upstream(run.lake),
    )


def counts_of(erasure: Erasure) -> dict[str, int]:
    versions = {(name, at) for name, span in erasure.spans for at in span}
    return {name: getattr(erasure, name) for name in _COUNTS} | {"files": len(erasure.files), "versions": len(versions)}


def told(erasure: Erasure, is_dry: bool) -> str:
    versions = [f"{name} {span[0]}" + f" to {span[-1]}" * (len(span) > 1) for name, span in erasure.spans]
    whom = counted(erasure.subjects, "subject") if erasure.subjects else "by their keys"
    return (
        f"{'Would follow' if is_dry else 'Followed'} the erasure in the feeds that it reads."
        if not (erasure.subjects or erasure.bronze_rows)
        else f"{'Would erase' if is_dry else 'Erased'} {whom}: "
        f"{counted(erasure.bronze_rows, 'row')} in bronze, {erasure.silver_rows:,} in silver, "
        f"{erasure.quarantine_rows:,} in quarantine, {erasure.lookup_rows:,} in lookups, and "
        f"{counted(erasure.raw_forms, 'raw form')}."
    ) + f"\nVersions that held their values, and stop being readable: {', '.join(first_of(versions, 20))}." * bool(
        versions
    )


def what_stays(run: Run, subjects: Subjects, met: set[str], found: Survey) -> list[str]:
    return [
        *_within_the_lake(run, subjects, met, found),
        "\n  ".join(["Outside the lake, and not erased:", *_outside(run, found)]),
    ]


def _within_the_lake(run: Run, subjects: Subjects, met: set[str], found: Survey) -> list[str]:
    contract, erased, lines = run.contract, found.blankings.erased, []
    if unknown := sum(erased.traces.digest(v.encode()) not in met for values in subjects.values() for v in values):
        lines.append(
            f"warning: {counted(unknown, 'subject')} matched no row. If they were not erased before, check the "
            "spelling. They are blanked if they ever arrive."
        )
    if found.of_others:
        lines.append(
            f"Of those rows, {found.of_others:,} are malformed lines or rows of others, which held such a value."
        )
    if not any(found.blankings.masks.ever.values()):
        lines.append(f"warning: {contract.path} marks no column as sensitive, so only undeclared text is blanked.")
    for table, column in subjects:
        if not columns_by_table(contract)[table][column].sensitive:
            lines.append(f"{column} is not sensitive, so it stays in their rows.")
        if contract.sensitive and all(own != SILVER for own, _ in places_of(contract, (table, column))):
            lines.append(
                f"warning: Only the lookup {table} has {column}. To erase the feed's own rows, name one of its columns."
            )
    for column, rows in found.left_open.items():
        lines.append(
            f"warning: {column} is not sensitive, and keeps an erased value in {counted(rows, 'row')}. "
            "Mark it as sensitive, and erase again."
        )
    if erased.traces.loose.scrubbed(contract.text) != contract.text:
        lines.append(f"warning: {contract.path} holds an erased value. Take it out.")
    return lines


def _outside(run: Run, found: Survey) -> list[str]:
    known, names = run.ledger.deliveries, {*found.rows, *found.raw_forms}
    places = dict.fromkeys(known[name].where for name in sorted(names) if not known[name].parent)
    lines = [
        "the landing file " * storage.is_a_place(each) + each + (not storage.exists(each)) * ", wherever it is now"
        for each in places
    ]
    lines = [
        *first_of(lines, 200),
        *(f"the lookup's file {run.contract.lookups[name].path}" for name in found.lookup_rows),
    ]
    exports = sum(each.command == "quarantine export" for each in Records(run.lake.reveals, Reveal).read())
    lines.append(
        f"exports of quarantine ({exports:,} made with --reveal), evidence pages, and copies or backups of the lake"
    )
    return lines + ["earlier versions of objects, if the bucket keeps them"] * run.lake.is_remote
