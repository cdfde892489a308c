"""Upkeep that never shortens the audit window: compaction, checkpoints, and removal of what no version needs."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sluice.bronze.raw import RAW
from sluice.lakehouse import storage
from sluice.lakehouse.ledger.deliveries import Ledger
from sluice.lakehouse.tables.data_files import DataFile, digest_in_name, read_parquet, write_files
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author, Table

_SMALL_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Upkeep:
    table: str
    files_merged: int
    files_removed: int
    bytes_freed: int


def maintain(lake: Lake, ledger: Ledger, author: Author) -> list[Upkeep]:
    done = []
    # Alerts and reveals have writers of their own, under other locks.
    for table in (*lake.data_tables, lake.deliveries, lake.sightings, lake.contracts, lake.erasures, lake.runs):
        if not table.snapshot():
            continue
        table.apply_settings(author)
        # Bronze is evidence, quarantine is kept in the order of its lines, and runs pack current and history.
        merged = _compact(lake, author, table) if table is lake.silver or table in lake.gold.values() else 0
        removed = _vacuum(table, datetime.now(UTC) - timedelta(days=lake.contract.history_days))
        removed += remove_unclaimed_raw_forms(lake, ledger) if table is lake.bronze else []
        table.expire_log()
        done.append(Upkeep(table.name, merged, len(removed), sum(removed)))
    if lake.deliveries.snapshot() and any(ledger.settled_version(t) != t.version for t in lake.row_tables):
        ledger.record(author, [])
    return done


def _compact(lake: Lake, author: Author, table: Table) -> int:
    layout = table.layout()
    assert layout
    if table is lake.silver and table.has_shape(lake.silver_layout):
        layout = lake.silver_layout
    old: list[DataFile] = []
    new: list[DataFile] = []
    for partition, files in table.files_by_partition().items():
        small = [file for file in files if file.size < _SMALL_BYTES]
        if len(small) > 1:
            rows = (read_parquet(f"{table.uri}/{file.path}", layout.file_schema.names) for file in small)
            new += write_files(layout, partition, rows, share=author.run_id)
            old += small
    if old:
        table.commit(author, layout, new, old, {"upkeep": "compaction"})
    return len(old)


def remove_unclaimed_raw_forms(lake: Lake, ledger: Ledger) -> list[int]:
    """A run died before the ledger named them, or an erasure wrote others."""
    claimed, folder = {each.raw for each in ledger.deliveries.values()}, f"{lake.bronze.uri}/{RAW}"
    found = {name: about.size for name, about in storage.list_files(folder).items() if f"{RAW}/{name}" not in claimed}
    for name in found:
        storage.remove_file(f"{folder}/{name}")
    return list(found.values())


def _vacuum(table: Table, window_start: datetime) -> list[int]:
    """Remove files that left the table before the window, and those that a dead run never committed."""
    lives, sizes = table.file_history(), []
    for path, about in storage.list_files(table.uri).items():
        is_ours = not path.startswith("_delta_log/") and (digest_in_name(path) or path.endswith(".tmp"))
        life = lives.get(path)
        if is_ours and (life is None or (life.removed_at and life.removed_at < window_start)):
            storage.remove_file(f"{table.uri}/{path}")
            sizes.append(about.size)
    return sizes
