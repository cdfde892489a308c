"""An erasure and the feeds that look its feed up. Their gold may hold the values, and may join by them."""

import contextlib
from collections.abc import Sequence

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.erasure.erased import Erased
from sluice.lakehouse.erasure.links import joined_across_feeds
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.ledger.erasures import Erasures
from sluice.lakehouse.links import feed_in, feeds_in
from sluice.lakehouse.reader.masks import Masks
from sluice.lakehouse.sql.text import mentioned
from sluice.lakehouse.tables.lake import Lake
from sluice.pipelines.erase.versions import every
from sluice.pipelines.run.ownership import owner_of


def erasures_upstream(lake: Lake) -> list[str]:
    """FEED NUMBER of the last finished erasure in each feed that this one has ever read."""
    feeds = sorted({name for each in (lake.contract, *kept_contracts(lake).values()) for name in each.feeds_read})
    others = (Erasures(other) for other in (feed_in(lake.root, name) for name in feeds) if other)
    return [f"{each.feed} {count}" for each in others if (count := each.count - bool(each.unfinished))]


def has_erasures_to_follow(lake: Lake) -> bool:
    own = Erasures(lake)
    is_followed = set(erasures_upstream(lake)) <= set(own.all[-1].follows if own.count else ())
    return not is_followed and may_hold_values_of_others(lake)


def may_hold_values_of_others(lake: Lake) -> bool:
    masks = Masks(lake)
    names = {name for contract in masks.contracts for name in contract.links}
    return any(masks.takes_values_from(table, {}, names) for table in every(lake, "gold"))


def may_compute_with_blanks(reader: Contract, erased: Sequence[Contract]) -> bool:
    """Such gold holds none of the values, as with a count of them, and yet would change."""
    secret = [name for each in erased if each.feed in reader.feeds_read for name in each.sensitive]
    return any(mentioned(spec.sql or "", secret) for spec in reader.gold.values())


def readers_of(root: str, contracts: Sequence[Contract]) -> list[Contract]:
    """The other feeds of the lake that have read these, or their readers."""
    known, found = {contract.feed for contract in contracts}, list[Contract | None]()
    lakes = [lake for name in feeds_in(root) if name not in known if (lake := feed_in(root, name))]
    reads = {lake: {name for each in kept_contracts(lake).values() for name in each.feeds_read} for lake in lakes}
    while more := [lake for lake in lakes if lake.contract.feed not in known and reads[lake] & known]:
        known.update(lake.contract.feed for lake in more)
        found += map(_contract_of, more)
    return [contract for contract in found if contract]


def _contract_of(lake: Lake) -> Contract | None:
    owner = owner_of(lake)
    with contextlib.suppress(SluiceError):
        if owner and (contract := load_contract(owner.path)).feed == lake.contract.feed:
            return contract
    if may_hold_values_of_others(lake):
        raise SluiceError(
            f"The gold of the feed {lake.contract.feed} may hold these values too, and its contract cannot be read"
            f"{f' at {owner.path}' if owner else ''}. Give a folder that holds both contracts, or delete "
            f"{lake.uri} if that feed is retired. Nothing was erased."
        )
    return None


def shared_start(root: str, given: Sequence[Contract], readers: Sequence[Contract]) -> Erased:
    """Columns by which feeds are joined get stand-ins, which under one key are the same in all of them."""
    every_one = (*given, *readers)
    names = {name for contract in every_one for name in joined_across_feeds(contract)}
    having = {e.feed: found for e in every_one if (found := [n for n in e.sensitive if n.casefold() in names])}
    secret = {name.casefold() for own in having.values() for name in own}
    if outside := [each for each in readers if joined_across_feeds(each) & secret]:
        raise SluiceError(
            f"{outside[0].path} joins feeds by a sensitive column, so all must be erased alike. Give a folder that "
            "holds all of their contracts. Nothing was erased."
        )
    known = (Erasures(Lake(root, each)).erased() for each in given if each.feed in having)
    keys = {each.traces.key for each in known if each}
    if len(keys) > 1:
        raise SluiceError(
            f"{' and '.join(having)} are joined by a sensitive column, and were erased apart, so their "
            "stand-ins would differ. Join them by a column that is not sensitive. Nothing was erased."
        )
    joined = frozenset(name for own in having.values() for column in own for name in _sources(every_one, column))
    return Erased.nobody(next(iter(keys), None), joined)


def _sources(contracts: Sequence[Contract], column: str) -> list[str]:
    return [name for each in contracts for name in each.sources_of([column])]
