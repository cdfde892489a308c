"""Files as a source. One that has not changed since it was last seen is not read again."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from sluice.bronze.sources.base import Incomplete, Offer, Source, changed
from sluice.bronze.sources.listing import Found, Tell, find_files, fixed_part, is_being_written
from sluice.bronze.sources.order import by_name, require_a_clear_order
from sluice.lakehouse import storage
from sluice.lakehouse.contract.loading import beside
from sluice.lakehouse.contract.matching import path_values
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.erasures import Erasures
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import file_digest
from sluice.lakehouse.tables.lake import Lake

PERIOD = "{period}"
# A file could change again within one tick of its clock, and keep its stamp.
_LOCAL_TICK_SECONDS, _REMOTE_TICK_SECONDS = 0.02, 2.0


@dataclass(frozen=True, slots=True)
class Sighting:
    path: str
    stamp: str
    digest: str


@dataclass(frozen=True)
class FileOffer(Offer):
    found: Found
    was_given: bool

    @property
    def is_named(self) -> bool:
        return self.was_given

    def open(self) -> pa.NativeFile:
        return storage.open_file(self.path)

    def confirm_unchanged(self) -> None:
        self.found.confirm_unchanged()

    @property
    def file(self) -> str:
        return self.path


@dataclass(frozen=True)
class Files(Source):
    files: Sequence[Found]
    places: Sequence[str] = ()
    are_given: bool = False  # by the user, and not by the contract

    @property
    def roots(self) -> list[str]:
        return [f"{fixed_part(place)}/" for place in self.places]

    def offers(self, run: Run) -> list[Offer | SluiceError]:
        lake, engine, author = run.lake, run.engine, run.author
        records = Records(lake.sightings, Sighting)
        seen = {(sighting.path, sighting.stamp): sighting.digest for sighting in records.read()}
        refused = _with_a_telling_path(lake, self.files)
        unseen = [file for file in self.files if file not in refused and (file.path, file.stamp) not in seen]
        if unseen:
            engine.warm()
        started = time.time()
        read = dict(zip(unseen, engine.each(_digest, unseen), strict=True))
        given, files = set(self.places if self.are_given else ()), self.files
        if lake.contract.counts_in_order_of_arrival and not given.issuperset(e.path for e in files):
            known, files = set(seen.values()), by_name(files)
            require_a_clear_order([file for file in files if file in read and read[file] not in known])
        lasting = [
            Sighting(file.path, file.stamp, digest)
            for file, digest in read.items()
            if isinstance(digest, str) and started - file.changed_at > _tick_seconds(file)
        ]
        if lasting:
            records.append(author, lasting)
        digests = ((file, refused.get(file) or read.get(file) or seen[file.path, file.stamp]) for file in files)
        return [
            FileOffer(file.path, file.name, digest, file in read, file, file.path in given)
            if isinstance(digest, str)
            else digest
            for file, digest in digests
        ]


def files_of(contract: Contract, period: Period | None, places: Sequence[str], tell: Tell) -> Files:
    """Those at `places`, or else at the contract's `source`."""
    if contract.period and not period:
        raise SluiceError(f"{contract.path} takes one {contract.period.every} at a time. Say which with --period.")
    if not places and not contract.source:
        raise SluiceError(f"{contract.path} has no source. Add one, or name the files with --files.")
    located = places_of(contract, period.name if period else "", places)
    files = find_files(located, must_exist=bool(places), tell=tell)
    if period and not files:
        raise SluiceError(f"No file found for {period.name} in {', '.join(located)}. Check the path.")
    return Files(files, located, bool(places))


def places_of(contract: Contract, period: str, places: Sequence[str] = ()) -> list[str]:
    filled = [place.replace(PERIOD, period) for place in places or contract.source]
    return [storage.locate(place) if places else beside(contract, place) for place in filled]


def _with_a_telling_path(lake: Lake, files: Sequence[Found]) -> dict[Found, SluiceError]:
    """Paths stand in the ledger and in every summary, which all may read."""
    contract, erased, found = lake.contract, Erasures(lake).erased(), {}
    has_a_pattern = any(column.from_path for column in contract.columns.values())
    for file in (file for file in files if contract.sensitive and (has_a_pattern or "=" in file.path)):
        for name, value in path_values(file.path, contract.columns).items():
            if value and contract.columns[name].sensitive:
                found[file] = f"The path of a file gives {name}, which is sensitive. Put that column into the files."
    if erased and files:
        for at in (
            erased.traces.loose.within(pa.array([file.name.encode(errors="replace") for file in files]))
            .nonzero()[0]
            .tolist()
        ):
            found[files[at]] = (
                f"{erased.traces.loose.scrubbed(files[at].path)} has an erased value in its name. Rename it."
            )
    return {
        file: SluiceError(f"{cause} It is not read, since paths are recorded openly.") for file, cause in found.items()
    }


def _tick_seconds(file: Found) -> float:
    return _REMOTE_TICK_SECONDS if storage.is_remote(file.path) else _LOCAL_TICK_SECONDS


def _digest(file: Found) -> str | SluiceError:
    if is_being_written(file.path):
        return Incomplete(file.path)
    try:
        digest = file_digest(file.path)
        file.confirm_unchanged()
    except FileNotFoundError:
        return changed(file.path)
    except PermissionError:
        return SluiceError(f"{file.path} may not be read by this user. Change its permissions.")
    except SluiceError as error:
        return error
    return digest
