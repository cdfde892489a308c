"""An ODCS quality check as a rule, where it allows no bad row, or else as a gate."""

from collections.abc import Mapping
from decimal import Decimal

from sluice.lakehouse.contract.model import name_key
from sluice.lakehouse.sql.text import is_in, literal
from sluice.pipelines.starter.names import in_sql
from sluice.pipelines.starter.odcs_columns import Body, NotCarried, is_a_number, portable, value_sql
from sluice.pipelines.starter.odcs_model import Quality

_OLDER_NAMES = {"nullCheck": "nullValues", "validValues": "invalidValues", "duplicateCount": "duplicateValues"}
_SMALLEST_PERCENT = Decimal("0.000001")

Typed = tuple[str, str]  # a column's name and type


def translate(check: Quality, column: Typed | None, columns: Mapping[str, Typed]) -> Body:
    """`columns` are by the `name_key` of the ODCS name."""
    if check.type != "library":
        raise NotCarried(f"it is of type {check.type}; write it as a rule or a gate")
    metric = check.metric or check.rule or ""
    metric, level = (
        _OLDER_NAMES.get(metric, metric),
        {} if check.severity in ("error", "critical") else {"level": "warn"},
    )
    bounds = _bounds(check, default={"max": Decimal(0)} if check.rule in ("nullCheck", "validValues") else {})
    if metric == "rowCount":
        measure = "count(*)"
    elif metric == "duplicateValues":
        measure = _repeats([column] if column else [_named(each, columns) for each in check.arguments.properties])
    else:
        good = _good_row(metric, check, column)
        if bounds == {"max": 0} and not level:
            return {"expect": good}
        measure = f"count_if(not ({good}))"
    if check.unit == "percent" and metric != "rowCount":
        measure = f"100 * ({measure}) / greatest(count(*), 1)"
    return {"measure": measure, **bounds, **level}


def _named(name: str, columns: Mapping[str, Typed]) -> Typed:
    if name_key(name) not in columns:
        raise NotCarried(f"there is no property {name}")
    return columns[name_key(name)]


def _repeats(columns: list[Typed]) -> str:
    if not columns:
        raise NotCarried("it names no properties")
    names = [in_sql(name) for name, _ in columns]
    if len(names) == 1:
        return f"count({names[0]}) - count(distinct {names[0]})"
    return f"count(*) - count(distinct struct({', '.join(names)}))"


def _good_row(metric: str, check: Quality, column: Typed | None) -> str:
    """Never null."""
    if metric not in ("nullValues", "missingValues", "invalidValues") or column is None:
        raise NotCarried(f"Sluice has no metric {metric or '(none)'} at this level")
    name, kind = in_sql(column[0]), column[1]
    if metric != "invalidValues":
        # In a column of another type such words do not convert, and their rows go to quarantine for that.
        words = [literal(word) for word in check.arguments.missing_values if word is not None and kind == "string"]
        return f"{name} is not null" + (f" and not {is_in(name, words)}" if words else "")
    valid = [value_sql(each, kind) for each in check.arguments.valid_values or check.valid_values if each is not None]
    tests = [is_in(name, valid)] if valid else []
    if pattern := check.arguments.pattern:
        tests.append(f"cast({name} as string) rlike {literal(portable(pattern))}")
    if not tests:
        raise NotCarried("its arguments give neither validValues nor a pattern")
    return f"{name} is null or {' and '.join(tests)}"


def _bounds(check: Quality, default: dict[str, Decimal]) -> dict[str, Decimal]:
    """A gate's bounds are inclusive, so a strict one moves in by the smallest step."""
    step = _SMALLEST_PERCENT if check.unit == "percent" else Decimal(1)
    first, last = check.must_be_between or (None, None)  # The standard leaves out both ends.
    lows = [_number(each) for each in (check.must_be, check.must_be_greater_or_equal_to) if each]
    highs = [_number(each) for each in (check.must_be, check.must_be_less_or_equal_to) if each]
    lows += [(_number(each) // step + 1) * step for each in (check.must_be_greater_than, first) if each]
    limits = [_number(each) for each in (check.must_be_less_than, last) if each]
    highs += [limit - (limit % step or step) for limit in limits]
    bounds = {"max": min(highs)} if highs else {}
    if any(lows) or (lows and not highs):  # No count is below 0.
        bounds = {"min": max(lows), **bounds}
    if not bounds and not default:
        raise NotCarried("a gate takes a lower or an upper bound, and it gives none")
    return bounds or default


def _number(text: str) -> Decimal:
    if not is_a_number(text) or len(text) > 18:
        raise NotCarried(f"its bound {text} is not a plain number")
    return Decimal(text)
