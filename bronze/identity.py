"""Which delivery an offer is. Its bytes say, together with what its path says of its rows."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sluice.bronze.sources.base import Offer
from sluice.lakehouse import storage
from sluice.lakehouse.contract.matching import path_values
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.ledger.arrivals import Sight
from sluice.lakehouse.ledger.deliveries import Delivery, State


def identify(contract: Contract, known: Iterable[Delivery], offers: Sequence[Offer], period: str | None) -> list[Sight]:
    by_digest: dict[str, list[Delivery]] = defaultdict(list)
    last_at: dict[str, str] = {}
    for delivery in sorted((each for each in known if not each.parent), key=lambda each: each.last_seen):
        by_digest[delivery.digest].append(delivery)
        last_at[delivery.where] = delivery.delivery
    sights = []
    for offer in offers:
        alike = by_digest[offer.digest]
        # An empty file that comes again after other bytes is another day's.
        same = [
            each for each in alike if period or not is_empty(each) or last_at.get(each.where) in (None, each.delivery)
        ]
        in_place = (each for each in same if offer.path in (each.path, each.place) and _is_of(each, period))
        found = next(in_place, None) or next((each for each in same if _is(contract, each, offer, period)), None)
        if found is None:
            others = hashlib.sha256(repr((offer.digest, offer.name, len(alike))).encode()).hexdigest()
            found = new_delivery(offer, (others if alike else offer.digest)[:16], period)
            alike.append(found)
        sights.append(Sight(offer.path, offer.name, found.delivery, offer.is_fresh, offer.is_named))
    return sights


def new_delivery(offer: Offer, name: str, period: str | None) -> Delivery:
    return replace(Delivery(name, State.PENDING, offer.path, offer.digest, period), name=offer.name)


def is_empty(delivery: Delivery) -> bool:
    return delivery.size == 0 or (delivery.rows == 0 and not delivery.extends)


def _is_of(delivery: Delivery, period: str | None) -> bool:
    return delivery.period == period or not is_empty(delivery)


def _is(contract: Contract, delivery: Delivery, offer: Offer, period: str | None) -> bool:
    if is_empty(delivery):
        # Two days without rows have the same bytes.
        has_moved = not storage.exists(delivery.root) or storage.real(delivery.where) == storage.real(offer.path)
        return delivery.period == period and delivery.name == offer.name and has_moved
    stem = os.path.basename(delivery.where).partition(".")[0]
    if contract.counts_in_order_of_arrival and not re.search(rf"{re.escape(stem)}(?!\d)", os.path.basename(offer.path)):
        return False  # Unless it was archived, it may undo what came since.
    then, now = (path_values(path, contract.columns) for path in (delivery.path, offer.path))
    # A path that says nothing of a column, as in an archive, contradicts nothing.
    return all(then[column] == now[column] for column in then.keys() & now.keys())
