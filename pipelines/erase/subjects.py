"""Whom to erase, from what the user gave. No message here quotes a value."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from sluice.bronze.erasure.blanking import MAY_STAND_IN
from sluice.bronze.formats.records import Unreadable
from sluice.bronze.typed_rows import MissingColumns, Strictness, read_typed
from sluice.bronze.values.conversion import Spelling, as_text, convert
from sluice.lakehouse import storage
from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import SILVER, Column, Contract, Reading
from sluice.lakehouse.contract.sensitive import columns_by_table
from sluice.lakehouse.erasure.erased import Erased, Naming
from sluice.lakehouse.erasure.links import Place, kept_apart, places_of
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import MASK
from sluice.lakehouse.tables.lake import LINE, MALFORMED, RESCUED

MAX_VALUE_BYTES = 1000
Subjects = Mapping[Place, set[str]]  # each value as bronze's column would spell it
Given = Sequence[tuple[str, str]]  # a column's name, and a value


@dataclass(frozen=True)
class Named:
    subjects: Subjects = field(default_factory=dict)
    keys: Subjects = field(default_factory=dict)  # of their records, found through other rows

    def __bool__(self) -> bool:
        return bool(self.subjects or self.keys)

    def plus(self, subjects: Subjects, keys: Subjects) -> "Named":
        def joined(own: Subjects, more: Subjects) -> Subjects:
            return {**own, **{place: values | own.get(place, set()) for place, values in more.items() if values}}

        return Named(joined(self.subjects, subjects), joined(self.keys, keys))


def read_subjects(path: str, contracts: Sequence[Contract]) -> list[tuple[str, str]]:
    """A file whose header names one column, with a subject on each line."""
    tables = [columns for contract in contracts for columns in columns_by_table(contract).values()]
    names = {
        name: Column(type="string", aliases=each.aliases, optional=True) for t in tables for name, each in t.items()
    }
    try:
        rows = pa.concat_tables(read_typed(storage.locate(path), names, Reading(), Strictness.WHOLE).tables())
    except MissingColumns:
        raise SluiceError(f"{path} needs a header that names the subjects' column, such as customer_id.") from None
    except Unreadable as error:
        raise SluiceError(f"Cannot read {path}. {error}") from None
    except OSError:
        raise SluiceError(f"Cannot read {path}. Check the path and its permissions.") from None
    except pa.ArrowInvalid:
        raise SluiceError(f"{path} names no subject. Put one on each line below the header.") from None
    filled = [name for name in names if rows[name].null_count < rows.num_rows]
    if len(filled) != 1:
        # A country or a date beside the id would erase everyone who has it.
        raise SluiceError(f"{path} must fill one column of the feed, and fills {', '.join(filled) or 'none'}.")
    for line, value, rescued in zip(*(rows[name].to_pylist() for name in (LINE, *filled, RESCUED)), strict=True):
        if value is None or f'"{MALFORMED}":' in (rescued or ""):
            raise SluiceError(f"Line {line:,} of {path} does not give one {filled[0]}. Mend it, or drop it.")
    return [(filled[0], value) for value in rows[filled[0]].to_pylist()]


def place_named(contract: Contract, name: str) -> Place | None:
    """The feed's own column comes first. LOOKUP.COLUMN names a lookup's."""
    wanted, _, column = name.strip().rpartition(".")
    tables = (
        (table, Matcher(own)(column)) for table, own in columns_by_table(contract).items() if wanted in ("", table)
    )
    found = [(table, own) for table, own in tables if own]
    if len(found) > 1 and found[0][0] != SILVER and not set(found) <= places_of(contract, found[0]):
        raise SluiceError(f"Several lookups have {column}. Say which, as in {found[0][0]}.{column}=VALUE.")
    return found[0] if found else None


def subjects_in(contract: Contract, given: Given) -> Subjects:
    """Those whose column this feed has."""
    texts, places = (
        defaultdict[Place, list[str]](list),
        {name: place_named(contract, name) for name, _ in dict(given).items()},
    )
    for name, value in given:
        if not 0 < len(value.strip().encode()) <= MAX_VALUE_BYTES or value.strip() == MASK:
            raise SluiceError(f"A subject's {name} is empty, masked or over {MAX_VALUE_BYTES:,} bytes. Give its value.")
        if place := places[name]:
            texts[place].append(value.strip())
    _require_blanks_to_be_possible(contract, list(texts))
    return {place: _typed(columns_by_table(contract)[place[0]][place[1]], place, own) for place, own in texts.items()}


def _typed(column: Column, place: Place, texts: list[str]) -> set[str]:
    values = convert(pa.array(texts, pa.string()), column, Spelling(date_format=column.format))
    if values.null_count:
        number = values.to_pylist().index(None) + 1
        raise SluiceError(f"Subject {number:,} of {place[1]} is no {column.type}, as that column's values are.")
    return set(as_text(values).to_pylist())


def _require_blanks_to_be_possible(contract: Contract, named: Sequence[Place]) -> None:
    tables = columns_by_table(contract)
    for places in (sorted(places_of(contract, place)) for place in named):
        marked = [tables[table][column].sensitive for table, column in places]
        if any(marked) and not all(marked):
            raise SluiceError(
                f"{_place(contract, *places[marked.index(False)])}: This holds the same values as "
                f"{'.'.join(places[marked.index(True)])}, which is sensitive. Mark it too, to blank both."
            )
    for table, columns in tables.items() if named else ():
        for name in (name for name in kept_apart(contract, table, set()) if columns[name].arrow not in MAY_STAND_IN):
            raise SluiceError(
                f"{_place(contract, table, name)}: Rows that differ only in this sensitive key would repeat each other "
                "once it is blank. Make it a string, an int or a bigint, or choose another key."
            )


def _place(contract: Contract, table: str, column: str) -> str:
    return contract.place(*(() if table == SILVER else ("lookups", table)), "columns", column)


def is_telling(value: str) -> bool:
    """Whether finding it in other text says that a person is meant: no plain word, small number or date."""
    if not any(map(str.isalpha, value)):
        return sum(map(str.isdigit, value)) >= 9
    return 6 <= len(value.encode()) <= MAX_VALUE_BYTES and any(each.isdigit() or each in "@ " for each in value)


def with_subjects(erased: Erased, contract: Contract, subjects: Subjects, keys: Subjects) -> Erased:
    tables, known, prints = columns_by_table(contract), dict(erased.subjects), erased.traces.of

    def add(name: str, values: Iterable[str]) -> None:
        known[name] = known.get(name, prints(())) | prints(values)

    for (table, column), values in subjects.items():
        add(f"{table}.{column}", values)
        if padded := [str(int(value)) for value in values if value.isdecimal() and str(int(value)) != value]:
            add(f"{table}.{column}{Naming.AS_A_NUMBER}", padded)
        if pa.types.is_integer(tables[table][column].arrow):
            add(f"{table}.{column}{Naming.PADDED}", values)
    for (table, column), values in keys.items():
        add(f"{table}.{column}{Naming.BY_A_KEY}", values)
    secret = (
        value for (table, column), values in subjects.items() if tables[table][column].sensitive for value in values
    )
    named = prints(filter(is_telling, secret))
    blanked = {name for columns in tables.values() for name, column in columns.items() if column.sensitive}
    return replace(
        erased,
        subjects=known,
        traces=erased.traces | named,
        mentions=erased.mentions | named,
        columns=erased.columns | blanked,
    )
