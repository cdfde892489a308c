"""Samples that are changes, as Debezium and AWS DMS write them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.formats.nesting import shaped
from sluice.bronze.formats.records import Source
from sluice.bronze.values.conversion import as_text
from sluice.lakehouse.contract.model import Column, Reading, name_key
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.sql.text import literal
from sluice.pipelines.starter import meanings
from sluice.pipelines.starter.draft import Entry
from sluice.pipelines.starter.names import in_sql, unused, words
from sluice.pipelines.starter.profile import Profile
from sluice.pipelines.starter.samples import Sample

# Places in a database's log. A time is the last resort: the rows of a first load may bear a later one than a change.
_POSITIONS = (("lsn",), ("file", "pos", "row"), ("scn",), ("ts_ms", "change_lsn", "event_serial_no"), ("ts_ms",))
_DMS_SEQUENCE = ("arhchangeseq", "transactseq", "transactid", "changeseq")
_COMMIT_WORDS = {"dms", "cdc", "commit", "transact", "ar", "load", "loaded", "ingestion", "timestamp", "ts", "column"}
_SHIFTED = (
    "Some of these files begin with an operation and some do not. In DMS, set IncludeOpForFullLoad or AddColumnName."
)
_INSERTS, _MOST_KEY_COLUMNS = pa.array(["c", "r", "I"]), 4


@dataclass(frozen=True)
class ChangeFeed:
    """All by name key."""

    tool: str
    samples: list[Sample]  # with the record's own columns, and these:
    operation: str
    position: Sequence[str] = ()
    origins: dict[str, str] = field(default_factory=dict)  # paths
    before: str | None = None  # the path of the record as it was
    table: str | None = None


def with_the_envelope_opened(source: Source) -> Source:
    names = {name_key(name) for name in source.names or source.text_names}
    if not (
        names >= {"op", "after"} or "payload" in names & ({"payload"} if names <= {"schema", "payload"} else set())
    ):
        return source
    prefix = "" if "op" in names else "payload."
    paths = {
        part: Column.model_validate({"type": "string", "from": f"{prefix}{part}._"})
        for part in ("before", "after", "source")
    }
    opened = shaped(source, {f"_{part}": column for part, column in paths.items()}, Reading())
    is_debezium = f"{prefix}op" in opened.text_names and any(n.startswith(f"{prefix}after.") for n in opened.text_names)
    return replace(opened, names=None) if is_debezium else source


def recognised(samples: list[Sample]) -> ChangeFeed | None:
    keys = list(dict.fromkeys(key for sample in samples for key in sample.names))
    for prefix in ("", "payload."):
        if f"{prefix}op" in keys and any(key.startswith(f"{prefix}after.") for key in keys):
            return _debezium(samples, keys, prefix)
    first = next(
        (next(iter(each.names), "") for each in samples if next(iter(each.names), "") in ("op", "column1")), ""
    )
    is_cdc = [
        each
        for each in samples
        if first in each.values and set(as_text(each.values[first]).unique().to_pylist()) <= {*"IUD"}
    ]
    if first == "column1" and 0 < len(is_cdc) < len(samples):
        raise SluiceError(_SHIFTED)
    marks = {
        word for each in samples if first in each.values for word in as_text(each.values[first]).unique().to_pylist()
    }
    if marks - {None, ""} and marks <= {"I", "U", "D", None, ""}:
        return ChangeFeed("AWS DMS", samples, first, [key for key in keys if key in _DMS_SEQUENCE][:1])
    return None


def _debezium(samples: list[Sample], keys: list[str], prefix: str) -> ChangeFeed:
    spelled = {key: name for sample in samples for key, name in sample.names.items()}
    names = {key: spelled[key].removeprefix(f"{prefix}after.") for key in keys if key.startswith(f"{prefix}after.")}
    filled = {key for each in samples for key, values in each.values.items() if values.null_count < len(values)}
    parts = next((each for each in _POSITIONS if {name_key(f"{prefix}source.{p}") for p in each} <= filled), ())
    names = {key: "own_op" if name_key(name) == "op" and not prefix else name for key, name in names.items()}
    tables = {
        t for each in samples for t in each.values.get(f"{prefix}source.table", pa.array([])).unique().to_pylist()
    } - {None}
    if len(tables) > 1:
        raise SluiceError(
            f"These are changes of {len(tables)} tables, whose keys would mix. Give each table a feed of its own."
        )
    taken = set(map(name_key, names.values()))
    own = {f"{prefix}op": "op", **{name_key(f"{prefix}source.{part}"): f"source_{part}" for part in parts}}
    names |= (own := {key: unused(name, taken) for key, name in own.items()})
    names |= {f"{prefix}source.table": unused("source_table", taken)} if tables else {}

    def flat(sample: Sample) -> Sample:
        present = {key: name for key, name in names.items() if key in sample.values}
        values = {name_key(name): sample.values[key] for key, name in present.items()}
        return replace(sample, names={name_key(name): name for name in present.values()}, values=values)

    operation, *position = map(name_key, own.values())
    origins = {name_key(name): spelled[key] for key, name in names.items() if spelled[key] != name}
    return ChangeFeed(
        "Debezium",
        list(map(flat, samples)),
        operation,
        position,
        origins,
        f"{prefix}before",
        name_key(names[f"{prefix}source.table"]) if tables else None,
    )


@dataclass(frozen=True)
class Settings:
    key: Entry
    changes: Entry
    columns: dict[str, dict[str, object]]  # more settings, by column. Some columns are new
    derive: list[Entry]
    gates: list[Entry]
    of_the_tool: set[str]  # the columns that are no part of a record
    warnings: list[str]


def settings_for(found: ChangeFeed, feed: str, profiles: Sequence[Profile]) -> Settings:
    by_key = {name_key(each.original): each for each in profiles}
    operation, sequence = by_key[found.operation], [by_key[key] for key in found.position]
    # DMS writes its time of commit next to the operation.
    beside = [each for each in profiles if each is not operation][:1]
    sequence = [
        *(
            each
            for each in beside
            if not found.before and each.type.startswith("timestamp") and _COMMIT_WORDS & set(words(each.name))
        ),
        *sequence,
    ]
    table = by_key.get(found.table or "")
    own = [each for each in profiles if each not in (operation, table, *sequence)]
    key, taken = _likely_key(feed, own, operation), {name_key(each.name) for each in profiles}
    columns: dict[str, dict[str, object]] = {
        by_key[name].name: {"from": path, "aliases": []} for name, path in found.origins.items()
    }
    columns.setdefault(operation.name, {})["optional"] = not found.before  # A full load has none.
    derive, order, ignored = [], [each.name for each in sequence], [operation.name]
    for each in key if found.before else ():
        ignored.append(old := unused(f"{each.name}_before", taken))
        columns[old] = {"type": each.type, "from": f"{found.before}.{each.original}", "sensitive": each.is_sensitive}
        derive.append(Entry(each.name, f"coalesce({in_sql(each.name)}, {in_sql(old)})", "a delete has no `after`"))
    for at, each in enumerate(sequence):
        if each.name.endswith("source_file"):
            number = f"cast(substring_index({in_sql(each.name)}, '.', -1) as bigint)"
            derive.append(Entry(each.name, number, "the number of the log's file"))
        elif (at and each.filled < len(each.values)) or (at and not found.before):
            columns.setdefault(each.name, {}).update(type="string", optional=True)
            derive.append(Entry(each.name, f"coalesce({in_sql(each.name)}, '0')", "a full load has none"))
        elif not at and each.type == "string":
            columns.setdefault(each.name, {})["type"] = "decimal(38,0)"
    changes = {"sequence": order, "delete_when": f"{in_sql(operation.name)} = '{'d' if found.before else 'D'}'"}
    return Settings(
        Entry("key", [each.name for each in key], "a guess: it must be the table's whole primary key"),
        Entry(
            "changes", {name: value for name, value in changes.items() if value} | {"history": True, "ignore": ignored}
        ),
        columns,
        derive,
        list(_gates(found, operation, table)),
        {*order, *ignored, *(each.name for each in [table] if each)},
        _warnings(found, key, sequence),
    )


def _gates(found: ChangeFeed, operation: Profile, table: Profile | None) -> Iterator[Entry]:
    if found.before:
        measure = f"count_if({in_sql(operation.name)} = 't')"
        yield Entry("input.no_truncate", {"measure": measure, "max": 0}, "it names no key, so nothing would be deleted")
    if table:
        measure = f"count_if({in_sql(table.name)} <> {literal(table.values.drop_null()[0].as_py())})"
        yield Entry("input.one_table", {"measure": measure, "max": 0}, "another table's keys would mix with these")


def _likely_key(feed: str, columns: Sequence[Profile], operation: Profile) -> list[Profile]:
    """It is widened for as long as the samples insert one key twice."""
    is_an_insert = pc.or_(pc.is_in(operation.values, _INSERTS), operation.values.is_null())
    whole = [each for each in columns if each.filled and not each.values.filter(is_an_insert).null_count] or list(
        columns
    )

    def rank(column: Profile) -> tuple[bool, bool]:
        subject = name_key(column.name).removesuffix("id")
        return not (meanings.is_identifier(column.name) and subject in name_key(feed)), not meanings.is_identifier(
            column.name
        )

    deletes = pc.is_in(operation.values, pa.array(["d", "D"])).true_count
    key = [min(whole, key=rank)]
    for column in (each for each in whole if each not in key and not meanings.is_money(each.name)):
        # A key may be inserted once, and read once more by a load.
        inserts = pa.table({each.name: each.values for each in (operation, *key)}).filter(is_an_insert)
        repeats = inserts.num_rows - inserts.group_by(inserts.column_names).aggregate([]).num_rows
        if repeats <= deletes or len(key) == _MOST_KEY_COLUMNS:
            break
        key.append(column)
    return key


def _warnings(found: ChangeFeed, key: Sequence[Profile], sequence: Sequence[Profile]) -> list[str]:
    names = ", ".join(each.name for each in key)
    notes = [f"These are changes from {found.tool}. Check that {names} is the whole primary key of their table."]
    if found.before:
        notes.append(
            "By default Debezium writes decimals in base64 and times as counts. Set decimal.handling.mode to string "
            "there, and derive the times here."
        )
    elif not sequence:
        notes.append("They have no time of commit, so they count in the order of files and lines. DMS can add one.")
    elif len(sequence) == 1 and not found.position:
        notes.append(
            "Changes of one key in one transaction share a time, and go to quarantine. Add AR_H_CHANGE_SEQ in DMS."
        )
    notes += [f"Check that {sequence[0].name} is the time of commit."] if sequence and not found.before else []
    return notes
