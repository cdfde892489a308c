"""Having the engine run every expression of a contract, on a row of nulls."""

import contextlib

import pyarrow as pa

from sluice.gold.aggregate import aggregate, arrow_schema
from sluice.gold.gates import expected_totals, gold_totals
from sluice.gold.model import GoldModel, models_of
from sluice.gold.partitioning import Partitioning
from sluice.lakehouse.contract.model import SILVER, Gate, schema_of
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.derive import derive
from sluice.lakehouse.engines.queries import RowsFailed, collect, planning, totals
from sluice.lakehouse.outcome import Outcome
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.text import bind_period
from sluice.lakehouse.tables.data_files import Layout
from sluice.lakehouse.tables.lake import DELIVERY, RESCUED
from sluice.silver.tag.codes import with_known_codes
from sluice.silver.tag.rules import fails, tag

_ANY_PERIOD = {"day": "2000-01-01", "month": "2000-01", "quarter": "2000Q1", "year": "2000"}


def try_the_sql(run: Run) -> list[Outcome]:
    contract, engine, lake = run.contract, run.engine, run.lake
    period = Period.parse(_ANY_PERIOD[contract.period.every], contract.period.every) if contract.period else None
    schemas = {name: schema_of(lookup.columns) for name, lookup in contract.lookups.items()}
    schemas |= {name: link.schema for name, link in run.links.items()}
    lookups = {name: engine.frame(_nulls(schema)) for name, schema in schemas.items()}
    rows = engine.frame(_nulls(pa.schema([*contract.arrow_schema, (RESCUED, pa.string()), (DELIVERY, pa.string())])))

    def measures(gates: dict[str, Gate], *keys: str) -> dict[str, str]:
        return {contract.place(*keys, name): bind_period(g.measure, period) for name, g in gates.items() if g.measure}

    derived = derive(rows, contract, contract.steps)
    for name, rule in contract.rules.items():
        failed = fails(name, derived, contract, lookups, period)
        with planning(contract.place("rules", name)):
            collect(with_known_codes(derived, [rule], contract, lookups).selectExpr(failed))
    totals(tag(rows, contract, lookups, period), measures(contract.gates, "gates"), Meaning.CHECK, lookups)
    layouts = {SILVER: lake.silver_layout, **{name: lake.state_layout(name) for name in lake.states}}
    inputs = lookups | {name: engine.frame(_nulls(layout.schema)) for name, layout in layouts.items()}
    for gold in (model for model in models_of(run) if isinstance(model, GoldModel)):
        built = aggregate(contract, engine, gold, inputs)
        expected_totals(contract, gold, inputs)
        with contextlib.suppress(RowsFailed):  # Real rows need not raise what a row of nulls does.
            gold_totals(contract, gold, built, inputs)
            totals(built, measures(gold.spec.gates, "gold", gold.name, "gates"), Meaning.CHECK, inputs)
        partitioning = Partitioning.of(contract, gold, schema := arrow_schema(built), inputs)
        if partitioning and partitioning.source and gold.driver:
            partitioning.values_in(inputs[gold.driver])
        if partitioning and partitioning.notice:
            run.tell(partitioning.notice)
        inputs[gold.name] = engine.frame(_nulls(schema))
        # The feeds that are checked next may read it.
        gold.table.commit(run.author, Layout(gold.table.uri, schema), [])
    return []


def _nulls(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_pylist([{}], schema)
