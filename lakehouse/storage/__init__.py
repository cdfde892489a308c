"""Files on a local disk or on S3, by one kind of address: an absolute path or an s3:// URL."""

import contextlib
import functools
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from sluice.lakehouse.errors import SluiceError

S3 = "s3://"
_SPOOL_BYTES = 160 * 2**20
_LOCAL = fs.LocalFileSystem()


def locate(path: str | os.PathLike[str], base: str = "") -> str:
    text = os.fspath(path)
    scheme, found, rest = text.partition("://")
    if text.lower().startswith("file:/"):
        return os.path.abspath(unquote(urlsplit(text).path))
    if not found and not re.match(r"[A-Za-z][\w+.-]+:/", text):
        return os.path.abspath(os.path.join(base, os.path.expanduser(text)))
    if scheme.lower() in ("s3", "s3a"):
        return S3 + rest.rstrip("/")
    raise SluiceError(f"Cannot use {text}: Sluice reads and writes local paths and s3:// URLs.")


def is_remote(uri: str) -> bool:
    return uri.startswith(S3)


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def s3_region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")


def s3_options() -> dict[str, str]:
    """What delta-rs and Sail need beyond the AWS settings that they read themselves."""
    endpoint = s3_endpoint()
    if not endpoint:
        return {}
    # Beside an endpoint, delta-rs would else look for credentials in the environment alone.
    chain = {} if os.environ.get("AWS_ACCESS_KEY_ID") else {"AWS_FORCE_CREDENTIAL_LOAD": "true"}
    return {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": str(endpoint.startswith("http://")).lower(), **chain}


@functools.cache
def _s3(endpoint: str | None, region: str | None) -> fs.FileSystem:
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def filesystem(uri: str) -> tuple[fs.FileSystem, str]:
    if is_remote(uri):
        return _s3(s3_endpoint(), s3_region()), uri.removeprefix(S3)
    return _LOCAL, uri


def open_file(uri: str) -> pa.NativeFile:
    system, path = filesystem(uri)
    return system.open_input_file(path)


def info(uri: str) -> fs.FileInfo:
    system, path = filesystem(uri)
    return system.get_file_info(path)


def is_a_place(uri: str) -> bool:
    """The path of a delivery may instead name a range of offsets, a version or a batch."""
    return uri.startswith(("/", S3))


def exists(uri: str) -> bool:
    """What is no place cannot have gone from it."""
    if not is_a_place(uri):
        return True
    try:
        return bool(info(uri).type != fs.FileType.NotFound)
    except PermissionError:
        return True


def real(uri: str) -> str:
    """With every link followed."""
    return os.path.realpath(uri) if uri.startswith("/") else uri


def list_files(uri: str) -> dict[str, fs.FileInfo]:
    """Every file below a folder, by its path from that folder."""
    system, path = filesystem(uri)
    found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
    return {item.path[len(path) + 1 :]: item for item in sorted(found, key=lambda item: item.path) if item.is_file}


def list_folders(uri: str) -> list[str]:
    system, path = filesystem(uri)
    found = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
    return sorted(item.base_name for item in found if item.type == fs.FileType.Directory)


@contextlib.contextmanager
def create(uri: str) -> Iterator[pa.NativeFile]:
    """A file that appears whole, or not at all."""
    system, path = filesystem(uri)
    if is_remote(uri):
        # An upload cannot be called off once it is open, so it starts only when the bytes are final.
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            sink = pa.PythonFile(spool, mode="w")
            yield sink
            spool.seek(0)
            with system.open_output_stream(path, compression=None) as stream:
                shutil.copyfileobj(spool, stream, 2**22)
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    unfinished = os.path.join(os.path.dirname(path), f".{uuid.uuid4().hex}.tmp")
    try:
        with system.open_output_stream(unfinished, compression=None) as stream:
            yield stream
        os.replace(unfinished, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(unfinished)


def duplicate(uri: str, to: str) -> None:
    """For files that never change. Where the disk has hard links, the second takes no room."""
    if not is_remote(uri):
        os.makedirs(os.path.dirname(to), exist_ok=True)
        with contextlib.suppress(OSError):
            os.link(uri, to)
            return
    with open_file(uri) as reader, create(to) as writer:
        writer.upload(reader, 4 * 2**20)


def remove_file(uri: str) -> None:
    system, path = filesystem(uri)
    system.delete_file(path)


def remove_folder(uri: str) -> None:
    system, path = filesystem(uri)
    system.delete_dir(path)


def empty_folder(uri: str) -> None:
    system, path = filesystem(uri)
    # What is left behind is restricted, and goes with the next run.
    with contextlib.suppress(OSError):
        system.delete_dir_contents(path, missing_dir_ok=True)
