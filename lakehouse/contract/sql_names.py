"""Finds unknown columns in a contract's SQL, with no engine and before anything is written."""

import logging
from collections.abc import Iterator

from sqlglot import exp

from sluice.lakehouse.contract.dependencies import tables_of
from sluice.lakehouse.contract.model import SILVER, TAG_COLUMNS, Contract
from sluice.lakehouse.contract.sensitive import inputs_of
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.reader.dialect import parsed
from sluice.lakehouse.sql.text import mentioned

# Words that Spark reads as units or functions where the parser may see a column.
_NOT_COLUMNS = {"year", "quarter", "month", "week", "day", "hour", "minute", "second", "current_user", "user"}


def check_sql_names(contract: Contract) -> None:
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    for keys, text, columns in _expressions(contract):
        if not (tree := parsed(text)) or _makes_up_names(tree):
            continue
        if tree.find(exp.Select):
            if mentioned(text, [*contract.links, *(name for name in contract.gold if name not in keys[1:2])]):
                continue  # Only the engine knows their columns.
            columns = [*columns, *(name for lookup in contract.lookups.values() for name in lookup.columns)]
        known = {name.casefold() for name in (*columns, *_names_given(tree))} | _NOT_COLUMNS
        for column in tree.find_all(exp.Column):
            is_field_of_a_struct = column.table.casefold() in known
            if not (column.is_star or is_field_of_a_struct or column.name.casefold() in known):
                raise SluiceError(
                    f"{contract.place(*keys)}: Unknown column {column.name}.{did_you_mean(column.name, columns)}"
                )


def _makes_up_names(tree: exp.Expr) -> bool:
    """Columns such as `col` and `id`, which only the engine knows."""
    from_a_function = any(isinstance(table.this, exp.Func) for table in tree.find_all(exp.Table))
    return from_a_function or bool(tree.find(exp.Explode, exp.Values))


def _names_given(tree: exp.Expr) -> Iterator[str]:
    for node in tree.find_all(exp.Alias, exp.Aliases, exp.TableAlias, exp.Lambda):
        names = [node.args.get("alias"), *(node.args.get("columns") or ()), *node.expressions]
        yield from (name.name for name in names if isinstance(name, exp.Expr))


def _outputs(sql: str | None) -> list[str] | None:
    tree = parsed(sql) if sql else None
    if not isinstance(tree, exp.Query) or tree.is_star:
        return None
    return list(tree.named_selects)


def _expressions(contract: Contract) -> Iterator[tuple[tuple[str, ...], str, list[str]]]:
    inputs = inputs_of(contract)
    own = (name for table in (SILVER, *contract.state_tables) for name, _ in inputs[table].columns)
    columns = [*contract.silver_columns, *(name for name in own if name and name[0] == "_")]
    for name, rule in contract.rules.items():
        if rule.expect:
            yield ("rules", name, "expect"), rule.expect, [*columns, "_rescued"]
    for name, gate in contract.gates.items():
        if gate.measure:
            yield ("gates", name, "measure"), gate.measure, [*columns, "_rescued", *TAG_COLUMNS]
    for name, gold in contract.gold.items():
        outputs = _outputs(gold.sql)
        if gold.sql:
            yield ("gold", name, "sql"), gold.sql, columns
        if gold.partition and gold.partition.source and contract.gold.keys().isdisjoint(tables_of(contract, name)):
            yield ("gold", name, "partition", "from"), gold.partition.source, columns
        if gold.partition and outputs:
            yield ("gold", name, "partition", "column"), f"`{gold.partition.column}`", outputs
        for label, reconciliation in gold.reconcile.items():
            if reconciliation.table in (SILVER, *contract.state_tables):
                yield ("gold", name, "reconcile", label, reconciliation.table), reconciliation.expected, columns
            if outputs:
                yield ("gold", name, "reconcile", label, "gold"), reconciliation.gold, outputs
        for label, gate in gold.gates.items():
            if outputs:
                yield ("gold", name, "gates", label, "measure"), gate.text, outputs
