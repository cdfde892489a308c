"""One clear line for whatever went wrong."""

import errno
import os
import re
import traceback

from sluice.lakehouse.errors import SluiceError

INTERRUPTED = "Interrupted. The next run takes up the work."


def explain(error: BaseException) -> str:
    if os.environ.get("SLUICE_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    said = f"{error} {error.__cause__ or ''}"
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left on device" in said:
        return f"The disk is full{_at(said)}. Nothing is lost: make room, and run again."
    if isinstance(error, SluiceError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. Nothing is lost: split the input or add memory, and run again."
    if denied := re.search(r"Permission denied|Read-only file system|ACCESS_DENIED|403 Forbidden", said):
        return f"Cannot write or read{_at(said)}: {denied[0]}. Check the permissions, or choose another --lake."
    if isinstance(error, OSError) or type(error).__module__ in ("_internal", "deltalake.exceptions"):
        return f"Storage failed: {' '.join(str(error).split())[:400]}"
    # The text of an unforeseen error may quote a row, so only its kind and place are told.
    place = traceback.extract_tb(error.__traceback__)[-1:]
    where = f" in {os.path.basename(place[0].filename)}:{place[0].lineno}" if place else ""
    return f"Unexpected {type(error).__name__}{where}. Run again with SLUICE_DEBUG=1 for the traceback."


def _at(message: str) -> str:
    path = re.search(r"(?:s3://|(?<![\w:/])/)[^'\"`:\n]+", message)
    return f" at {path[0].strip()}" if path else ""
