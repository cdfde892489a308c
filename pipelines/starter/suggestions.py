"""The key, rules and gates that the samples suggest. Whatever could turn good rows away is a comment, or only warns."""

import functools
import os
import re
from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.contract.model import name_key
from sluice.lakehouse.wording import counted
from sluice.pipelines.starter import meanings
from sluice.pipelines.starter.draft import Entry
from sluice.pipelines.starter.names import unused, words
from sluice.pipelines.starter.profile import Profile
from sluice.pipelines.starter.trials import glance

_ENOUGH_ROWS = 1_000  # for an id that never repeats to be no accident
_MAX_CATEGORIES = 12
_DATES_IN_NAMES = (r"(20\d\d-[01]\d-[0-3]\d)", r"(?<!\d)(20\d\d[01]\d[0-3]\d)(?!\d)")


def likely_key(feed: str, columns: Sequence[Profile], has_an_order: bool) -> Entry | None:
    rows = len(columns[0].values)
    candidates = [
        column
        for column in columns
        if meanings.is_identifier(column.name) and column.type in ("string", "bigint") and not column.is_optional
        if column.filled > 1 and 4 * column.distinct >= 3 * rows
    ]

    def names_the_row(column: Profile) -> bool:
        subject = "".join(words(column.name)[:-1])
        return subject in feed.lower().replace("_", "") or (has_an_order and column is columns[0])

    best = max(candidates, key=lambda column: (names_the_row(column), column.distinct), default=None)
    if best is None:
        return None
    if _repeats_with_other_values(best, columns):
        return Entry("key", [best.name], "nearly unique; as a key, its repeats would go to quarantine", True)
    if not names_the_row(best) and rows < _ENOUGH_ROWS:
        return Entry("key", [best.name], f"unique, but in only {counted(rows, 'row')}", True)
    return Entry("key", [best.name], "no two different rows of the samples share it; a repeat goes to quarantine")


def _repeats_with_other_values(key: Profile, columns: Sequence[Profile]) -> bool:
    if key.distinct == key.filled:
        return False
    rows = pa.table({column.name: column.values for column in columns}).filter(key.values.is_valid())
    return bool(rows.group_by(rows.column_names).aggregate([]).num_rows > key.distinct)


def rules(columns: Sequence[Profile], key: Entry | None, needed: Sequence[str | None]) -> Iterator[Entry]:
    """`needed` are the columns that gold reads."""
    for column in columns:
        name, blanks = column.name, len(column.values) - column.filled - column.misfits
        is_key = bool(key and not key.is_suggestion and name in key.value)
        if is_key or name in needed:
            yield Entry(f"missing_{name}", {"column": name, "not_null": True}, _failing(blanks), not is_key)
        if column.is_sensitive or not column.filled:
            continue
        if column.type.startswith(("bigint", "decimal", "double")) and (name in needed or meanings.is_count(name)):
            negative = pc.less(column.values.cast(pa.float64(), safe=False), 0).true_count
            yield Entry(f"negative_{name}", {"column": name, "min": 0, "allow_null": True}, _failing(negative), True)
        if column.type == "string" and (known := _categories(column)):
            others = column.filled - pc.is_in(column.values, pa.array(known)).true_count
            rule = {"column": name, "one_of": known, "allow_null": True}
            yield Entry(f"unknown_{name}", rule, _failing(others), True)


def _categories(column: Profile) -> list[str]:
    if column.distinct > _MAX_CATEGORIES or column.filled < 10 * column.distinct:
        return []
    known = sorted(glance(column.values.unique()).to_pylist())
    return known if len(known) > 1 and max(map(len, known)) <= 40 else []


def _failing(rows: int) -> str:
    return f"{counted(rows, 'sample row')} would fail it" if rows else "every sample row passes"


def gates(columns: Sequence[Profile]) -> list[Entry]:
    misfits = functools.reduce(pc.or_, (column.choice.trial.misfits for column in columns))
    share = misfits.true_count / max(len(misfits), 1)
    quarantined = {"measure": "count_if(not is_valid) / greatest(count(*), 1)", "max": "5%", "level": "warn"}
    return [
        Entry("input.volume", {"measure": "count(*)", "near_median": {"within": "40%", "runs": 7}, "level": "warn"}),
        Entry("input.share_quarantined", quarantined, f"{share:.1%} of the sample rows have a value that does not fit"),
    ]


def date_in_names(paths: Sequence[str], taken: Collection[str], is_needed: bool) -> Entry | None:
    """Rows that carry no date have that of their file."""
    for pattern in _DATES_IN_NAMES:
        if all(len(re.findall(pattern, os.path.basename(path))) == 1 for path in paths):
            name = unused("file_date", set(map(name_key, taken)))
            return Entry(name, {"type": "date", "from_path": pattern}, "the date in each file's name", not is_needed)
    return None
