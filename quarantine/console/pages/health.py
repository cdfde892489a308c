"""A feed at a glance, and its runs."""

from datetime import UTC, datetime

from flask import render_template, request

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Ledger
from sluice.lakehouse.ledger.names import short_names, short_paths
from sluice.lakehouse.ledger.runs import RunLog
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.pipelines.audit.prove import prove
from sluice.pipelines.observe.status import feed_status
from sluice.quarantine import queries
from sluice.quarantine.console import growth
from sluice.quarantine.console.flow import flow_of
from sluice.quarantine.console.forms import Paging, parsed
from sluice.quarantine.console.visit import lake_as_it_is, open_lake, pages
from sluice.quarantine.selection import Selection

_RECENT_RUNS = 8


@pages.get("/")
def health() -> str:
    lake, span = lake_as_it_is(), growth.SPANS.get(request.args.get("span", "hours"))
    if span is None:
        raise SluiceError(f"The chart's span is one of {', '.join(growth.SPANS)}.")
    if not (status := feed_status(lake, _RECENT_RUNS)).runs:
        return render_template("unstarted.html", status=status)
    reader = Reader(lake)
    return render_template(
        "health.html",
        status=status,
        names=short_names(Ledger(lake)) if status.set_aside else {},
        flow=flow_of(status),
        open_rows=queries.count(reader, Selection()),
        reasons=queries.by_reason(reader, Selection()),
        chart=growth.growth(reader, span, datetime.now(UTC)),
        span=span,
        spans=growth.SPANS,
    )


@pages.get("/runs")
def runs() -> str:
    every = RunLog(open_lake()).seen_from_outside()[::-1]
    paging = parsed(Paging, request.args.to_dict()).over(len(every))
    return render_template("runs.html", runs=every[paging.offset : paging.offset + paging.size], paging=paging)


@pages.get("/runs/<run_id>")
def run(run_id: str) -> str:
    lake = open_lake()
    record, ledger = RunLog(lake).find(run_id), Ledger(lake)
    has_gold = any(name.startswith("gold/") for name in record.table_versions)
    return render_template(
        "run.html",
        run=record,
        proof=prove(lake, record.run_id) if has_gold else None,
        names=short_names(ledger),
        paths=short_paths(each.where for each in ledger.deliveries.values()),
    )
