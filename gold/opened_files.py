"""The files, folders and environment variables that a user's Python code reads, or looks for."""

import contextlib
import functools
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from stat import S_ISREG
from typing import Any

from sluice.lakehouse.contract.model import digest_of
from sluice.lakehouse.tables.data_files import file_digest

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/")
_OUTSIDE = "(what cannot be followed)"  # It never counts as the same.
_noted: ContextVar[set[str] | None] = ContextVar("noted", default=None)


def is_own(path: str | None) -> bool:
    """The user's, and no part of Python or a library."""
    return path is not None and not path.startswith(_INSTALLED) and "/site-packages" not in path


def digests(paths: Iterable[str]) -> dict[str, str | None]:
    def digest(path: str) -> str | None:
        if path == _OUTSIDE:
            return os.urandom(8).hex()
        if path.startswith("$"):
            return digest_of(path, os.environ.get(path[1:]))
        if os.path.isdir(path):
            return digest_of(sorted(os.listdir(path)))
        return file_digest(path)[:16] if os.path.isfile(path) else None

    return {path: digest(path) for path in sorted(paths)}


@contextlib.contextmanager
def noting(paths: set[str]) -> Iterator[None]:
    """Adds what this thread opens for reading, lists or looks for, and as $NAME the variables that it reads."""
    _listen()
    stat, expanduser, variable = os.stat, os.path.expanduser, type(os.environ).__getitem__

    def noting_stat(path: Any, **options: Any) -> os.stat_result:
        try:
            found = stat(path, **options)
        except FileNotFoundError:
            _note(path)
            raise
        if S_ISREG(found.st_mode):
            _note(path)
        return found

    def noting_expanduser(path: Any) -> Any:
        # pyarrow and Polars open files outside Python, but pass their paths through here.
        if os.path.isfile(expanded := expanduser(path)):
            _note(expanded)
        return expanded

    def noting_variable(environment: Any, name: str) -> Any:
        if (
            (noted := _noted.get()) is not None
            and environment is os.environ
            and _is_asked_by_the_user(sys._getframe(1))
        ):
            noted.add(f"${name}")
        return variable(environment, name)

    # No audit event tells of these.
    watched = ((os, "stat", noting_stat), (os.path, "expanduser", noting_expanduser))
    with contextlib.ExitStack() as undo:
        for owner, name, stand_in in (*watched, (type(os.environ), "__getitem__", noting_variable)):
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, stand_in)
        undo.callback(_noted.reset, _noted.set(paths))
        yield


def _is_asked_by_the_user(frame: Any) -> bool:
    while frame.f_code.co_filename.startswith("<frozen"):
        frame = frame.f_back
    return is_own(frame.f_code.co_filename) and not frame.f_globals.get("__name__", "").startswith("sluice.")


@functools.cache
def _listen() -> None:
    def hear(event: str, details: tuple[Any, ...]) -> None:
        if (event == "open" and details[1] == "r") or event in ("os.listdir", "os.scandir"):
            _note(details[0] or ".")
        elif event in ("sqlite3.connect", "socket.connect", "subprocess.Popen"):
            _note(None)

    sys.addaudithook(hear)


def _note(place: Any) -> None:
    """None is a database, a server or a program."""
    if (paths := _noted.get()) is None or isinstance(place, int):
        return
    frame: Any = sys._getframe(2)
    # What a library does as it is imported, and the search for modules, are none of the function's input.
    while frame and not is_own(frame.f_code.co_filename.replace("<frozen", _INSTALLED[0])):
        if "importlib" in frame.f_code.co_filename or "/pyspark/" in frame.f_code.co_filename:
            return
        frame = frame.f_back
    path = _OUTSIDE if place is None else os.path.abspath(os.fsdecode(place))
    if is_own(path) and not path.startswith(_OF_THE_SYSTEM):
        paths.add(path)
