"""The order of files whose changes have no sequence, and so count as they arrive."""

import itertools
import re
from collections.abc import Sequence

from sluice.bronze.sources.listing import Found
from sluice.lakehouse.errors import SluiceError

_FULL_LOAD = re.compile(r"/LOAD[0-9A-F]{8}\.[^/]*$")
_SLACK_SECONDS = 2  # Files that are copied together get their times in any order.


def by_name(files: Sequence[Found]) -> list[Found]:
    """With 9 before 10, and a full load of AWS DMS before its changes."""

    def rank(file: Found) -> tuple[bool, str]:
        return not _FULL_LOAD.search(file.path), re.sub(r"\d+", lambda digits: digits[0].zfill(40), file.path)

    return sorted(files, key=rank)


def require_a_clear_order(new: Sequence[Found]) -> None:
    """Names that differ only in their numbers tell it, unless a time says otherwise. Others need the times too."""
    for one, other in itertools.pairwise(new):
        lead = other.modified_at - one.modified_at
        are_numbered = re.sub(r"\d+", "", one.path) == re.sub(r"\d+", "", other.path) or _FULL_LOAD.search(one.path)
        if lead < -_SLACK_SECONDS or not (are_numbered or lead > _SLACK_SECONDS):
            raise SluiceError(
                f"The names and times of {one.path} and {other.path} do not tell whose changes are newer. Name the new "
                "files with --files, oldest first, or give the contract a sequence."
            )
