"""A row of bronze is known by its line, and lines ascend in each file. Another tool's OPTIMIZE keeps neither."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import DataFile, Layout, copy_file, read_parquet, write_files
from sluice.lakehouse.tables.lake import LINE
from sluice.lakehouse.tables.table import files_or_none


@dataclass(frozen=True)
class _Rewritten:
    delivery: Delivery
    files: Sequence[DataFile]
    originals: Sequence[DataFile]
    layout: Layout


def put_back_in_order(run: Run) -> None:
    """In a commit that changes no row."""
    bronze, layout = run.lake.bronze, run.lake.bronze.layout()
    rewritten = {file.partition for file in bronze.files() if file.is_foreign}
    if not (layout and rewritten):
        return
    own = next((commit.version for commit in bronze.history() if commit.run_id), bronze.version)
    now, before = bronze.files_by_partition(), bronze.files_by_partition(own) if files_or_none(bronze, own) else {}
    tasks = [
        _Rewritten(run.ledger.deliveries[name or ""], now[name], before.get(name, ()), layout) for name in rewritten
    ]
    files = [file for found in run.engine.each(_in_order, tasks) for file in found]
    bronze.commit(run.author, layout, files, [file for task in tasks for file in task.files], {"upkeep": "line order"})


def _in_order(task: _Rewritten) -> list[DataFile]:
    folder, delivery, schema = task.layout.uri, task.delivery, task.layout.file_schema
    if task.originals and all(
        not file.is_foreign and storage.exists(f"{folder}/{file.path}") for file in task.originals
    ):
        return list(task.originals)
    rows = pa.concat_tables(read_parquet(f"{folder}/{file.path}", schema.names).cast(schema) for file in task.files)
    if not rows[LINE].null_count:
        return write_files(task.layout, delivery.delivery, [rows.sort_by(LINE)])
    # It had entered byte for byte, and its lines were the places of its rows.
    if not delivery.raw:
        raise SluiceError(
            f"Another tool reordered the rows of {delivery.label} in bronze, and removed their file. "
            "Put bronze back from a backup."
        )
    return [copy_file(f"{folder}/{delivery.raw}", delivery.digest, task.layout, delivery.delivery)]
