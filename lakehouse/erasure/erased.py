"""The fingerprints of all that was erased from a feed. They lie in bronze's folder, which is restricted."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, reduce

from sluice.lakehouse import storage
from sluice.lakehouse.erasure.fingerprints import Fingerprints
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.tables.lake import Lake

FOLDER = "_erased"


class Naming(StrEnum):
    """How the values of a column name a subject."""

    PLAINLY = ""
    AS_A_NUMBER = "#number"  # text ids, once their column holds integers
    PADDED = "#padded"  # integer ids, once their column holds text, which may have zeros in front
    BY_A_KEY = "#key"  # of a record of theirs. It says nothing where it stands in other text
    FOR_WANT_OF_AN_ID = "#unnamed"  # a subject's address, in a row that names nobody


@dataclass(frozen=True, eq=False)
class Erased:
    traces: Fingerprints  # values that only a subject had, wherever they stand in text that has no column
    mentions: Fingerprints  # those of them that named a subject, also in the sensitive columns of others
    subjects: Mapping[str, Fingerprints] = field(
        default_factory=dict
    )  # by TABLE.COLUMN as it was called then, and Naming
    columns: frozenset[str] = frozenset()  # those that were blanked
    joined: frozenset[str] = frozenset()  # those by which feeds are joined

    @staticmethod
    def nobody(key: bytes | None = None, joined: frozenset[str] = frozenset()) -> Erased:
        empty = Fingerprints(key or secrets.token_bytes(32))
        return Erased(empty, empty, joined=joined)

    @cached_property
    def everyone(self) -> Fingerprints:
        named = (each for place, each in self.subjects.items() if "#" not in place)
        return reduce(Fingerprints.__or__, named, self.traces)

    def save(self, lake: Lake, number: int) -> None:
        sets = {"traces": self.traces, "mentions": self.mentions, **self.subjects}
        entries = {name: sorted(each.entries) for name, each in sets.items()}
        with storage.create(_uri(lake, number)) as file:
            file.write(
                json.dumps(
                    {
                        "key": self.traces.key.hex(),
                        "columns": sorted(self.columns),
                        "joined": sorted(self.joined),
                        **entries,
                    }
                ).encode()
            )

    @staticmethod
    def load(lake: Lake, number: int) -> Erased:
        try:
            stored = json.loads(storage.open_file(_uri(lake, number)).read())
        except FileNotFoundError:
            raise SluiceError(
                f"{_uri(lake, number)} is gone, so erased values could come back. Put it back from a backup."
            ) from None
        key, columns = bytes.fromhex(stored.pop("key")), frozenset(stored.pop("columns"))
        joined = frozenset(stored.pop("joined", ()))
        sets = {name: Fingerprints(key, frozenset(map(tuple, entries))) for name, entries in stored.items()}
        return Erased(sets.pop("traces"), sets.pop("mentions"), sets, columns, joined)


def drop_earlier(lake: Lake, number: int) -> None:
    """Each file holds all that the ones before it did."""
    for name in storage.list_files(f"{lake.bronze.uri}/{FOLDER}").keys() - {f"{number}.json"}:
        storage.remove_file(f"{lake.bronze.uri}/{FOLDER}/{name}")


def _uri(lake: Lake, number: int) -> str:
    return f"{lake.bronze.uri}/{FOLDER}/{number}.json"
