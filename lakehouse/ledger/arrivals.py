"""The deliveries that a run is offered, and the changes that they make to the ledger until those are recorded."""

import itertools
from collections import ChainMap, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Delivery, Ledger, State


class Arrivals:
    def __init__(self, ledger: Ledger, digests: Mapping[str, str]) -> None:
        """`digests` says what lies at each path."""
        self.ledger, self.digests = ledger, dict(digests)
        self.changed: dict[str, Delivery] = {}
        self.known = ChainMap(self.changed, ledger.deliveries)
        self.landed: set[str] = set()
        self._numbers = itertools.count(ledger.next_arrival)
        self.at_path: dict[str, list[Delivery]] = defaultdict(list)
        for delivery in ledger.in_state(State.PENDING, State.ACCEPTED, *SET_ASIDE):
            self.at_path[delivery.path].append(delivery)

    def delivery_at(self, path: str) -> Delivery | None:
        """The delivery that holds the rows of what lies there."""
        delivery = self.known.get(self.digests[path][:16])
        return self.known[delivery.copy_of] if delivery and delivery.copy_of else delivery

    def is_back(self, path: str, delivery: Delivery) -> bool:
        """Bytes that were replaced have returned to their path."""
        return delivery.state is State.SUPERSEDED and delivery.path == path and bool(self.at_path.get(path))

    def forget(self, digest: str) -> None:
        self.digests = {path: other for path, other in self.digests.items() if other != digest}

    def change(self, delivery: Delivery, **changes: Any) -> None:
        self.changed[delivery.delivery] = replace(delivery, **changes)

    def propose(self, delivery: Delivery, path: str, period: str | None) -> None:
        fresh: dict[str, Any] = {"cause": None, "stopped_by": [], "waived": [], "arrival": next(self._numbers)}
        self.change(delivery, state=State.PENDING, path=path, period=period, **fresh)
