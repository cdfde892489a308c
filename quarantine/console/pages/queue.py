"""The rows in quarantine, and what a steward orders for them."""

from flask import g, redirect, render_template, request, session, url_for
from werkzeug.wrappers import Response

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.quarantine import queries
from sluice.quarantine.console import jobs, queue
from sluice.quarantine.console.forms import Filter, Order, Paging, parsed
from sluice.quarantine.console.visit import open_lake, open_reader, pages
from sluice.quarantine.reasons import possible_reasons

_RETURNED_IN_VIEW = 20


@pages.get("/quarantine")
def quarantine() -> tuple[str, int]:
    reader, asked = open_reader(), request.args.to_dict()
    shown, page, problem = parsed(Filter, asked), None, None
    try:
        page = queue.page(reader, shown.selection, parsed(Paging, asked))
    except SluiceError as error:
        # The filter stays on the page, to be mended.
        problem = str(error)
    choices = {"reasons": possible_reasons(reader.lake.contract), "files": queue.files(reader, shown)}
    return render_template(
        "quarantine.html", filter=shown, page=page, problem=problem, **choices
    ), 400 if problem else 200


@pages.post("/quarantine/reveal")
def reveal() -> Response:
    feed, back = open_lake().contract.feed, request.form.get("back", "")
    others = [name for name in session.get("revealed", ()) if name != feed]
    session["revealed"] = [*others, feed] if request.form.get("reveal") == "yes" else others
    is_ours = back[:1] == "/" and back[1:2].isalpha() and back.isprintable()
    return redirect(back if is_ours else url_for(".quarantine"), 303)


@pages.post("/quarantine/preview")
def preview() -> str:
    order, contract = parsed(Order, request.get_data()), open_lake().contract
    found, told = jobs.preview(g.served, contract, order)
    return render_template("preview.html", preview=found, told=told)


@pages.post("/quarantine/<any(redrive, dismiss):action>")
def act(action: str) -> tuple[str, int]:
    order, contract = parsed(Order, request.get_data()), open_lake().contract
    summary, told = (jobs.redrive if action == "redrive" else jobs.dismiss)(g.served, contract, order)
    returned = []
    if action == "redrive" and summary.counts.quarantined:
        returned = queue.rows(Reader(open_lake()), queries.returned_in(summary.run_id), _RETURNED_IN_VIEW)
    text = render_template("outcome.html", action=action, summary=summary, told=told, returned=returned)
    return text, 409 if summary.exit_code else 200
