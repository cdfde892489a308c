"""Knowing a file by its content. A file that has not changed since it was last seen is not read again."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from sluice.bronze.sources.files import Found, is_being_written
from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import file_digest

# A file could change again within one tick of its clock, and keep its stamp.
_LOCAL_TICK_SECONDS, _REMOTE_TICK_SECONDS = 0.02, 2.0


@dataclass(frozen=True, slots=True)
class Sighting:
    path: str
    stamp: str
    digest: str


class StillWritten(SluiceError):
    """The file is not complete yet."""


def identify(run: Run, files: Sequence[Found]) -> dict[Found, str | SluiceError]:
    records = Records(run.lake.sightings, Sighting)
    seen = {(sighting.path, sighting.stamp): sighting.digest for sighting in records.read()}
    unseen = [file for file in files if (file.path, file.stamp) not in seen]
    if unseen:
        run.engine.warm()
    started = time.time()
    read = dict(zip(unseen, run.engine.each(_digest, unseen), strict=True))
    lasting = [
        Sighting(file.path, file.stamp, digest)
        for file, digest in read.items()
        if isinstance(digest, str)
        and started - file.changed_at > (_REMOTE_TICK_SECONDS if storage.is_remote(file.path) else _LOCAL_TICK_SECONDS)
    ]
    if lasting:
        records.append(run.author, lasting)
    return {file: read.get(file) or seen[file.path, file.stamp] for file in files}


def _digest(file: Found) -> str | SluiceError:
    if is_being_written(file.path):
        return StillWritten(f"{file.path} is still being written. Run again when it is complete.")
    try:
        digest = file_digest(file.path)
        file.confirm_unchanged()
    except FileNotFoundError:
        return file.changed()
    except PermissionError:
        return SluiceError(f"{file.path} may not be read by this user. Change its permissions.")
    except SluiceError as error:
        return error
    return digest
