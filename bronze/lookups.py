"""Lookups, read like any delivery. One bad row refuses the file, since every row of the feed would lean on it."""

import functools

import pyarrow as pa

from sluice.lakehouse.contract.loading import beside
from sluice.lakehouse.contract.model import Contract, Lookup, digest_of
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.gates import MASK
from sluice.lakehouse.run import Run
from sluice.lakehouse.storage import locate
from sluice.lakehouse.tables.data_files import file_digest
from sluice.lakehouse.tables.lake import LINE, MALFORMED, RESCUED
from sluice.lakehouse.tables.lookups import LookupFile


def open_lookups(contract: Contract, overrides: dict[str, str], run: Run | None = None) -> dict[str, LookupFile]:
    """For a `run`, without the values that its feed has erased."""
    for name in overrides.keys() - contract.lookups.keys():
        if name in contract.links:
            raise SluiceError(f"The lookup {name} is a table of the feed {contract.links[name].feed}, and has no path.")
        raise SluiceError(f"{contract.path} has no lookup {name}.{did_you_mean(name, contract.lookups)}")
    opened = {}
    for name, lookup in contract.lookups.items():
        uri = locate(overrides[name]) if name in overrides else beside(contract, lookup.path)
        try:
            content = file_digest(uri)
        except OSError:
            raise SluiceError(
                f"Cannot read the lookup {name} at {uri}. Put it there, or pass --lookup {name}=PATH."
            ) from None
        digest = digest_of(content, lookup.model_dump_json(exclude={"path"}, exclude_defaults=True))
        opened[name] = LookupFile(digest, functools.cache(functools.partial(_read, name, uri, lookup, run)))
    return opened


def _read(name: str, uri: str, lookup: Lookup, run: Run | None) -> pa.Table:
    import pyarrow.compute as pc

    from sluice.bronze.erasure.columns import blanking_of
    from sluice.bronze.typed_rows import read_typed

    try:
        tables = list(read_typed(uri, lookup.columns, lookup.read).tables())
        if not sum(table.num_rows for table in tables):
            raise SluiceError("It has no rows. Export it again.")
        rows = pa.concat_tables(tables)
        for column in (MALFORMED, *lookup.columns):
            bad = rows.filter(pc.match_substring_regex(rows[RESCUED], f'[{{,]"{column}":'))
            problem = "is malformed" if column == MALFORMED else f"has an invalid {column}"
            if bad.num_rows:
                raise SluiceError(f"Line {bad[LINE][0]} {problem}. Correct it.")
        first_line: dict[object, int] = {}
        for line, *key in zip(*(rows[name].to_pylist() for name in (LINE, *lookup.keys)), strict=True):
            if None in key:
                raise SluiceError(f"Line {line} has no {lookup.keys[key.index(None)]}. Fill it in, or drop the line.")
            if (first := first_line.setdefault(tuple(key), line)) != line:
                parts = zip(lookup.keys, key, strict=True)
                shown = " with ".join(f"{each} {MASK if lookup.columns[each].sensitive else v}" for each, v in parts)
                raise SluiceError(
                    f"{shown} is repeated, on lines {first} and {line}. A join would double rows, so keep one of them."
                )
    except SluiceError as error:
        raise SluiceError(f"The lookup {name} at {uri} is refused. {error}") from None
    rows, blanking = rows.select(list(lookup.columns)).combine_chunks(), run and blanking_of(run, name)
    return blanking.applied(rows) if blanking else rows
