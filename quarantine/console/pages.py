"""The console's addresses."""

from datetime import UTC, datetime

from flask import Blueprint, abort, g, redirect, render_template, request, session, url_for
from werkzeug.wrappers import Response

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.runs import RunLog
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql
from sluice.lakehouse.tables.lake import Lake
from sluice.pipelines.audit.prove import prove
from sluice.pipelines.observe.status import feed_status
from sluice.quarantine import queries
from sluice.quarantine.console import chart, jobs, queue
from sluice.quarantine.console.flow import flow_of
from sluice.quarantine.console.forms import Filter, Order, Paging, parsed

pages = Blueprint("pages", __name__)
_RECENT_RUNS = 8


def _lake() -> Lake:
    lake: Lake = g.feed.open()
    g.contract = lake.contract
    return lake


@pages.get("/")
def health() -> str:
    lake, span = _lake(), chart.SPANS.get(request.args.get("span", "hours"))
    if span is None:
        raise SluiceError(f"The chart's span is one of {', '.join(chart.SPANS)}.")
    status, reader = feed_status(lake, _RECENT_RUNS), Reader(lake)
    return render_template(
        "health.html",
        status=status,
        flow=flow_of(status),
        open_rows=queries.count(reader, queries.Selection()),
        reasons=queries.by_reason(reader, queries.Selection()),
        chart=chart.growth(reader, span, datetime.now(UTC)),
        spans=chart.SPANS,
    )


@pages.get("/runs")
def runs() -> str:
    every = RunLog(_lake()).runs[::-1]
    paging = parsed(Paging, request.args.to_dict()).over(len(every))
    return render_template("runs.html", runs=every[paging.offset : paging.offset + paging.size], paging=paging)


@pages.get("/runs/<run_id>")
def run(run_id: str) -> str:
    lake = _lake()
    record = RunLog(lake).find(run_id)
    has_gold = any(name.startswith("gold/") for name in record.table_versions)
    return render_template("run.html", run=record, proof=prove(lake, record.run_id) if has_gold else None)


@pages.get("/gold/<name>")
def gold(name: str) -> str:
    lake = _lake()
    if name not in lake.gold:
        abort(404, "The feed has no such gold table.")
    table, partition = lake.gold[name], lake.contract.gold[name].partition
    paging = parsed(Paging, request.args.to_dict()).over(sum(file.rows or 0 for file in table.files()))
    rows = []
    if layout := table.layout():
        first = [partition.column] if partition else []
        order = ", ".join([*(f"{name_sql(column)} desc" for column in first), *map(name_sql, layout.schema.names)])
        rows = Reader(lake).rows(f"from {name_sql(name)} order by {order} limit {paging.size} offset {paging.offset}")
    return render_template("gold.html", name=name, version=table.version, rows=rows, paging=paging)


@pages.get("/quarantine")
def quarantine() -> tuple[str, int]:
    lake, asked = _lake(), request.args.to_dict()
    shown, revealed = parsed(Filter, asked), bool(session.get("revealed"))
    page, problem = None, None
    try:
        page = queue.page(Reader.for_user(lake, "console", revealed), shown, parsed(Paging, asked))
    except SluiceError as error:
        # The filter stays on the page, to be mended.
        problem = str(error)
    text = render_template("quarantine.html", filter=shown, page=page, problem=problem, revealed=revealed)
    return text, 400 if problem else 200


@pages.post("/quarantine/reveal")
def reveal() -> Response:
    """Each page that is then read with values in the clear is recorded."""
    shown, number = parsed(Filter, request.args.to_dict()), parsed(Paging, request.args.to_dict()).page
    session["revealed"] = request.form.get("reveal") == "yes"
    return redirect(url_for(".quarantine", page=number, **shown.query), 303)


@pages.post("/quarantine/preview")
def preview() -> str:
    order, contract = parsed(Order, request.get_data()), _lake().contract
    found, told = jobs.preview(g.feed, contract, order)
    return render_template("preview.html", preview=found, told=told)


@pages.post("/quarantine/<any(redrive, dismiss):action>")
def act(action: str) -> tuple[str, int]:
    order, contract = parsed(Order, request.get_data()), _lake().contract
    summary, told = (jobs.redrive if action == "redrive" else jobs.dismiss)(g.feed, contract, order)
    return render_template("outcome.html", action=action, summary=summary, told=told), 409 if summary.exit_code else 200
