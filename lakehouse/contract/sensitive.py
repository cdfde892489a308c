"""Which columns and measures may show a sensitive value."""

import re

from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.reader.dialect import columns_showing
from sluice.lakehouse.sql.text import mentioned
from sluice.lakehouse.tables.lake import stored_name


def sensitive_names(contract: Contract, gold: str | None = None) -> set[str]:
    """In lower case. With a `gold` table, its own columns are among them."""
    names = {spelling.casefold() for name in contract.sensitive for spelling in (name, stored_name(name))}
    sql = contract.gold[gold].sql if gold else None
    return names | columns_showing(sql, names) if sql and mentioned(sql, contract.sensitive) else names


def may_show_a_value(contract: Contract, measure: str | None, gold: str | None = None) -> bool:
    """A count tells nothing of a value. Any other aggregate of a sensitive column may be one."""
    is_no_count = measure is not None and not re.match(r"\s*count", measure, re.IGNORECASE)
    return is_no_count and bool(mentioned(measure or "", sensitive_names(contract, gold)))
