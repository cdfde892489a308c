"""Names that a contract accepts, from the names that files use."""

import os
import re
import unicodedata
from collections.abc import Collection, Sequence

from sqlglot.dialects.spark import Spark

from sluice.lakehouse.contract.model import name_key
from sluice.lakehouse.contract.references import RESERVED_COLUMNS
from sluice.lakehouse.sql.text import quoted

_VALID = re.compile(r"[^\W\d_]\w*")
_MAX_LENGTH = 100
_KEYWORDS = {word for phrase in Spark.Tokenizer.KEYWORDS for word in phrase.lower().split()} | {"user", "cast", "to"}


def words(name: str) -> list[str]:
    """`PULocationID` is pu, location and id."""
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", spaced.lower())


def column_names(given: Sequence[str]) -> dict[str, str]:
    """For each name in the files, one that is valid and that matches no other column of theirs."""
    taken, names = set(map(name_key, given)), {}
    has_status = "status" in taken
    for position, original in enumerate(given, 1):
        name = original if _VALID.fullmatch(original) else "_".join(words(original))
        name = name[:_MAX_LENGTH] or f"column_{position}"
        if not _VALID.fullmatch(name):
            name = f"column_{name}"
        if name.casefold() in RESERVED_COLUMNS or (has_status and name.casefold() == "source_status"):
            name = f"source_{name}"
        if name_key(name) != name_key(original):
            name = unused(name, taken)
            taken.add(name_key(name))
        names[original] = name
    return names


def unused(name: str, taken_keys: Collection[str]) -> str:
    numbered = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken_keys) + 2))
    return next(each for each in numbered if name_key(each) not in taken_keys)


def aliases(name: str, original: str) -> list[str]:
    return [] if name_key(name) == name_key(original) else [original]


def feed_name(text: str) -> str:
    """Without the digits that tell one delivery from the next."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    undated = re.split(r"(?<=[a-z])[\W_]+\d", plain.lower())[0]
    return "_".join(re.findall(r"[a-z][a-z\d]*", undated))[:_MAX_LENGTH] or "feed"


def feed_name_of(place: str) -> str:
    fixed = re.split(r"[*?\[]", place)[0].rstrip("/")
    return feed_name(os.path.basename(fixed).split(".")[0])


def in_sql(name: str) -> str:
    return name if name.isascii() and name.lower() not in _KEYWORDS else quoted(name)
