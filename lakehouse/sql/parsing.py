"""Spark SQL as it was written. sqlglot's own dialect translates calls as it reads them, and this one leaves them be."""

import logging
from typing import Any, ClassVar

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.dialects.spark import Spark
from sqlglot.generators.spark import SparkGenerator
from sqlglot.parsers.spark import SparkParser

from sluice.lakehouse.sql.types import MAX_DIGITS, SIMPLE, UNKNOWN, Type, Unsupported, decimal

_WITH_KEYWORDS = ("CAST", "TRY_CAST", "EXTRACT", "TRIM", "SUBSTRING", "SUBSTR", "POSITION", "OVERLAY")
_TYPE_NAMES = {"text": "string", "timestamptz": "timestamp", "timestampltz": "timestamp", "null": "void"}
_TYPE_NAMES |= {"timestampntz": "timestamp_ntz"}
IS_SUFFIXED = "is_suffixed"


class AsWritten(Spark):
    EXTRACT_DATE_PART_MAPPING: ClassVar[dict[str, str]] = {}

    class Tokenizer(Spark.Tokenizer):
        STRING_ESCAPES: ClassVar[list[str]] = ["\\", "'", '"']

    class Parser(SparkParser):
        STRICT_CAST = True
        FUNCTIONS: ClassVar[dict[str, Any]] = {}
        EXTRACT_FUNCTIONS: ClassVar[dict[str, Any]] = {}
        FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {key: SparkParser.FUNCTION_PARSERS[key] for key in _WITH_KEYWORDS}
        NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CASE": SparkParser.NO_PAREN_FUNCTION_PARSERS["CASE"]}

        def build_cast(self, strict: bool, **parts: Any) -> exp.Expr:
            cast = super().build_cast(strict, **parts)
            # The tokenizer turns 1L into a cast, whose tokens all lie at one place.
            cast.meta[IS_SUFFIXED] = self._tokens[self._index - 2].start == self._prev.start
            return cast

        def _parse_bracket(self, this: exp.Expr | None = None) -> exp.Expr | None:
            if isinstance(this, exp.Anonymous) and self._curr.token_type == TokenType.L_BRACKET:
                this = exp.Paren(this=this)  # Else array(1)[0] is read as array[0].
            return super()._parse_bracket(this)

        def _parse_interval(self, *arguments: Any, **options: Any) -> Any:
            found = super()._parse_interval(*arguments, **options)
            return exp.Paren(this=found) if isinstance(found, exp.Add) else found

    class Generator(SparkGenerator):
        TRANSFORMS: ClassVar[dict[Any, Any]] = {
            kind: transform
            for kind, transform in SparkGenerator.TRANSFORMS.items()
            if kind not in (exp.Select, exp.Table, exp.Join, exp.From)
        }

        def cast_sql(self, expression: exp.Cast, safe_prefix: str | None = None) -> str:
            suffix = {"bigint": "L", "smallint": "S", "tinyint": "Y", "double": "D", "float": "F"}
            if expression.meta.get(IS_SUFFIXED) and (letter := suffix.get(expression.to.this.name.lower())):
                return f"{expression.name}{letter}"
            return super().cast_sql(expression, safe_prefix)


def parse(sql: str) -> exp.Expr:
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        statements = [each for each in sqlglot.parse(sql, read=AsWritten) if each and each.key != "semicolon"]
    except sqlglot.errors.SqlglotError as error:
        [first, *_] = getattr(error, "errors", None) or [{}]
        raise Unsupported(f"the syntax near {first.get('highlight') or sql.strip()[-20:]!r}") from None
    if len(statements) != 1:
        raise Unsupported("anything but one statement")
    return statements[0]


def written(node: exp.Expr) -> str:
    return node.sql(AsWritten, comments=False, normalize_functions="lower")


def require_only(node: exp.Expr, *known: str) -> None:
    """A clause that nothing here looks at must not be dropped in silence."""
    for key, value in node.args.items():
        if value and key not in known:
            raise Unsupported(f"{key.rstrip('_s').replace('_', ' ').upper()} in {written(node)[:60]}")


def type_named(node: exp.Expr) -> Type:
    name = node.this.name.lower() if isinstance(node.this, exp.DType) else ""
    if name == "decimal":
        precision, scale = [*(int(part.name) for part in node.expressions or [exp.Literal.number(10)]), 0][:2]
        return decimal(precision, scale) if 0 <= scale <= precision <= MAX_DIGITS else UNKNOWN
    if name in ("array", "map") and node.expressions:
        return Type(name, items=tuple(map(type_named, node.expressions)))
    return SIMPLE.get(_TYPE_NAMES.get(name, name), UNKNOWN)
