"""The files and folders that a user's Python code reads, or looks for."""

import contextlib
import functools
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from sluice.lakehouse.contract.model import digest_of
from sluice.lakehouse.tables.data_files import file_digest

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/")
_noted: ContextVar[set[str] | None] = ContextVar("noted", default=None)


def is_own(path: str | None) -> bool:
    """The user's, and no part of Python or a library."""
    return path is not None and not path.startswith(_INSTALLED) and "/site-packages" not in path


def digests(paths: Iterable[str]) -> dict[str, str | None]:
    def digest(path: str) -> str | None:
        if os.path.isdir(path):
            return digest_of(sorted(os.listdir(path)))
        return file_digest(path)[:16] if os.path.isfile(path) else None

    return {path: digest(path) for path in sorted(paths)}


@contextlib.contextmanager
def noting(paths: set[str]) -> Iterator[None]:
    """Adds what this thread opens for reading or lists, and what it looks for in vain."""
    _listen()
    token, stat = _noted.set(paths), os.stat

    @functools.wraps(stat)
    def noting_stat(path: Any, **options: Any) -> os.stat_result:
        try:
            return stat(path, **options)
        except FileNotFoundError:
            _note(path)
            raise

    os.stat = noting_stat  # No audit event tells of it.
    try:
        yield
    finally:
        os.stat = stat
        _noted.reset(token)


@functools.cache
def _listen() -> None:
    def hear(event: str, details: tuple[Any, ...]) -> None:
        if (event == "open" and details[1] == "r") or event in ("os.listdir", "os.scandir"):
            _note(details[0] or ".")

    sys.addaudithook(hear)


def _note(place: Any) -> None:
    if (paths := _noted.get()) is None or isinstance(place, int):
        return
    frame: Any = sys._getframe(2)
    # What a library does as it is imported, and the search for modules, are none of the function's input.
    while frame and not is_own(frame.f_code.co_filename.replace("<frozen", _INSTALLED[0])):
        if "importlib" in frame.f_code.co_filename or "/pyspark/" in frame.f_code.co_filename:
            return
        frame = frame.f_back
    path = os.path.abspath(os.fsdecode(place))
    if is_own(path) and not path.startswith(_OF_THE_SYSTEM):
        paths.add(path)
