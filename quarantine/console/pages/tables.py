"""Gold, and a feed's current and history."""

from collections.abc import Iterator

from flask import Response, abort, render_template, request

from sluice.lakehouse.errors import SluiceError
from sluice.quarantine.console.forms import Paging, TableFilter, parsed
from sluice.quarantine.console.table_view import TableView
from sluice.quarantine.console.visit import open_reader, pages
from sluice.quarantine.export import as_csv


def _view(name: str) -> TableView:
    reader = open_reader()
    if name not in reader.lake.gold | reader.lake.states:
        abort(404, "The feed has no such gold table.")
    return TableView(reader, name, parsed(TableFilter, request.args.to_dict()))


@pages.get("/gold/<name>")
def gold(name: str) -> tuple[str, int]:
    view, page, problem = _view(name), None, None
    try:
        page = view.page(parsed(Paging, request.args.to_dict())) if view.columns else None
    except SluiceError as error:
        problem = str(error)
    return render_template("table.html", view=view, page=page, problem=problem), 400 if problem else 200


@pages.get("/gold/<name>/download")
def download(name: str) -> Response:
    view = _view(name)
    view.totals()  # A filter that fails must do so before the first byte is sent.

    def content() -> Iterator[bytes]:
        with view.reader.batches(view.rows_sql()) as batches:
            yield from as_csv(batches)

    response = Response(content(), mimetype="text/csv")
    ending = "-filtered" * bool(view.filter.query.keys() - {"measure"})
    response.headers.set("Content-Disposition", "attachment", filename=f"{name}-v{view.version}{ending}.csv")
    return response
