"""Finding values in text by their keyed digests alone. A short hash picks candidates, and the digest decides."""

from __future__ import annotations

import contextlib
import hmac
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ERASED = "erased"  # what stands in the place of text that was taken out
_LONG = 8  # A shorter value counts only between separators: 17 is not in 17.50, nor in a date.
_HINT_BITS = 22
_IS_WORD = np.array([bytes([code]).isalnum() for code in range(256)])
_SEPARATES = np.array([code in b" \t\r\n,;|\"'=()[]{}<>\\" for code in range(256)])
_GOES_BACK, _GOES_ON = re.compile(rb"\w[._+-]"), re.compile(rb"[.-]\w")  # mary.ann@x.org, ann@x.org.uk
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)

Fingerprint = tuple[int, int, str]  # a value's size, its short hash and its digest
Text: TypeAlias = "pa.Array | pa.ChunkedArray"


@dataclass(frozen=True)
class Fingerprints:
    key: bytes
    entries: frozenset[Fingerprint] = frozenset()
    is_loose: bool = False  # An address counts also within a longer one, as it may stand in a file's name.

    def __bool__(self) -> bool:
        return bool(self.entries)

    def __or__(self, other: Fingerprints) -> Fingerprints:
        return replace(self, entries=self.entries | other.entries)

    @property
    def loose(self) -> Fingerprints:
        return replace(self, is_loose=True)

    def of(self, values: Iterable[str]) -> Fingerprints:
        """Under the same key."""
        entries = []
        for value in (each.strip().encode() for each in values):
            [hint] = _hints(_words(pa.array([value], pa.large_binary())), np.zeros(1, np.int64), len(value))
            entries.append((len(value), int(hint), self.digest(value)))
        return Fingerprints(self.key, frozenset(entries))

    def digest(self, value: bytes) -> str:
        # An address or a name is the same in any letter case. An id need not be.
        return self.exact(value.decode(errors="replace").lower().encode() if b"@" in value or b" " in value else value)

    def exact(self, value: bytes) -> str:
        return hmac.digest(self.key, value, "sha256")[:16].hex()

    def equals(self, text: Text) -> np.ndarray:
        return self._rows(text, is_whole=True)

    def within(self, text: Text) -> np.ndarray:
        return self._rows(text, is_whole=False)

    def scrubbed(self, text: str) -> str:
        content, parts, done = text.encode(errors="replace"), [], 0
        for _, start, end in sorted(self._spans(pa.array([content]), False)) if self else ():
            parts += [content[done:start], ERASED.encode()] if start >= done else []
            done = max(done, end)
        return b"".join([*parts, content[done:]]).decode() if parts else text

    def _rows(self, text: Text, is_whole: bool) -> np.ndarray:
        found = np.zeros(len(text), bool)
        if self and text.null_count < len(text):
            found[[row for row, _, _ in self._spans(text, is_whole)]] = True
        return found

    @cached_property
    def _by_size(self) -> dict[int, tuple[np.ndarray, set[str]]]:
        grouped = defaultdict(list)
        for entry in self.entries:
            grouped[entry[0]].append(entry)
        return {size: (np.array([e[1] for e in own]), {e[2] for e in own}) for size, own in grouped.items()}

    def _spans(self, text: Text, is_whole: bool) -> Iterator[tuple[int, int, int]]:
        """The row of each match, and where it begins and ends in that row's bytes."""
        cells = text.cast(pa.large_binary()).fill_null(b"")
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        (content, offsets), words, bounds = _bytes(cells), _words(cells), {}
        for size, (hints, digests) in self._by_size.items():
            if is_whole:
                starts = offsets[:-1][np.diff(offsets) == size]
            else:
                if (is_long := size >= _LONG) not in bounds:
                    bounds[is_long] = _bounds(content, offsets, is_long)
                begins, ends = bounds[is_long]
                starts = np.flatnonzero(begins[:-size] & ends[size:])
            starts = starts[np.isin(_hints(words, starts, size), hints, kind="table")]
            for start, row in zip(
                starts.tolist(), (np.searchsorted(offsets, starts, "right") - 1).tolist(), strict=True
            ):
                first, end, last = offsets[row], start + size, offsets[row + 1]
                value = content[start:end].tobytes()
                if end > last or self.digest(value) not in digests:
                    continue
                before, after = (
                    content[max(start - 2, first) : start].tobytes(),
                    content[end : min(end + 2, last)].tobytes(),
                )
                if (
                    self.is_loose
                    or b"@" not in value
                    or not (_GOES_BACK.fullmatch(before) or _GOES_ON.fullmatch(after))
                ):
                    yield row, start - first, end - first


def _bytes(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.frombuffer(cells.buffers()[1], np.int64, len(cells) + 1, 8 * cells.offset)
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def _words(cells: pa.Array) -> np.ndarray:
    """The eight bytes from each place on, in lower case, as one number."""
    content, offsets = _bytes(cells)
    lower = _LOWER[content]
    if len(content) and content.max() > 127:
        with contextlib.suppress(pa.ArrowInvalid):
            # Only where that moves no byte. Few letters have capitals of another length.
            folded = pc.utf8_lower(cells.cast(pa.large_string())).cast(pa.large_binary())
            fits = pa.array(np.diff(_bytes(folded)[1]) == np.diff(offsets))
            lower = _LOWER[_bytes(pc.if_else(fits, folded, cells))[0]]
    return np.ndarray(len(content) + 1, "<u8", np.concatenate([lower, np.zeros(8, np.uint8)]), strides=(1,))


def _hints(words: np.ndarray, starts: np.ndarray, size: int) -> np.ndarray:
    mixed = np.zeros(len(starts), np.uint64)
    for at in range(0, size, 8):
        mixed ^= words[starts + at] & np.uint64(2 ** (8 * min(size - at, 8)) - 1)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return (mixed >> np.uint64(64 - _HINT_BITS)).astype(np.int32)


def _bounds(content: np.ndarray, offsets: np.ndarray, is_long: bool) -> tuple[np.ndarray, np.ndarray]:
    """Where a value may begin, and where one may end."""
    is_gap = ~_IS_WORD[content] if is_long else _SEPARATES[content]
    begins, ends = np.append(True, is_gap), np.append(is_gap, True)
    # In JSON, a value may follow an escape such as \\t, or the colon after a name.
    begins[2:] |= (content[:-1] == ord("\\")) | ((content[:-1] == ord('"')) & (content[1:] == ord(":")))
    begins[offsets] = ends[offsets] = True
    return begins, ends
