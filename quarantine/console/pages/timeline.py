"""The life of one row, or of one key."""

from flask import abort, render_template, request

from sluice.lakehouse.ledger.deliveries import Ledger
from sluice.lakehouse.ledger.names import short_names
from sluice.pipelines.audit.timeline import arrivals, states
from sluice.quarantine.console.visit import open_reader, pages
from sluice.quarantine.table import parse_id


@pages.get("/quarantine/<row>")
def row(row: str) -> str:
    reader = open_reader()
    if not (found := parse_id(row) and arrivals(reader, [row])):
        abort(404, "The feed has no such row.")
    contract, newest = reader.lake.contract, found[-1].cells
    is_known = (
        contract.key
        and not reader.hidden("bronze") & set(contract.key)
        and contract.derive.keys().isdisjoint(contract.key)
    )
    key = [newest.get(name) for name in contract.key] if is_known else [None]
    names = short_names(Ledger(reader.lake))
    return render_template("row.html", row=row, arrivals=found, names=names, key=key if all(key) else None)


@pages.get("/keys")
def keys() -> str:
    reader, key = open_reader(), [each.strip() for each in request.args.getlist("key")]
    lake = reader.lake
    if not lake.contract.key:
        abort(404, "The feed has no key.")
    is_asked = len(key) == len(lake.contract.key) and all(key) and lake.silver.layout()
    is_masked = bool(reader.hidden("silver") & set(lake.contract.key))
    found = (arrivals(reader, key), states(reader, key)) if is_asked and not is_masked else None
    return render_template("key.html", key=key, found=found, is_masked=is_masked, names=short_names(Ledger(lake)))
