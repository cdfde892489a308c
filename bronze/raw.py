"""Each delivery's bytes as they arrived. They lie in bronze's folder, which is restricted, beside the table's files.

A file is named after the digest of the content that it gives. Where a delivery begins with the bytes of an earlier one,
only the rest is kept, and its name ends with the length of that start. Where a file held an erased value, its
cells are kept in place of its bytes.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from sluice.bronze.sources.base import Offer
from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import CELLS, Delivery
from sluice.lakehouse.tables.data_files import blocks, file_digest

RAW = "_raw"


@dataclass(frozen=True)
class Kept:
    raw: str  # its file, from bronze's folder
    size: int
    after: str | None = None

    def of(self, delivery: Delivery) -> Delivery:
        return replace(delivery, raw=self.raw, size=self.size, raw_after=self.after)


@dataclass(frozen=True)
class KeptOffer(Offer):
    """A delivery, offered again from its raw form."""

    parts: Sequence[str]

    def open(self) -> pa.NativeFile:
        try:
            files = list(map(storage.open_file, self.parts))
        except FileNotFoundError:
            lost = next(part for part in self.parts if not storage.exists(part))
            raise SluiceError(f"{lost}, the raw form of {self.path}, is gone. Put it back from a backup.") from None
        return files[0] if len(files) == 1 else pa.BufferReader(b"".join(file.read() for file in files))

    def confirm_unchanged(self) -> None:
        if file_digest(self.open()) != self.digest:
            raise SluiceError(f"{self.parts[-1]}, the raw form of {self.path}, was altered. Put it back from a backup.")

    @property
    def file(self) -> str | None:
        return self.parts[0] if len(self.parts) == 1 else None


def kept_offer(bronze: str, known: Mapping[str, Delivery], delivery: Delivery) -> KeptOffer:
    parts, part = [f"{bronze}/{delivery.raw}"], delivery
    while part.raw_after and not part.is_in_cells:
        part = known[part.raw_after]
        parts.append(f"{bronze}/{part.raw}")
    return KeptOffer(delivery.path, delivery.name or "", _digest_in(delivery), False, parts[::-1])


def keep(offer: Offer, bronze: str, earlier: Delivery | None = None) -> Kept:
    """`earlier` is the delivery that it may begin with."""
    with offer.open() as file:
        size, start = file.size(), known_start(offer, earlier)
        path = f"{RAW}/{offer.digest}" + (f".{start}" if start else "")
        with storage.create(f"{bronze}/{path}") as writer:
            for block in blocks(file.get_stream(start, size - start)):
                writer.write(block)
            offer.confirm_unchanged()
    return Kept(path, size, earlier.delivery if earlier and start else None)


def known_start(offer: Offer, earlier: Delivery | None) -> int:
    """How many of its first bytes are the earlier delivery's: all that it had, or none."""
    if not (earlier and earlier.raw and earlier.size):
        return 0
    with offer.open() as file:
        return earlier.size * (
            earlier.size < file.size() and file_digest(file.get_stream(0, earlier.size)) == earlier.digest
        )


def keep_cells(content: memoryview, bronze: str) -> str:
    path = f"{RAW}/{hashlib.sha256(content).hexdigest()}{CELLS}"
    with storage.create(f"{bronze}/{path}") as writer:
        writer.write(content)
    return path


def keep_twin(digest: str, bronze: str, path: str, size: int) -> Kept:
    """Of a file that entered bronze byte for byte."""
    storage.duplicate(f"{bronze}/{path}", f"{bronze}/{RAW}/{digest}")
    return Kept(f"{RAW}/{digest}", size)


def raw_problems(bronze: str, known: Mapping[str, Delivery]) -> Iterator[str]:
    hashed: dict[str | None, hashlib._Hash] = {None: hashlib.sha256()}
    for delivery in sorted((each for each in known.values() if each.raw), key=lambda each: each.size or 0):
        hashed[delivery.delivery] = digest = hashed[None if delivery.is_in_cells else delivery.raw_after].copy()
        try:
            for block in blocks(storage.open_file(f"{bronze}/{delivery.raw}")):
                digest.update(block)
        except FileNotFoundError:
            yield f"bronze/{delivery.raw}, the raw form of {delivery.label}, is missing."
            continue
        if digest.hexdigest() != _digest_in(delivery):
            yield f"bronze/{delivery.raw}, the raw form of {delivery.label}, was altered."


def _digest_in(delivery: Delivery) -> str:
    return (delivery.raw or "").removeprefix(f"{RAW}/").partition(".")[0]
