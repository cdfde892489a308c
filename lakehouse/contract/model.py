"""What a contract may say. The descriptions also serve editors, through the JSON Schema."""

import codecs
import hashlib
import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from datetime import time
from decimal import Decimal
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import pyarrow as pa
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    model_validator,
)

from sluice.lakehouse.contract.period import Every
from sluice.lakehouse.contract.types import arrow_type, canonical_type
from sluice.lakehouse.sql.text import mentioned

if TYPE_CHECKING:
    from sluice.lakehouse.contract.derivation import Step

SILVER, CURRENT, HISTORY = "silver", "current", "history"
DELETED = "_deleted"  # what `delete_when` gives, in silver
TAG_COLUMNS = ("is_valid", "reason", "reasons")
NAMED_FORMATS = ("day_first", "month_first", "epoch_seconds", "epoch_millis", "spreadsheet_serial")


@lru_cache(10_000)
def name_key(name: str) -> str:
    """What two spellings of one column's name have in common."""
    return re.sub(r"[\s_\-\ufeff]", "", unicodedata.normalize("NFKC", name)).casefold()


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} cannot be used here: {advice}.")
        return text

    return AfterValidator(check)


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"Unknown time zone {name}. Use a name such as Europe/Berlin.") from None
    return name


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"Unknown encoding {name}. Use a name such as cp1251 or shift_jis.") from None


def _date_format(text: str) -> str:
    if text not in NAMED_FORMATS and not re.search("%[Yy]", text):
        raise ValueError(f"A format is one of {', '.join(NAMED_FORMATS)}, or a pattern such as '%d/%m/%Y'.")
    return text


def _path_pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"This is no regular expression: {error}.") from None
    if groups != 1:
        raise ValueError(r"Put one pair of parentheses around the value, as in 'sales_(.*)\.csv'.")
    return text


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_column(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


def _as_derived(value: Any) -> Any:
    return {"sql": value} if isinstance(value, str) else value


def _as_share(value: Any) -> Any:
    percent = isinstance(value, str) and re.fullmatch(r"([\d.]*\d)\s*%", value)
    return Decimal(percent[1]) / 100 if percent else value


Name = Annotated[str, _matching(r"[^\W\d_]\w*", "use letters, digits and underscores, and begin with a letter")]
Folder = Annotated[str, _matching(r"[A-Za-z][A-Za-z0-9_-]*", "use ASCII letters, digits, hyphens and underscores")]
Label = Annotated[str, _matching(r"\w[\w.-]*", "use letters, digits, dots, hyphens and underscores")]
FieldPath = Annotated[str, _matching(r"[^.\[\]]+(\.[^.\[\]]+)*", "give names with dots between them, as in a.b")]
Strings = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]
Zone = Annotated[str, AfterValidator(_zone)]
TypeName = Annotated[str, AfterValidator(canonical_type)]
Amount = Annotated[Decimal, BeforeValidator(_as_share, json_schema_input_type=float | str)]
Value = str | int | float | bool


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Column(Section):
    type: TypeName
    aliases: Strings = Field(default=[], description="Other names that files give this column.")
    optional: bool = Field(default=False, description="A file may lack this column.")
    sensitive: bool = Field(default=False, description="Masked in every command until --reveal.")
    format: Annotated[str, AfterValidator(_date_format)] | None = Field(
        default=None, description="How dates are written."
    )
    zone: Zone = Field(default="UTC", description="The zone of wall-clock times in this column.")
    first_year: int | None = Field(
        default=None, ge=1000, le=9000, description="The first of the hundred years that two digits stand for."
    )
    nulls: Strings | None = Field(default=None, description="Words that mean no value here, in place of read.nulls.")
    from_path: Annotated[str, AfterValidator(_path_pattern)] | None = Field(
        default=None, description="A regular expression whose group finds the value in the file's path."
    )
    origin: FieldPath | None = Field(
        default=None, alias="from", description="The path of the field that holds its values, such as shipping.country."
    )

    @property
    def spellings(self) -> list[str]:
        """The names that files give it, beside its own."""
        return [*self.aliases, *filter(None, [self.origin])]

    @property
    def arrow(self) -> pa.DataType:
        return arrow_type(self.type)


Columns = Annotated[
    dict[Name, Annotated[Column, BeforeValidator(_as_column, json_schema_input_type=str | Column)]], Field(min_length=1)
]


def schema_of(columns: dict[str, Column]) -> pa.Schema:
    return pa.schema([(name, column.arrow) for name, column in columns.items()])


class Reading(Section):
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark, where files do not show it.")
    nulls: Strings = Field(default=[], description="Words that mean no value, such as NULL.")
    trim: bool = Field(default=True, description="Drop spaces around the text cells of a CSV or TSV file.")
    header: bool = Field(default=True, description="If false, the cells come in the order of the contract's columns.")
    escape: Annotated[str, _matching(r'[^\w\s",;|]', 'give one character, such as "\\\\"')] | None = Field(
        default=None, description="The character before a quote that is part of a CSV cell."
    )
    sheet: str | None = Field(default=None, description="The sheet of a workbook that holds the rows.")
    records: str | None = Field(default=None, description="The array inside a JSON wrapper, such as data.items.")
    explode: FieldPath | None = Field(default=None, description="The array that gives one row for each element.")


class SameName(StrEnum):
    REPLACES = "replaces"
    ADDS = "adds"


class PeriodSpec(Section):
    column: str
    every: Every
    overlap: bool = Field(default=False, description="The files of a period may cover the same hours.")


class Derived(Section):
    sql: str = Field(description="Spark SQL over one row.")
    safe: bool = Field(default=False, description="It shows no sensitive value, whatever it is made from.")


class Changes(Section):
    sequence: Strings = Field(default=[], description="The columns that order the changes of one key.")
    snapshot: str | None = Field(default=None, description="The column that says when a full snapshot was taken.")
    delete_when: str | None = Field(default=None, description="Spark SQL that is true of a delete.")
    history: bool = Field(default=False, description="Keep each state of each key in the table history.")
    ignore: Strings = Field(default=[], description="Columns whose change alone opens no new state in history.")

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.snapshot and self.sequence:
            raise ValueError("Give either sequence or snapshot.")
        return self

    @property
    def order(self) -> list[str]:
        """Empty where changes count in the order of their arrival."""
        return [self.snapshot] if self.snapshot else self.sequence


class Lookup(Section):
    path: str = Field(default="", description="The file that holds its rows.")
    key: str | list[str] = Field(default=[], description="The columns that identify one of its rows.")
    columns: Columns = {}
    read: Reading = Field(default_factory=Reading)
    feed: Folder | None = Field(default=None, description="Another feed of the lake, in place of a file.")
    table: Annotated[str, _matching(r"(gold/)?[\w-]+", "name silver, current, history or a gold table")] = ""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = self.model_fields_set
        is_a_file = bool(self.path and self.key and self.columns) and not given & {"feed", "table"}
        if not (is_a_file or (self.feed and self.table and not given & {"path", "columns", "read"})):
            raise ValueError("Give either path, key and columns, or feed and table.")
        return self

    @property
    def keys(self) -> list[str]:
        return list(_as_list(self.key))


class Check(Section):
    """What rules and gates have in common."""

    @property
    def columns(self) -> list[str]:
        return list(_as_list(getattr(self, "column", None) or []))


class Rule(Check):
    expect: str | None = Field(default=None, description="Spark SQL that is true of a good row.")
    allow_null: bool = Field(default=False, description="A row passes where an empty value leaves the rule undecided.")
    column: str | list[str] | None = None
    lookup: str | None = None
    not_null: bool = False
    one_of: Annotated[list[Value], Field(min_length=1)] | None = None
    min: Value | None = None
    max: Value | None = None
    pattern: str | None = Field(default=None, description="A regular expression that the whole value matches.")

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        short = self.not_null or any(
            part is not None for part in (self.lookup, self.one_of, self.min, self.max, self.pattern)
        )
        if (self.expect is None) != short or (self.column is not None) != short:
            raise ValueError("Give either expect, or column with lookup, not_null, one_of, min, max or pattern.")
        if len(self.columns) != short and self.model_fields_set - {"allow_null"} != {"column", "lookup"}:
            raise ValueError("Several columns go with lookup alone.")
        return self

    @property
    def text(self) -> str:
        return self.expect or ", ".join(self.columns)


class Level(StrEnum):
    CRITICAL = "critical"
    WARN = "warn"


class NearMedian(Section):
    within: Annotated[Amount, Field(ge=0)] = Field(description="The allowed distance, such as 30%.")
    runs: int = Field(default=7, ge=1, description="How many accepted runs the median covers.")


class Gate(Check):
    measure: str | None = Field(default=None, description="One Spark SQL aggregate.")
    column: str | list[str] | None = None
    lookup: str | None = None
    min: Amount | None = None
    max: Amount | None = None
    near_median: NearMedian | None = None
    level: Level = Level.CRITICAL

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.measure is None) == (self.column is not None) == (self.lookup is not None):
            raise ValueError("Give either measure, or column with lookup.")
        if self.min is None and self.max is None and self.near_median is None:
            raise ValueError("A gate needs min, max or near_median.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass.")
        return self

    @property
    def text(self) -> str:
        return self.measure or ", ".join(self.columns)

    @property
    def reads_tags(self) -> bool:
        return bool(mentioned(self.text, TAG_COLUMNS))


class Partition(Section):
    column: str = Field(description="The gold column to partition by.")
    source: str | None = Field(
        default=None, alias="from", description="That column's value for a silver row, where it cannot be derived."
    )


class Reconciliation(Section):
    """An aggregate over gold, and under the name of a table that gold reads, the one that it must equal."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, str] = Field(init=False)

    gold: str

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if len(self.__pydantic_extra__) != 1:
            raise ValueError("Give gold and one table that it reads, as in {gold: sum(revenue), silver: sum(amount)}.")
        return self

    @property
    def table(self) -> str:
        return next(iter(self.__pydantic_extra__))

    @property
    def expected(self) -> str:
        return self.__pydantic_extra__[self.table]


class Gold(Section):
    sql: str | None = Field(default=None, description="Spark SQL over the feed's tables and its lookups.")
    function: Annotated[str, _matching(r"[\w.]+:\w+", "write module:function")] | None = None
    reads: Strings = Field(default=[], description="The other gold tables that a function reads.")
    partition: Partition | None = None
    types: dict[str, Literal["timestamp", "timestamp_ntz"]] = Field(
        default={}, description="The type of a time column."
    )
    safe: Strings = Field(default=[], description="Columns that show no sensitive value, whatever they are made from.")
    reconcile: dict[Annotated[Label, _matching(r"recon\..+", "begin with recon.")], Reconciliation] = {}
    gates: dict[Label, Gate] = {}

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.sql is None) == (self.function is None):
            raise ValueError("Give either sql or function.")
        if self.sql and self.reads:
            raise ValueError("SQL names the tables that it reads. Leave out reads.")
        return self


class Freshness(Section):
    by: time = Field(description="The daily deadline, such as 06:00.")
    zone: Zone
    since: time = Field(default=time(0), description="Gold is fresh if it was published after this time of day.")


class Alerts(Section):
    urls_from: Strings = Field(
        default=["SLUICE_ALERT_URLS"], description="Environment variables that hold Apprise URLs."
    )
    quarantine_growth: int | None = Field(default=None, ge=0, description="Alert above this many new rows in an hour.")
    stopped_run: bool = True
    set_aside: bool = True
    fresh: Freshness | None = None


class Restriction(Section):
    root: str | None = Field(default=None, description="A folder or URL that holds quarantine, apart from the lake.")
    group: str | None = Field(default=None, description="The OS group of the stewards.")


class Topic(Section):
    brokers: str
    topic: str
    options: dict[str, str] = Field(default={}, description="Settings for librdkafka, such as security.protocol.")


class StreamSpec(Section):
    kafka: Topic | None = None
    delta: str | None = Field(default=None, description="The path or URL of a Delta table.")

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.kafka is None) == (self.delta is None):
            raise ValueError("Give either kafka or delta.")
        return self


Origin = Annotated[
    Annotated[Strings, Tag("[files]")] | Annotated[StreamSpec, Tag("[stream]")],
    Discriminator(lambda value: "[stream]" if isinstance(value, dict | StreamSpec) else "[files]"),
]


class Contract(Section):
    feed: Folder
    columns: Columns
    period: PeriodSpec | None = None
    key: Strings = Field(default=[], description="The columns that identify a row.")
    origin: Origin = Field(default=[], alias="source", description="Files, folders or globs, or a topic or a table.")
    same_name: SameName | None = Field(default=None, description="What new rows under a known file name mean.")
    read: Reading = Field(default_factory=Reading)
    derive: dict[Name, Annotated[Derived, BeforeValidator(_as_derived, json_schema_input_type=str | Derived)]] = {}
    changes: Changes | None = None
    all_lookups: dict[Name, Lookup] = Field(default={}, alias="lookups")
    rules: dict[Label, Rule] = {}
    gates: dict[Label, Gate] = {}
    gold: dict[Folder, Gold] = {}
    alerts: Alerts | None = None
    quarantine: Restriction = Field(default_factory=Restriction)
    history_days: int = Field(default=2557, ge=7, le=36525, description="How long old versions stay readable.")

    _path: str = PrivateAttr("")
    _content: bytes = PrivateAttr(b"")
    _lines: dict[tuple[str, ...], int] = PrivateAttr(default_factory=dict)

    def written_at(self, path: str, data: bytes, lines: dict[tuple[str, ...], int]) -> Self:
        self._path, self._content, self._lines = path, data, lines
        return self

    @property
    def path(self) -> str:
        return self._path

    @property
    def folder(self) -> str:
        return os.path.dirname(os.path.abspath(self._path))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._content).hexdigest()

    @property
    def text(self) -> str:
        return self._content.decode(errors="replace")

    def place(self, *keys: str) -> str:
        return place_in(self._path, self._lines, keys)

    @property
    def source(self) -> list[str]:
        """Where files land."""
        return self.origin if isinstance(self.origin, list) else []

    @property
    def stream(self) -> StreamSpec | None:
        return None if isinstance(self.origin, list) else self.origin

    @property
    def lookups(self) -> dict[str, Lookup]:
        """Those that are files."""
        return {name: lookup for name, lookup in self.all_lookups.items() if not lookup.feed}

    @property
    def links(self) -> dict[str, Lookup]:
        """The lookups that are tables of other feeds."""
        return {name: lookup for name, lookup in self.all_lookups.items() if lookup.feed}

    @property
    def feeds_read(self) -> list[str]:
        return list(dict.fromkeys(lookup.feed for lookup in self.all_lookups.values() if lookup.feed))

    @property
    def state_tables(self) -> list[str]:
        return [CURRENT, *[HISTORY] * self.changes.history] if self.changes else []

    @property
    def counts_in_order_of_arrival(self) -> bool:
        return bool(self.changes and not self.changes.order)

    @property
    def row_key(self) -> list[str]:
        """The columns that no two rows of silver share."""
        if not self.changes:
            return self.key
        return [*self.key, *self.changes.order] if self.changes.order else []

    @cached_property
    def steps(self) -> "list[Step]":
        """What is worked out for each row before the rules."""
        if not (self.derive or (self.changes and self.changes.delete_when)):
            return []
        from sluice.lakehouse.contract.derivation import steps_of  # It needs the SQL parser, which is slow to import.

        return steps_of(self)

    @cached_property
    def silver_columns(self) -> dict[str, Column]:
        """With the derived ones."""
        return self.columns | {step.name: step.column for step in self.steps if step.name in self.derive}

    def sources_of(self, names: Iterable[str]) -> list[str]:
        """The columns that arrive, of which these columns of silver are made."""
        derived = {step.name: step.sources for step in self.steps}
        found = {source for name in names for source in derived.get(name, [name])}
        return [name for name in self.columns if name in found]

    def steps_for(self, names: Collection[str]) -> "list[Step]":
        """Those that these columns of silver need."""
        needed = {name for step in self.steps if step.name in names for name in step.through}
        return [step for step in self.steps if step.name in needed]

    def sources_in(self, sql: str) -> list[str]:
        return self.sources_of(mentioned(sql, self.silver_columns))

    @property
    def declared_types(self) -> list[tuple[str, str]]:
        """The name and type of each column of the lookups, and then of silver."""
        tables = (*(lookup.columns for lookup in self.lookups.values()), self.silver_columns)
        return [(name, column.type) for table in tables for name, column in table.items()]

    @cached_property
    def arrow_schema(self) -> pa.Schema:
        return schema_of(self.columns)

    @property
    def all_columns(self) -> list[Column]:
        """Those of the lookups too."""
        return [*self.columns.values(), *(each for lookup in self.lookups.values() for each in lookup.columns.values())]

    @property
    def sensitive(self) -> list[str]:
        return [name for name, column in self.silver_columns.items() if column.sensitive]

    @cached_property
    def reading_digest(self) -> str:
        """Changes when the same file could give other bronze rows."""
        columns = [(name, c.type, c.aliases, c.optional, c.format, c.zone) for name, c in self.columns.items()]
        # Only where they are set, so that a contract without them keeps the digest that lakes have stored.
        others = [(name, c.first_year, c.nulls, c.from_path) for name, c in self.columns.items()]
        origins = [(name, column.origin) for name, column in self.columns.items() if column.origin]
        stated = (each for each in others if each[1:] != (None,) * 3)
        return digest_of(columns, settings_of(self.read), *stated, *origins)

    @cached_property
    def shaping(self) -> tuple[str, ...]:
        """Parts for a digest that changes when the same bronze row could give another silver row. Often none."""
        steps = [f"{name}={each.sql}" for name, each in self.derive.items()]
        return (*steps, *([repr((self.changes.order, self.changes.delete_when))] if self.changes else []))


def settings_of(section: Section) -> str:
    """A section as text for a digest. Defaults stay out, so that a release with a new key redoes nothing."""
    return section.model_dump_json(exclude_defaults=True)


def place_in(path: str, lines: dict[tuple[str, ...], int], keys: tuple[str, ...]) -> str:
    line = next((lines[keys[:depth]] for depth in range(len(keys), 0, -1) if keys[:depth] in lines), 1)
    return f"{path}:{line}" + (f": {'.'.join(keys)}" if keys else "")
