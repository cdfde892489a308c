"""How much of current and history a build must fold again."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sluice.gold.model import Model
from sluice.gold.silver_rows import Silver
from sluice.gold.states.snapshots import Snapshots, bad_rows
from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import SILVER, schema_of
from sluice.lakehouse.tables.data_files import open_parquet
from sluice.lakehouse.tables.pieces import Piece, read_piece
from sluice.lakehouse.tables.table import Table, files_or_none

SNAPSHOTS = "snapshots"  # a fact: how many were folded, and a digest of them
_MOST_KEYS = 2_000_000  # They pass through the driver. Beyond that, most files change anyway.


@dataclass(frozen=True)
class Scope:
    """By default, everything."""

    keys: pa.Table | None = None  # only these, from all their changes
    folded: int = 0  # only the snapshots after so many, which are in `pieces`
    pieces: Sequence[Piece] = ()


def scope_of(models: Sequence[Model], silver: Silver, snapshots: Snapshots | None, has_new_files: bool) -> Scope:
    lake, facts = silver.run.lake, models[0].last_facts
    is_current = all(
        each.built_from is not None and each.table.has_shape(lake.state_layout(each.name)) for each in models
    )
    if not is_current or any(each.versions_named != models[0].versions_named for each in models):
        return Scope()
    if not (moved := _moved(lake.silver, models[0], silver, silver.pieces)):
        return Scope()
    if not snapshots:
        return _by_keys(silver, [*moved[0], *moved[1]])
    if not (bad := _moved(lake.quarantine, models[0], silver, silver.quarantined)):
        return Scope()
    count, _, digest = facts[SNAPSHOTS].partition(" ")
    folded = int(count)
    if not 0 < folded <= len(snapshots.instants) or snapshots.digest(folded) != digest:
        return Scope()
    if folded == len(snapshots.instants):
        # A file that is new must meet the gate, which counts all keys.
        return Scope() if has_new_files else _by_keys(silver, [*moved[0], *moved[1]], [*bad[0], *bad[1]])
    newer = set(snapshots.instants[folded:])
    came = {piece.delivery for piece in (*moved[0], *bad[0])}
    named = bad_rows(silver.run, bad[0])[snapshots.column.name]
    names_older = pc.any(pc.is_in(named, pa.array(snapshots.instants[:folded], named.type))).as_py()
    only_follows = all(name in snapshots.of_deliveries and snapshots.of_deliveries[name] <= newer for name in came)
    return Scope(None, folded, moved[0]) if only_follows and not (moved[1] or bad[1] or names_older) else Scope()


def _moved(table: Table, model: Model, silver: Silver, now: Sequence[Piece]) -> tuple[list[Piece], list[Piece]] | None:
    """The files that came, and went, since the model was built. None if those cannot be read any more."""
    if (files := files_or_none(table, table.newest_alike(model.versions_named[table.name]))) is None:
        return None
    # Quarantine keeps the rows of deliveries that have left.
    accepted = silver.run.ledger.accepted_at(model.versions_named[SILVER])
    then = {Piece(file.partition or "", f"{table.uri}/{file.path}") for file in files if file.partition in accepted}
    went = list(then.difference(now))
    return ([piece for piece in now if piece not in then], went) if all(storage.exists(e.uri) for e in went) else None


def _by_keys(silver: Silver, changes: Sequence[Piece], quarantined: Sequence[Piece] = ()) -> Scope:
    contract = silver.run.contract
    if sum(open_parquet(piece.uri).metadata.num_rows for piece in (*changes, *quarantined)) > _MOST_KEYS:
        return Scope()
    schema = pa.schema(map(schema_of(contract.silver_columns).field, contract.key))
    tables = [schema.empty_table(), *(rows for piece in changes for rows in read_piece(piece, schema))]
    tables += [bad_rows(silver.run, quarantined).select(contract.key).drop_null().cast(schema)] if quarantined else []
    keys = pa.concat_tables(tables)
    keys = (
        pa.table([keys[0].unique()], schema=schema) if len(schema) == 1 else keys.group_by(contract.key).aggregate([])
    )
    # Row groups are skipped by the column that tells the most keys apart.
    lead = max(contract.key, key=lambda name: pc.count_distinct(keys[name]).as_py())
    return Scope(keys.select([lead, *(name for name in contract.key if name != lead)]).sort_by(lead))
