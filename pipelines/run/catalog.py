"""Names in Spark's catalog for a feed's tables."""

import re

from sluice.lakehouse.engines.queries import planning
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import literal, quoted


def register(run: Run, schema: str) -> None:
    """As external tables, so that dropping a name deletes no file."""
    lake, session, prefix = run.lake, run.engine.session, ".".join(map(quoted, schema.split(".")))
    with planning(f"--catalog {schema}"):
        session.sql(f"create schema if not exists {prefix}")
        known = {row["tableName"] for row in session.sql(f"show tables in {prefix}").collect()}
        for table in (table for table in (*lake.data_tables, lake.runs, lake.deliveries) if table.snapshot()):
            own = "delivery_events" if table is lake.deliveries else table.name.rpartition("/")[2]
            name, address = re.sub(r"\W", "_", f"{lake.contract.feed}_{own}").lower(), run.engine.address(table.uri)
            if name not in known:
                session.sql(f"create table {prefix}.{quoted(name)} using delta location {literal(address)}")
                continue
            about = session.sql(f"describe detail {prefix}.{quoted(name)}").select("id").collect()
            if about[0][0] != table.id:
                raise SluiceError(
                    f"{schema}.{name} names another table than {table.uri}. Drop it, or choose another --catalog."
                )
