"""The frames that models read: tables as they are published, or as the same run has just built them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sluice.gold.model import GoldModel, Model, has_moved_on
from sluice.gold.silver_rows import Silver
from sluice.lakehouse.contract.model import CURRENT, HISTORY, SILVER
from sluice.lakehouse.engines.queries import collect, expression, running
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql.text import quoted
from sluice.lakehouse.wording import counted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sluice.gold.build import Build
    from sluice.gold.states.build import StateBuild


class Inputs:
    def __init__(self, silver: Silver) -> None:
        self.silver, self.run = silver, silver.run
        self.states: dict[str, StateBuild] = {}
        self.gold: dict[str, Build] = {}
        self._frames: dict[str, DataFrame] = {}

    def of(self, gold: GoldModel) -> dict[str, DataFrame]:
        upstream = {model.name: model for model in gold.upstream}
        for name in (name for name in gold.tables if name not in self._frames):
            self._frames[name] = self._rows(upstream[name]) if name in upstream else self._given(name)
        return {name: self._frames[name] for name in gold.tables}

    def moved(self, gold: GoldModel) -> DataFrame | None:
        """The rows that have left or entered current or history since gold was built, if they are known."""
        built = self.states.get(gold.driver or "")
        if not built or built.moved is None or has_moved_on(built.model.table, gold.versions_named[built.model.name]):
            return None
        return built.read(self.run, built.moved)

    def _rows(self, model: Model) -> DataFrame:
        if built := self.states.get(model.name) or self.gold.get(model.name):
            return built.whole(self.run)
        return self.run.engine.read_any(model.table, model.table.version, self.run.scratch())

    def _given(self, name: str) -> DataFrame:
        if name == SILVER:
            return self.silver.rows
        rows = self.run.lookup_frames([name])[name]
        if name in self.run.links:
            self._require_its_key(name, rows)
        return rows

    def _require_its_key(self, name: str, rows: DataFrame) -> None:
        """As of a file. History repeats its keys by design."""
        link, key = self.run.links[name], self.run.contract.links[name].keys
        known = {CURRENT: link.lake.contract.key, SILVER: link.lake.contract.row_key}.get(link.table.name)
        if not key or link.table.name == HISTORY or (known and set(known) <= set(key)):
            return
        place, has_one = self.run.contract.place("lookups", name), " and ".join(f"{quoted(e)} is not null" for e in key)
        counts = rows.where(has_one).groupBy(*map(quoted, key)).agg(expression(rows, "count(*) as _rows"))
        with running(place):
            [(repeated,)] = collect(counts.where("_rows > 1").selectExpr("count(*)"))
        if repeated:
            raise SluiceError(
                f"{place}: {link.address} repeats {counted(repeated, 'value')} of {', '.join(key)}, so a join would "
                "double rows. Look up a table that has each once. If gold is to read all of its rows, leave out key."
            )
