"""Taking erased values out of a Delta log. The entries stay, and only those that hold a value are written again.

Sluice logs no sensitive value, but a column may have been marked later, and other tools log their predicates.
"""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sluice.lakehouse import storage
from sluice.lakehouse.erasure.fingerprints import ERASED, Fingerprints
from sluice.lakehouse.tables.data_files import read_parquet
from sluice.lakehouse.tables.table import Table
from sluice.pipelines.erase.texts import leaves

Action = dict[str, Any]


@dataclass(frozen=True)
class LogScrubber:
    is_deleted: Callable[[str], bool]  # of a data file's path
    is_sensitive: Callable[[str], bool]  # of a column
    values: Fingerprints

    def scrub(self, table: Table) -> None:
        for name in storage.list_files(f"{table.uri}/_delta_log"):
            uri = f"{table.uri}/_delta_log/{name}"
            if re.fullmatch(r"[\d.]+(compacted\.)?json", name):
                old = [json.loads(line) for line in storage.open_file(uri).read().splitlines() if line.strip()]
                if (new := list(map(self._action, old))) != old:
                    with storage.create(uri) as file:
                        file.write("\n".join(json.dumps(each, separators=(",", ":")) for each in new).encode())
            elif name.endswith(".parquet"):
                old = (rows := read_parquet(uri)).to_pylist()
                if (new := list(map(self._action, old))) != old:
                    with storage.create(uri) as file:
                        pq.write_table(pa.Table.from_pylist(new, rows.schema), file)
                    _forget_the_size_of_checkpoints(table)
            elif name.endswith(".crc") and self.values.within(pa.array([storage.open_file(uri).read()]))[0]:
                storage.remove_file(uri)
        table.refresh()

    def _action(self, action: Action) -> Action:
        if (about := action.get("commitInfo")) and "sluice" not in about and "operationParameters" in about:
            return {
                "commitInfo": about
                | {"operationParameters": leaves(about["operationParameters"], self.values.scrubbed)}
            }
        files = {kind: action[kind] for kind in ("add", "remove") if action.get(kind)}
        return action | {kind: self._file(file) for kind, file in files.items() if self.is_deleted(file["path"])}

    def _file(self, file: Action) -> Action:
        stats = json.loads(file.get("stats") or "{}")
        if self._any_sensitive(stats.get("minValues", {}) | stats.get("maxValues", {})):
            file = file | {"stats": json.dumps({"numRecords": stats.get("numRecords")})}
        file = file | dict.fromkeys(file.keys() & {"stats_parsed"})
        folder, _, name = file["path"].rpartition("/")
        if "=" in folder and self.is_sensitive(folder.partition("=")[0]):
            path = f"{ERASED}-{self.values.digest(folder.encode())[:16]}/{name}"
            emptied = {"partitionValues": dict.fromkeys(dict(file.get("partitionValues") or {})), "path": path}
            file = file | dict.fromkeys(file.keys() & {"partitionValues_parsed"}) | emptied
        return file

    def _any_sensitive(self, names: Collection[str]) -> bool:
        return any(map(self.is_sensitive, names))


def _forget_the_size_of_checkpoints(table: Table) -> None:
    """Readers find the newest one by listing."""
    if storage.exists(hint := f"{table.uri}/_delta_log/_last_checkpoint"):
        storage.remove_file(hint)
