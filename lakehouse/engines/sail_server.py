"""A Sail server that only this process can reach. Sail has no authentication, and listens on TCP alone.

It is given one connection, and then its port is closed. The client's bytes are relayed over that connection, because
gRPC cannot say beforehand from which port it will call.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import platform
import re
import select
import socket
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from sluice.lakehouse import storage
from sluice.lakehouse.errors import SluiceError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Address = tuple[str, int]
_LOOPBACK = "127.0.0.1"
_UNREACHABLE = "224.0.0.1"  # Linux lets TCP listen on a multicast address, and lets nobody connect to one.
_START_SECONDS = 60
_SO_ATTACH_FILTER, _EPOLL_CTL_ADD, _SOURCE_IP = 26, 1, 2**32 - 0x100000 + 12


class PrivateServer:
    def __init__(self) -> None:
        # Without a Linux kernel, as on macOS or in gVisor, the port is open until the connection stands.
        self._server = _new_server(_UNREACHABLE if _is_linux() else _LOOPBACK)
        self._server.start()
        try:
            self._link = _only_connection(self._server.listening_address)
        except BaseException:
            self._server.stop()
            raise

    def session(self) -> SparkSession:
        from pyspark.sql.connect.client import DefaultChannelBuilder
        from pyspark.sql.connect.session import SparkSession as ConnectSession

        door = socket.create_server((_LOOPBACK, 0))
        threading.Thread(target=self._relay, args=(door,), daemon=True).start()
        # There is no second connection, so the first must not be given up when it is idle, nor tried again.
        options = [("grpc.client_idle_timeout_ms", 2**31 - 1), ("grpc.enable_http_proxy", 0)]
        session = ConnectSession(DefaultChannelBuilder(f"sc://{_LOOPBACK}:{door.getsockname()[1]}", options))
        session.client.set_retry_policies([])
        return cast("SparkSession", session)

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)
        self._server.stop()

    def _relay(self, door: socket.socket) -> None:
        with self._link, _own_caller(door) as client:
            client.setblocking(True)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=_copy, args=(self._link, client), daemon=True)
            answers.start()
            _copy(client, self._link)
            answers.join()


def _new_server(host: str) -> Any:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    settings = {
        "RUST_LOG": "off",  # Its log quotes row values.
        "SAIL_RUNTIME__MEMORY_POOL__TYPE": "greedy",
        "SAIL_RUNTIME__MEMORY_POOL__GREEDY__MAX_SIZE": str(memory // 2),
        "SAIL_RUNTIME__STACK_SIZE": str(256 * 2**20),  # A deep plan would else end the process.
        "SAIL_PARQUET__MAX_ROW_GROUP_SIZE": str(2**17),  # It holds one in memory for each folder that it writes.
        "SAIL_PARQUET__DICTIONARY_PAGE_SIZE_LIMIT": str(2**16),
        "SAIL_SPARK__SESSION_TIMEOUT_SECS": "86400",
        **storage.s3_options(),
    }
    for name, value in settings.items():
        os.environ.setdefault(name, value)

    from pysail.spark import SparkConnectServer

    return SparkConnectServer(host, 0)


def _is_linux() -> bool:
    """Whether the kernel tells what an event loop waits for."""
    if not hasattr(select, "epoll"):
        return False
    with select.epoll() as loop, socket.socket() as probe, contextlib.suppress(FileNotFoundError):
        loop.register(probe)
        return " ino:" in Path(f"/proc/self/fdinfo/{loop.fileno()}").read_text()
    return False


def _copy(source: socket.socket, sink: socket.socket) -> None:
    block = memoryview(bytearray(2**18))
    with contextlib.suppress(OSError):
        while size := source.recv_into(block):
            sink.sendall(block[:size])
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _own_caller(door: socket.socket) -> socket.socket:
    """The first that is this process. Nothing that others send is read."""
    with door:
        while True:
            with contextlib.suppress(ConnectionError):
                caller, origin = door.accept()
                if any((here, there) == (origin, door.getsockname()) for _, here, there in _sockets()):
                    return caller
                caller.close()


def _only_connection(address: Address) -> socket.socket:
    link = socket.socket()
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.settimeout(_START_SECONDS)
    link.bind((_LOOPBACK, 0))
    [descriptor] = (number for number, here, there in _sockets() if here == address and there is None)
    if address[0] == _UNREACHABLE:
        with socket.socket() as listener:
            _hear_only(listener, link.getsockname())
            listener.bind((_LOOPBACK, 0))
            listener.listen()
            listener.setblocking(False)
            address = listener.getsockname()
            _put_in_place(listener, descriptor)
    link.connect(address)
    link.recv(1, socket.MSG_PEEK)  # Sail speaks first, once it has taken the call.
    link.settimeout(None)
    with socket.socket() as closed:
        os.dup2(closed.fileno(), descriptor, inheritable=False)
    if any(here == address and there != link.getsockname() for _, here, there in _sockets()):
        raise SluiceError("Another program connected to the engine while it started. Run again.")
    return link


def _hear_only(listener: socket.socket, caller: Address) -> None:
    """A socket filter: the kernel drops the packets of any other address or port."""
    load_word, load_half, equals, keep = 0x20, 0x28, 0x15, 0x06
    steps = [
        (load_word, 0, 0, _SOURCE_IP),
        (equals, 0, 3, int.from_bytes(socket.inet_aton(caller[0]))),
        (load_half, 0, 0, 0),
        (equals, 0, 1, caller[1]),
        (keep, 0, 0, 2**32 - 1),
        (keep, 0, 0, 0),
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))


def _put_in_place(listener: socket.socket, descriptor: int) -> None:
    """Of Sail's own. Its event loop must be woken for the new one as it would have been for the old."""
    inode = os.fstat(descriptor).st_ino
    entry = re.compile(rf"tfd: +{descriptor} events: +(\w+) data: +(\w+) .* ino:{inode:x} ")
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            is_a_loop = os.readlink(f"/proc/self/fd/{number}") == "anon_inode:[eventpoll]"
            if is_a_loop and (found := entry.search(Path(f"/proc/self/fdinfo/{number}").read_text())):
                os.dup2(listener.fileno(), descriptor, inheritable=False)
                layout = "=IQ" if platform.machine() == "x86_64" else "@IQ"
                event = struct.pack(layout, int(found[1], 16), int(found[2], 16))
                if ctypes.CDLL(None).epoll_ctl(int(number), _EPOLL_CTL_ADD, descriptor, event) == 0:
                    return
    raise SluiceError("Sail's port cannot be closed to other users on this machine. Use --engine spark.")


def _sockets() -> Iterator[tuple[int, Address, Address | None]]:
    """Those of this process: the descriptor, its own address and its peer's."""
    for number in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            borrowed, there = socket.socket(fileno=number), None
            try:
                if borrowed.family in (socket.AF_INET, socket.AF_INET6):
                    with contextlib.suppress(OSError):
                        there = _plain(borrowed.getpeername())
                    yield number, _plain(borrowed.getsockname()), there
            finally:
                borrowed.detach()


def _plain(address: Address) -> Address:
    return address[0].removeprefix("::ffff:"), address[1]
