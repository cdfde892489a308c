"""What a run did to gold, shown by time travel."""

from dataclasses import dataclass
from datetime import datetime

from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import CURRENT, HISTORY
from sluice.lakehouse.engines.base import in_threads
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.erasures import Erasures
from sluice.lakehouse.ledger.runs import RunLog, RunRecord, Status
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.tables.data_files import digest_in_name, file_digest
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import ABSENT, FileLife, Table
from sluice.lakehouse.wording import first_of


@dataclass(frozen=True)
class TableProof:
    table: str
    version_before: int | None
    version_after: int | None
    files_before: int
    files_after: int
    files_changed: int
    rows_before: int | None
    rows_after: int | None
    rows_added: int | None
    rows_removed: int | None
    problems: list[str]
    is_erased: bool  # An erasure or a VACUUM took files of a version, so the log alone speaks for it.

    @property
    def is_unchanged(self) -> bool:
        same = self.version_before == self.version_after
        return same and not (self.files_changed or self.rows_added or self.rows_removed or self.problems)

    @property
    def figures(self) -> dict[str, str]:
        def span(before: int | None, after: int | None) -> str:
            return " -> ".join("none" if value is None else f"{value:,}" for value in (before, after))

        differing = "erased" if self.is_erased else f"+{self.rows_added or 0:,} -{self.rows_removed or 0:,}"
        return {
            "table": self.table,
            "version": span(self.version_before, self.version_after),
            "files": f"{span(self.files_before, self.files_after)}, {self.files_changed:,} differ",
            "rows": f"{span(self.rows_before, self.rows_after)}, {differing}",
        }


@dataclass(frozen=True)
class Proof:
    run_id: str
    status: Status
    tables: list[TableProof]

    @property
    def is_unchanged(self) -> bool:
        return all(table.is_unchanged for table in self.tables)

    @property
    def holds(self) -> bool:
        """The evidence is intact, and a run that a gate stopped changed nothing."""
        return not any(table.problems for table in self.tables) and (
            self.is_unchanged or self.status is not Status.ABORTED
        )

    @property
    def verdict(self) -> str:
        if any(table.problems for table in self.tables):
            return f"Nothing can be proved of run {self.run_id}: " + " ".join(
                p for t in self.tables for p in first_of(t.problems, 3)
            )
        if self.is_unchanged and any(table.is_erased for table in self.tables):
            return (
                f"Run {self.run_id} ({self.status}) left gold unchanged: the same version and files. Some of those "
                "were erased or vacuumed since, so their digests in the log stand for their content."
            )
        if self.is_unchanged:
            return f"Run {self.run_id} ({self.status}) left gold unchanged: the same version, files and content."
        changed = ", ".join(table.table for table in self.tables if not table.is_unchanged)
        return f"Run {self.run_id} ({self.status}) changed {changed}."


def prove(lake: Lake, run_id: str) -> Proof:
    lake.require_a_run()
    run = RunLog(lake).find(run_id)
    names = [name for name in run.table_versions if name.startswith("gold/") or name in (CURRENT, HISTORY)]
    if not names:
        raise SluiceError(f"The contract of run {run.run_id} had no gold table, so there is nothing to prove.")
    # The run's own tables, which today's contract may no longer name.
    tables = [Table(name, f"{lake.uri}/{name}", lake.contract.history_days) for name in names]
    return Proof(run.run_id, run.status, [_prove(lake, table, run) for table in tables])


def _prove(lake: Lake, table: Table, run: RunRecord) -> TableProof:
    said = {side: ABSENT if version is None else version for side, version in run.table_versions[table.name].items()}
    before = said["before"]
    # The ledger is not taken at its word: the table's own log says which commits the run made.
    after = max(
        (commit.version for commit in table.commits_since(before) if commit.run_id == run.run_id), default=before
    )
    problems = []
    if run.status is not Status.RUNNING and after != said["after"]:
        problems.append(
            f"The ledger says that {table.name} ended at version {said['after']}, and its log says {after}."
        )
    old, new = set(table.files(before)), set(table.files(after))
    erasures, lives, vacuumed = Erasures(lake), table.file_history(), table.vacuumed_at
    was_erased = any(erasures.of_version(table, version) for version in (before, after))
    paths = {file.path: lives.get(file.path, FileLife(None, None)) for file in old | new}
    gone = {path for path in paths if was_erased and erasures.deleted(table, path)}
    gone |= {path for path, life in paths.items() if was_vacuumed(table, path, life, vacuumed)}
    is_erased = was_erased or bool(gone)
    problems += filter(None, in_threads(lambda path: file_problem(table, path, paths[path]), list(paths.keys() - gone)))
    logged = [*(sum(file.rows for file in files) for files in (old, new)), None, None]
    rows = [None] * 4 if problems else logged if is_erased else _compare(lake, table, before, after)
    versions = [None if version == ABSENT else version for version in (before, after)]
    return TableProof(
        table.name, versions[0], versions[1], len(old), len(new), len(old ^ new), *rows, problems, is_erased
    )  # type: ignore[call-arg]


def was_vacuumed(table: Table, path: str, life: FileLife, last_vacuum: datetime | None) -> bool:
    could_be = last_vacuum and life.removed_at and life.removed_at <= last_vacuum
    return bool(could_be) and not storage.exists(f"{table.uri}/{path}")


def file_problem(table: Table, path: str, life: FileLife) -> str | None:
    try:
        digest, expected = file_digest(f"{table.uri}/{path}"), digest_in_name(path)
    except FileNotFoundError:
        return f"The file {path} of {table.name} is missing."
    if expected is None:
        return f"The file {path} of {table.name} was not written by Sluice." if life.changed_rows else None
    return None if digest.startswith(expected) else f"The file {path} of {table.name} was altered."


def _compare(lake: Lake, table: Table, before: int, after: int) -> list[int]:
    """Rows before, after, added and removed."""
    reader = Reader(lake, masked=False)
    reader.add_version("_before", table, before)
    reader.add_version("_after", table, after)

    def count(rows: str) -> int:
        return int(reader.rows(f"select count(*) as n from {rows}")[0]["n"])

    layouts = [table.layout(version) for version in (before, after)]
    old, new = (count(name) if layout else 0 for name, layout in zip(("_before", "_after"), layouts, strict=True))
    if not (layouts[0] and layouts[1] and layouts[0].schema.equals(layouts[1].schema)):
        return [old, new, new, old]
    return [old, new, count("(from _after except all from _before)"), count("(from _before except all from _after)")]
