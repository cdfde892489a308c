"""Problems that the user can mend."""

import difflib
from collections.abc import Iterable


class SluiceError(Exception):
    """A problem that the user can mend. The message names the cause and the way out. Exit code 1."""


def closest(name: str, candidates: Iterable[str]) -> str | None:
    by_folded = {candidate.casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    return by_folded[matches[0]] if matches else None


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    match = closest(name, candidates)
    return f" Did you mean {match}?" if match else ""
