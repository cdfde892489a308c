"""A row's cells as stewards see them: a value that did not convert shows as its raw text, and is found by it."""

import pyarrow as pa

from sluice.lakehouse.contract.model import Column, Contract
from sluice.lakehouse.contract.types import is_number
from sluice.lakehouse.reader.duckdb_reader import Reader, name_sql, text_sql
from sluice.lakehouse.tables.lake import RESCUED, stored_name


def as_text_sql(sql: str, column: Column | None) -> str:
    """A nested value is written as JSON, which is how it is read again."""
    if not (column and pa.types.is_nested(column.arrow)):
        return f"{sql}::varchar"
    return f"if(typeof({sql}) = 'VARCHAR', {sql}::varchar, to_json({sql})::varchar)"


def cell_sql(reader: Reader, stored: str) -> str:
    declared = next((name for name in reader.lake.contract.columns if stored_name(name) == stored), stored)
    return f"coalesce({as_text_sql(name_sql(stored), reader.lake.contract.columns.get(declared))}, {_raw(declared)})"


def equals_sql(value: str, kind: pa.DataType, text: str) -> str:
    """Whether a value is the one that a text spells. A text that is not of its type is no error."""
    if kind == pa.string() or pa.types.is_nested(kind):
        return f"{value if kind == pa.string() else f'to_json({value})::varchar'} = {text}"
    # A cast would round 1.005 to another row's 1.01.
    exact = f" and {value}::double = try_cast({text} as double)" * is_number(kind)
    return f"({value}::varchar = {text} or coalesce({value} = try(cast_to_type({text}, {value})){exact}, false))"


def cell_is_sql(contract: Contract, name: str, text: str) -> str:
    value, literal = name_sql(stored_name(name)), text_sql(text)
    return f"if({value} is null, {_raw(name)} = {literal}, {equals_sql(value, contract.columns[name].arrow, literal)})"


def seeing_raw_text(reader: Reader, where: str) -> str:
    """The condition, in which `=`, `in` and `like` with a text also look at what did not convert."""
    if "'" not in where:
        return where
    import sqlglot
    from sqlglot import exp

    contract = reader.lake.contract
    typed = {stored_name(name).casefold(): name for name, each in contract.columns.items() if each.type != "string"}

    def widened(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.EQ | exp.NEQ | exp.In | exp.Like | exp.ILike) or node.find_ancestor(exp.Select):
            return node
        column, others = node.this, node.expressions or [node.args.get("expression")]
        column, others = (others[0], [column]) if column.is_string and len(others) == 1 else (column, others)
        name = typed.get(column.name.casefold()) if isinstance(column, exp.Column) and not column.table else None
        if not name or not any(each and each.is_string for each in others):
            return node
        if isinstance(node, exp.Like | exp.ILike):
            column.replace(exp.var(cell_sql(reader, stored_name(name))))
        else:
            tests = (
                cell_is_sql(contract, name, e.name) if isinstance(e, exp.Literal) else column.eq(e).sql("duckdb")
                for e in others
            )
            node = exp.var(f"({'not ' * isinstance(node, exp.NEQ)}({' or '.join(tests)}))")
        changed.append(node)
        return node

    changed: list[exp.Expr] = []
    try:
        tree = sqlglot.parse_one(where, read="duckdb").transform(widened)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return where  # DuckDB has the last word on syntax.
    return tree.sql("duckdb", comments=False) if changed else where


def _raw(name: str) -> str:
    return f"""json_extract_string({RESCUED}, '$."{name}"')"""
