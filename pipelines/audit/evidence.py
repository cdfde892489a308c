"""One self-contained page of evidence."""

from datetime import UTC, datetime
from importlib import resources

import jinja2

from sluice.lakehouse.gates import shown
from sluice.lakehouse.ledger.contracts import ContractText
from sluice.lakehouse.ledger.deliveries import Ledger
from sluice.lakehouse.ledger.erasures import Erasures
from sluice.lakehouse.ledger.names import short_paths
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.ledger.reveals import Reveal
from sluice.lakehouse.ledger.runs import RunLog
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.wording import counted
from sluice.pipelines.audit.history import Version, readable_tables


def evidence_page(lake: Lake, versions: list[Version], table: str | None, limit: int | None) -> str:
    """`table` and `limit` are what the versions were chosen by."""
    environment = jinja2.Environment(autoescape=True, finalize=lambda value: "" if value is None else value)
    environment.filters |= {"shown": shown, "time": lambda at: f"{at:%Y-%m-%d %H:%M:%S}" if at else ""}
    environment.filters |= {"counted": counted}
    template = resources.files(__package__).joinpath("evidence.html").read_text(encoding="utf-8")
    readable = readable_tables(lake)
    return environment.from_string(template).render(
        lake=lake,
        now=datetime.now(UTC),
        versions=versions,
        table=table,
        limit=limit,
        names=short_paths(path for version in versions for path in version.files),
        unread=[table.name for table in lake.data_tables if table not in readable],
        runs=RunLog(lake).seen_from_outside()[::-1],
        deliveries=sorted(Ledger(lake).deliveries.values(), key=lambda delivery: -delivery.event),
        reveals=Records(lake.reveals, Reveal).read(),
        erasures=Erasures(lake).all,
        contracts=Records(lake.contracts, ContractText).read(),
    )
