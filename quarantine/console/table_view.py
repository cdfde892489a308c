"""A built table under a filter: its rows, its totals and its days."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sluice.lakehouse.contract.model import Gold
from sluice.lakehouse.contract.types import is_number
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.reader.dialect import parsed
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql, text_sql
from sluice.quarantine.cells import equals_sql
from sluice.quarantine.console.chart import Bar, Chart
from sluice.quarantine.console.forms import Paging, TableFilter

_ROWS = "rows of the table"
_MOST_BARS = 400


@dataclass(frozen=True)
class Page:
    paging: Paging
    rows: list[dict[str, Any]]
    totals: dict[str, Any]
    chart: Chart | None


class TableView:
    def __init__(self, reader: Reader, name: str, shown: TableFilter) -> None:
        self.reader, self.name, self.filter = reader, name, shown
        layout, spec = reader.tables[name].layout(), reader.lake.contract.gold.get(name)
        self.version, hidden = reader.version_of(name), reader.hidden(name)
        self.columns: dict[str, pa.DataType] = {field.name: field.type for field in (layout.schema if layout else ())}
        open_columns = {column: kind for column, kind in self.columns.items() if column not in hidden}
        summed = _summed(spec) if spec else set()
        self.measures = [each for each, kind in open_columns.items() if is_number(kind) and each.casefold() in summed]
        days = [each for each, kind in open_columns.items() if pa.types.is_date(kind) or pa.types.is_timestamp(kind)]
        first = spec.partition.column if spec and spec.partition else None
        self.day = first if first in days else next(iter(days), None)
        self._first = first if first in open_columns else self.day

    @cached_property
    def _rows(self) -> str:
        shown, conditions = self.filter, []
        if not self.columns:
            raise SluiceError(f"{self.name} has not been built yet.")
        for bound, sign in ((shown.first, ">="), (shown.last, "<=")):
            conditions += [f"{name_sql(self.day)}::date {sign} '{bound}'"] if bound and self.day else []
        if bool(shown.value) != (shown.column in self.columns):
            raise SluiceError("Choose a column, and give the value that it must have.")
        if shown.value:
            conditions.append(equals_sql(name_sql(shown.column), self.columns[shown.column], text_sql(shown.value)))
        checked = (self.reader.expression(each, self.name) for each in (*conditions, shown.where) if each)
        return f"from {name_sql(self.name)} where {' and '.join(checked) or 'true'}"

    def totals(self) -> dict[str, Any]:
        sums = "".join(f", sum({name_sql(each)}) as {name_sql(each)}" for each in self.measures)
        return self.reader.rows(f"select count(*) as {name_sql(_ROWS)}{sums} {self._rows}")[0]

    def rows_sql(self) -> str:
        cells = (
            f"to_json({name_sql(each)})::varchar as {name_sql(each)}" if pa.types.is_nested(kind) else name_sql(each)
            for each, kind in self.columns.items()
        )
        order = [*([f"{name_sql(self._first)} desc"] if self._first else []), *map(name_sql, self.columns)]
        return f"select {', '.join(cells)} {self._rows} order by {', '.join(order)}"

    def page(self, paging: Paging) -> Page:
        totals = self.totals()
        paging = paging.over(totals.pop(_ROWS))
        rows = self.reader.rows(f"{self.rows_sql()} limit {paging.size} offset {paging.offset}")
        return Page(paging, rows, totals, self._chart() if self.day and rows else None)

    def _chart(self) -> Chart | None:
        assert self.day
        measure = self.filter.measure if self.filter.measure in self.measures else next(reversed(self.measures), None)
        day, value = name_sql(self.day), f"sum({name_sql(measure)})" if measure else "count(*)"
        found = self.reader.rows(
            f"select {day}::date as day, {value} as value {self._rows} and year({day}) between 1 and 9999 "
            f"group by 1 having isfinite({value}) order by 1"
        )
        if not found:
            return None
        first, last, name = found[0]["day"], found[-1]["day"], measure or "rows"
        unit, form = next(each for days, *each in _UNITS if (last - first).days < days)
        starts = {
            "day": (first + timedelta(days) for days in range((last - first).days + 1)),
            "month": (date(n // 12, n % 12 + 1, 1) for n in range(_month(first), _month(last) + 1)),
            "year": (date(year, 1, 1) for year in range(first.year, last.year + 1)),
        }
        values = {start.strftime(form): 0 for start in starts[unit]}
        for row in found:
            values[row["day"].strftime(form)] += row["value"]
        return Chart(f"{name} by {unit}", [name], [Bar(label, {name: value}) for label, value in values.items()])


_UNITS = ((_MOST_BARS, "day", "%Y-%m-%d"), (_MOST_BARS * 30, "month", "%Y-%m"), (date.max.toordinal(), "year", "%Y"))


def _month(day: date) -> int:
    return day.year * 12 + day.month - 1


def _summed(spec: Gold) -> set[str]:
    """The columns that add up. A total of ids, averages or distinct counts would be a wrong number."""
    reconciled = (re.fullmatch(r"sum\((\w+)\)", each.gold.strip(), re.IGNORECASE) for each in spec.reconcile.values())
    query = parsed(spec.sql) if spec.sql else None
    if not isinstance(query, exp.Select) or query.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        query = exp.Select()
    names = [*(each[1] for each in reconciled if each), *(e.alias_or_name for e in query.selects if _adds_up(e))]
    return {name.casefold() for name in names}


def _adds_up(node: exp.Expr) -> bool:
    while isinstance(node, exp.Alias | exp.Cast | exp.Coalesce | exp.Paren | exp.Round):
        node = node.this
    if isinstance(node, exp.Add | exp.Sub):
        return _adds_up(node.this) and _adds_up(node.expression)
    return isinstance(node, exp.Sum | exp.Count | exp.CountIf) and not isinstance(node.this, exp.Distinct)
