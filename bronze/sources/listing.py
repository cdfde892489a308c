"""Finding the files that a run is given."""

import contextlib
import fcntl
import fnmatch
import functools
import glob
import os
import re
import signal
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from os.path import dirname

from pyarrow.fs import FileType

from sluice.bronze.sources.base import changed
from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError

# Markers, hidden files, and the names that tools use while they write.
_IGNORED = re.compile(
    r"^[._]|^~\$|~$|^(thumbs\.db|desktop\.ini|success)$|\._copying_$"
    r"|\.(tmp|temp|part|partial|filepart|crdownload|download|inprogress|swp|bak|orig|lock|crc|done|ok|ready|md5|sha256)$",
    re.IGNORECASE,
)
_WILDCARD = re.compile(r"[*?\[]")
_LOG = "_delta_log"

Tell = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Found:
    path: str
    stamp: str  # changes whenever the bytes may have
    changed_at: float
    name: str = ""  # its path from the folder that was given

    @property
    def size(self) -> int:
        return int(self.stamp.partition(":")[0])

    @property
    def modified_at(self) -> float:
        """A copy may keep it."""
        return self.changed_at if storage.is_remote(self.path) else int(self.stamp.split(":")[1]) / 1e9

    def confirm_unchanged(self) -> None:
        if (now := _look(self.path)) is None or now.stamp != self.stamp:
            raise changed(self.path)


def find_files(places: Iterable[str], must_exist: bool, tell: Tell = lambda _: None) -> list[Found]:
    """Files, folders and globs, in the order given and by name within each."""
    found: dict[str, Found] = {}
    for place in places:
        about = storage.info(place)
        is_pattern = about.type == FileType.NotFound and bool(_WILDCARD.search(place))
        root = fixed_part(place) if is_pattern else place.rpartition("/")[0] if about.is_file else place
        if not about.is_file and _is_a_table(root):
            raise SluiceError(
                f"{root} is a Delta table, whose files are not its rows. Export it to Parquet, and give that."
            )
        if about.is_file:
            listed = list(filter(None, [_look(place)]))
        elif about.type == FileType.NotFound and not is_pattern:
            listed = []
        else:
            listed = list((_remote if storage.is_remote(place) else _local)(root, place, tell))
        if must_exist and not listed and about.type != FileType.Directory:
            raise SluiceError(f"No file found at {place}. Check the path.")
        if not listed and not storage.exists(root):
            tell(f"warning: The source {root} does not exist. If files are due, check the path and its mount.")
        for file in sorted(listed, key=lambda file: file.path):
            found.setdefault(file.path, replace(file, name=file.path[len(root) + 1 :]))
    return list(found.values())


def fixed_part(place: str) -> str:
    """A glob's folder, or the place itself."""
    fixed, *rest = _WILDCARD.split(place)
    return fixed.rpartition("/")[0] if rest else place


def _is_a_table(folder: str) -> bool:
    return storage.exists(f"{folder}/{_LOG}")


def _pass_over(table: str, tell: Tell) -> None:
    # A lake inside the landing folder must not be fed to itself, and needs no word.
    feeds = (table.rsplit("/", up)[0] for up in (1, 2))
    if not any(_is_a_table(f"{feed}/ledger/runs") for feed in feeds):
        tell(f"warning: {table} is a Delta table, and is passed over. To load its rows, export them to Parquet.")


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


def _local(root: str, place: str, tell: Tell) -> Iterator[Found]:
    matches = [place] if place == root else glob.glob(place, recursive=True)
    is_in_a_table = functools.cache(lambda at: len(at) > len(root) and (_is_a_table(at) or is_in_a_table(dirname(at))))
    for match in (each.rstrip("/") for each in matches):
        if _is_wanted(match[len(root) + 1 :]) and not is_in_a_table(dirname(match)):
            yield from filter(None, map(_look, _walk(match, tell) if os.path.isdir(match) else [match]))


def _walk(folder: str, tell: Tell) -> list[str]:
    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    paths, visited = [], set[str]()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if _LOG in folders:
            _pass_over(parent, tell)
        is_skipped = _LOG in folders or (real := os.path.realpath(parent)) in visited
        visited.update(() if is_skipped else [real])
        folders[:] = [] if is_skipped else sorted(name for name in folders if not _IGNORED.search(name))
        paths += [] if is_skipped else [f"{parent}/{name}" for name in names if not _IGNORED.search(name)]
    return paths


def _is_wanted(relative: str) -> bool:
    return not any(_IGNORED.search(part) for part in relative.split("/"))


def _remote(root: str, place: str, tell: Tell) -> Iterator[Found]:
    listed, pattern = storage.list_files(root), place[len(root) + 1 :].split("/") if place != root else []
    tables = tuple({path.partition(f"{_LOG}/")[0] for path in listed if f"/{_LOG}/" in path})
    for table in sorted(table for table in tables if _matches(table.split("/")[:-1], pattern)):
        _pass_over(f"{root}/{table[:-1]}", tell)
    for relative, about in listed.items():
        if _is_wanted(relative) and not relative.startswith(tables) and _matches(relative.split("/"), pattern):
            yield _remote_file(f"{root}/{relative}", about.size, about.mtime_ns)


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """As on a disk: * stays within a name, ** spans any number of folders, and a folder gives all that is in it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return any(_matches(parts[start:], pattern[1:]) for start in range(len(parts)))
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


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
