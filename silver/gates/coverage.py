"""How a period's files cover it: one from another period, or a stretch given twice, stops the run."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.contract.model import Level
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.gates import OVERLAP, OWN_PERIOD, GateResult, GateScope
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.pieces import Piece, read_piece
from sluice.silver.modes.base import Group
from sluice.silver.tag.rows import TaggedRows

_EPOCH = date(1970, 1, 1)
ByHour = dict[int, Counter[str]]  # rows of each delivery


def check_coverage(tagged: TaggedRows, group: Group) -> list[GateResult]:
    """Only a failure is a result: this is no gate of the contract's."""
    run, spec = tagged.run, tagged.run.contract.period
    files = {member.delivery: member for member in group.members if not member.parent}
    period = run.period_named(group.name) if spec else None
    if not (spec and period and group.is_new and files):
        return []
    pieces = [piece for name in files for piece in tagged.pieces[name]]
    count = functools.partial(_rows_by_hour, run.contract.arrow_schema.field(spec.column))
    by_hour: ByHour = defaultdict(Counter)
    for piece, hours in zip(pieces, run.engine.each(count, pieces), strict=True):
        for hour, rows in hours.items():
            by_hour[hour][piece.delivery] += rows
    for month in _missing_months(period, by_hour):
        run.tell(f"warning: The files given for {period.name} hold no rows for {month}, or only strays.")
    arriving = [each for each in tagged.plan.arriving if each.delivery in files]
    scope, zone = tagged.plan.mode.scope_of(group), run.contract.columns[spec.column].zone
    strays = list(_from_another_period(run, period, zone, arriving, by_hour, scope))
    return strays if spec.overlap or run.contract.row_key else [*strays, *_given_twice(run, files, by_hour, scope)]


def _from_another_period(
    run: Run, period: Period, zone: str, files: list[Delivery], by_hour: ByHour, scope: GateScope
) -> Iterator[GateResult]:
    """A sender may cut its days in UTC, or in the column's zone."""
    start, end = (
        [datetime.combine(day, time(), ZoneInfo(each)).timestamp() // 3600 for each in ("UTC", zone)]
        for day in (period.start, period.end)
    )
    inside: Counter[str] = Counter()
    outside: Counter[str] = Counter()
    for hour, counts in by_hour.items():
        (inside if min(start) <= hour < max(end) else outside).update(counts)
    for file in files:
        if (strays := outside[file.delivery]) > inside[file.delivery]:
            share = round(strays / (strays + inside[file.delivery]), 3)
            advice = f"Most rows of {file.label} lie outside {period.name}. Check --period, and the column's format."
            expected = "at most 0.5 of a file's rows outside its period"
            yield GateResult(
                OWN_PERIOD, Level.CRITICAL, False, share, expected, scope, OWN_PERIOD in run.waivers, advice
            )


def _given_twice(run: Run, files: dict[str, Delivery], by_hour: ByHour, scope: GateScope) -> list[GateResult]:
    shared: Counter[tuple[str, str]] = Counter()
    for counts in by_hour.values():
        for one, other in itertools.combinations(sorted(counts, key=counts.__getitem__, reverse=True)[:50], 2):
            shared[min(one, other), max(one, other)] += counts[other]
    shares = {pair: count / min(files[name].rows or 1 for name in pair) for pair, count in shared.items()}
    pair = max(shares, key=shares.__getitem__, default=None)
    if pair is None or shares[pair] <= 0.5:
        return []
    advice = (
        f"{files[pair[0]].label} and {files[pair[1]].label} cover the same hours, like a month that is given twice.\n"
        "Leave one out. If the files of a period are split in another way, set overlap: true under period."
    )
    expected = "at most 0.5 of a file's rows in another file's hours"
    waived = OVERLAP in run.waivers
    return [GateResult(OVERLAP, Level.CRITICAL, False, round(shares[pair], 3), expected, scope, waived, advice)]


def _rows_by_hour(column: pa.Field, piece: Piece) -> Counter[int]:
    hours: Counter[int] = Counter()
    for rows in read_piece(piece, pa.schema([column])):
        micros = rows[column.name].drop_null().cast(pa.timestamp("us")).cast(pa.int64()).to_numpy()
        counted = pc.value_counts(micros // 3_600_000_000)
        hours.update(dict(zip(*(part.to_numpy().tolist() for part in counted.flatten()), strict=True)))
    return hours


def _missing_months(period: Period, by_hour: ByHour) -> Iterator[str]:
    days = range((period.start - _EPOCH).days, (period.end - _EPOCH).days)
    months: Counter[str] = Counter()
    for day in days:
        rows = sum(sum(by_hour.get(day * 24 + hour, {}).values()) for hour in range(24))
        months[f"{_EPOCH + timedelta(day):%Y-%m}"] += rows
    return (month for month, rows in months.items() if rows * 100 <= months.total() / len(months))
