"""One delivery, and the ways out for one that is set aside."""

from flask import abort, g, render_template, request

from sluice.lakehouse.gates import SAME_NAME
from sluice.lakehouse.ledger.deliveries import Ledger
from sluice.lakehouse.ledger.names import short_names
from sluice.lakehouse.reader.duckdb_reader import name_sql, text_sql
from sluice.lakehouse.tables.lake import DELIVERY, LINE
from sluice.pipelines.run.stewarding import waivers_for
from sluice.quarantine.cells import cell_sql
from sluice.quarantine.console import jobs
from sluice.quarantine.console.forms import Decision, parsed
from sluice.quarantine.console.visit import open_lake, open_reader, pages

_ROWS_IN_VIEW = 20


@pages.get("/files/<name>")
def file(name: str) -> str:
    reader = open_reader()
    ledger, layout, rows = Ledger(reader.lake), reader.lake.bronze.layout(), []
    delivery = ledger.deliveries.get(name) or abort(404, "The feed has no such delivery.")
    if layout and delivery.rows:
        names = (each for each in reader.lake.contract.columns if each in layout.schema.names)
        cells = ", ".join(f"{cell_sql(reader, each)} as {name_sql(each)}" for each in names)
        first = f"from bronze where {DELIVERY} = {text_sql(name)} order by {LINE} limit {_ROWS_IN_VIEW}"
        rows = reader.rows(f"select {LINE}, {cells} from ({first}) order by 1")
    return render_template(
        "file.html",
        file=delivery,
        names=short_names(ledger),
        rows=rows,
        waivers=waivers_for(delivery),
        is_held_for_its_name=SAME_NAME in delivery.stopped_by,
    )


@pages.post("/files/<name>")
def decide(name: str) -> tuple[str, int]:
    decision, contract = parsed(Decision, request.form.to_dict()), open_lake().contract
    summary, told = jobs.decide(g.served, contract, name, decision)
    text = render_template("decided.html", name=name, action=decision.action, summary=summary, told=told, returned=[])
    return text, 409 if summary.exit_code else 200
