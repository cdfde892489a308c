"""One writer per feed. The lock of a process that died frees itself."""

import contextlib
import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError

_POLL_SECONDS = 0.1


class LockHeld(SluiceError):
    """Another process held the lock for as long as this one would wait."""


class Lock(Protocol):
    def try_acquire(self, holder: str) -> bool: ...
    def is_held(self) -> bool: ...
    def holder(self) -> str: ...
    def confirm(self) -> None: ...
    def release(self) -> None: ...


class _FileLock:
    """The kernel holds it, for exactly as long as the process lives."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._descriptor = -1

    def try_acquire(self, holder: str) -> bool:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with contextlib.suppress(PermissionError):  # Another user made the file. The lock holds all the same.
                self._path.write_text(holder)
        except OSError as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                return False
            raise
        self._descriptor = descriptor
        return True

    def is_held(self) -> bool:
        try:
            with self._path.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except (BlockingIOError, PermissionError):
            return True
        return False

    def holder(self) -> str:
        return self._path.read_text()

    def confirm(self) -> None:
        if not self._path.exists() or not os.path.samestat(os.fstat(self._descriptor), self._path.stat()):
            raise SluiceError(f"The lock {self._path} was removed, so this run may not commit. Run again.")

    def release(self) -> None:
        os.close(self._descriptor)


def lock_at(uri: str) -> Lock:
    if storage.is_remote(uri):
        from sluice.lakehouse.storage.s3_lease import S3Lease

        return S3Lease(uri)
    return _FileLock(uri)


@contextlib.contextmanager
def locked(uri: str, holder: str, wait_seconds: float, tell: Callable[[str], None] = lambda _: None) -> Iterator[Lock]:
    lock = lock_at(uri)
    deadline, told = time.monotonic() + wait_seconds, False
    while not lock.try_acquire(f"{holder}, process {os.getpid()} on {socket.gethostname()}"):
        if time.monotonic() >= deadline:
            raise LockHeld(f"The feed is locked by {lock.holder()}. Run again later, or wait longer with --wait.")
        if not told:
            tell(f"Waiting for {lock.holder()}.")
            told = True
        time.sleep(_POLL_SECONDS * (10 if storage.is_remote(uri) else 1))
    try:
        yield lock
    finally:
        lock.release()
