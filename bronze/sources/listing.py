"""Finding the files that a run is given."""

import contextlib
import fcntl
import fnmatch
import glob
import os
import re
import signal
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sluice.bronze.sources.base import changed
from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError

# Markers, hidden files, and the names that tools use while they write.
_IGNORED = re.compile(
    r"^[._]|^~\$|~$|^(thumbs\.db|desktop\.ini|success)$|\._copying_$"
    r"|\.(tmp|temp|part|partial|filepart|crdownload|download|inprogress|swp|lock|crc|done|ok|ready|md5|sha256)$",
    re.IGNORECASE,
)
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True, slots=True)
class Found:
    path: str
    stamp: str  # changes whenever the bytes may have
    changed_at: float

    def confirm_unchanged(self) -> None:
        if (now := _look(self.path)) is None or now.stamp != self.stamp:
            raise changed(self.path)


def find_files(places: Iterable[str], must_exist: bool) -> list[Found]:
    """Files, folders and globs, in the order given and by name within each."""
    found: dict[str, Found] = {}
    for place in places:
        files = sorted(_remote(place) if storage.is_remote(place) else _local(place), key=lambda file: file.path)
        if must_exist and not files and (storage.is_remote(place) or not os.path.isdir(place)):
            raise SluiceError(f"No file found at {place}. Check the path.")
        found.update((file.path, file) for file in files)
    return list(found.values())


def _look(path: str) -> Found | None:
    if storage.is_remote(path):
        about = storage.info(path)
        return _remote_file(path, about.size, about.mtime_ns) if about.is_file else None
    try:
        now = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    # A copy can keep size and modification time. It cannot keep the change time.
    stamp = f"{now.st_size}:{now.st_mtime_ns}:{now.st_ctime_ns}"
    return Found(path, stamp, now.st_ctime) if stat.S_ISREG(now.st_mode) else None


def _remote_file(path: str, size: int, modified_ns: int) -> Found:
    seconds = modified_ns // 10**9  # A listing may be more exact than a look at one object.
    return Found(path, f"{size}:{seconds}", seconds + 1)


def _local(place: str) -> Iterator[Found]:
    if os.path.exists(place):
        paths = _walk(place) if os.path.isdir(place) else [place]
    else:
        fixed = os.path.dirname(_WILDCARD.split(place)[0])
        matches = [path for path in glob.glob(place, recursive=True) if _is_wanted(os.path.relpath(path, fixed))]
        paths = [inner for path in matches for inner in (_walk(path) if os.path.isdir(path) else [path])]
    return (file for path in paths if (file := _look(path)))


def _walk(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    paths = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        # A lake inside the landing folder must not be fed to itself.
        is_a_table = "_delta_log" in folders
        folders[:] = [] if is_a_table else [name for name in folders if not _IGNORED.search(name)]
        paths += [] if is_a_table else [f"{parent}/{name}" for name in names if not _IGNORED.search(name)]
    return paths


def _is_wanted(relative: str) -> bool:
    return not any(_IGNORED.search(part) for part in relative.split("/"))


def _remote(place: str) -> Iterator[Found]:
    is_pattern = bool(_WILDCARD.search(place))
    if not is_pattern and (file := _look(place)):
        yield file
        return
    folder = _WILDCARD.split(place)[0].rpartition("/")[0] if is_pattern else place
    for relative, about in storage.list_files(folder).items():
        path = f"{folder}/{relative}"
        if _is_wanted(relative) and (not is_pattern or fnmatch.fnmatchcase(path, place)):
            yield _remote_file(path, about.size, about.mtime_ns)


def is_being_written(path: str) -> bool:
    """Linux refuses a read lease on a file that some process has open for writing."""
    if storage.is_remote(path) or not hasattr(fcntl, "F_SETLEASE"):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        # A writer that comes during the lease sends a signal. This one is ignored, where SIGIO would kill.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
    return False
