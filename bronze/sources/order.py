"""The order of files whose changes have no sequence, and so count as they arrive."""

import re
from collections.abc import Sequence

from sluice.bronze.sources.listing import Found
from sluice.lakehouse.errors import SluiceError

_SLACK_SECONDS = 2  # Files that are copied together get their times in any order.


def by_name(files: Sequence[Found]) -> list[Found]:
    """With 9 before 10."""
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(40), file.path))


def require_a_clear_order(new: Sequence[Found]) -> None:
    newest = None
    for file in new:
        if newest and file.changed_at < newest.changed_at - _SLACK_SECONDS:
            raise SluiceError(
                f"{newest.path} comes before {file.path} by its name, and after it by its time, so it is unclear whose "
                "changes are newer. Name these files with --files, oldest first, or give the contract a sequence."
            )
        newest = file if not newest or file.changed_at > newest.changed_at else newest
