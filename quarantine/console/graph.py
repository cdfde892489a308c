"""The drawing of feeds, each to the right of those that it reads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sluice.lakehouse.contract.model import Contract


@dataclass(frozen=True)
class Graph:
    places: dict[str, tuple[int, int]]  # column and row
    edges: list[tuple[str, str]]  # a feed, and one that reads it


def graph_of(contracts: Sequence[Contract]) -> Graph:
    """Of those that read another or are read. They come in the order of their lookups."""
    names = {each.feed for each in contracts}
    edges = [(read, each.feed) for each in contracts for read in each.feeds_read if read in names]
    places, rows = dict[str, tuple[int, int]](), Counter[int]()
    for feed in (each.feed for each in contracts if any(each.feed in edge for edge in edges)):
        column = max((places[read][0] + 1 for read, reader in edges if reader == feed), default=0)
        places[feed] = column, rows[column]
        rows[column] += 1
    return Graph(places, edges)
