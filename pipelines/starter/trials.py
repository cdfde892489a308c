"""Trying a type on a column of the samples, with the conversion that a run uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.values.conversion import Spelling, convert
from sluice.bronze.values.numbers import NumberSpelling
from sluice.bronze.values.spellings import Spellings, decide
from sluice.lakehouse.contract.model import Column
from sluice.lakehouse.tables.arrays import only_where
from sluice.pipelines.starter import meanings
from sluice.pipelines.starter.samples import Sample

NULL_WORDS = ("null", "none", "nil", "na", "n/a", "#n/a", "nan", "nat", "\\n", "-", "--")
_PLACEHOLDERS = pa.array([*NULL_WORDS, "error", "unknown", "missing", "invalid", "tbd", "?", "#value!", "#div/0!"])
_GLANCE = 500
_DOUBLE = Column(type="double")


@dataclass(frozen=True)
class Trial:
    column: Column
    values: pa.Array  # of all samples, end to end
    misfits: pa.Array  # true where a value did not convert
    words: pa.Array  # the misfits that were text

    @property
    def fitting(self) -> int:
        return int(len(self.values) - self.values.null_count)

    @property
    def holds(self) -> bool:
        """Stand-ins such as ERROR do not speak against a type. Other words do a little, and values with digits more."""
        others = _without_placeholders(self.words)
        against = self.misfits.true_count - len(self.words) + len(others)
        with_digits = pc.match_substring_regex(others, r"\d").true_count
        return bool(self.fitting and 2 * against <= self.fitting and 9 * with_digits <= self.fitting)


class Trials:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        self.numbers = [_number_spellings(sample) for sample in samples]

    def attempt(self, key: str, column: Column) -> Trial:
        """Where a column is no text, the usual words for no value become its `nulls`."""
        values, misfits, words, nulls = [], [], [], set[str]()
        for sample, numbers in zip(self.samples, self.numbers, strict=True):
            raw = sample.values.get(key, pa.nulls(sample.rows))
            if column.type != "string" and sample.is_text(key):
                is_a_word = pc.is_in(pc.utf8_lower(raw), pa.array(NULL_WORDS))
                nulls.update(raw.filter(is_a_word).unique().to_pylist())
                raw = only_where(pc.invert(is_a_word), raw)
            spelling = Spelling(numbers.of.get(key, Spelling()).number, column.format)
            values.append(convert(raw, column, spelling))
            misfits.append(pc.and_(raw.is_valid(), values[-1].is_null()))
            words.append(raw.filter(misfits[-1]) if sample.is_text(key) else pa.array([], pa.string()))
        column = column.model_copy(update={"nulls": sorted(nulls) or None})
        return Trial(column, *map(pa.concat_arrays, (values, misfits, words)))

    def symbols(self, key: str) -> set[str]:
        """The currency symbols that would be dropped, unless a column tells the currencies apart."""
        if any(map(meanings.is_currency, (name for sample in self.samples for name in sample.names.values()))):
            return set()
        return {numbers.of[key].number.symbol for numbers in self.numbers if key in numbers.of} - {""}

    def has_unclear_mark(self, key: str) -> bool:
        return any(key in numbers.of and numbers.of[key].number.mark is None for numbers in self.numbers)


def glance(texts: pa.Array) -> pa.Array:
    """A few values from all over a column. They rule most types out, which spares parsing the rest."""
    real = _without_placeholders(texts.drop_null())
    return real[:: max(1, len(real) // _GLANCE)]


def mostly(texts: pa.Array, column: Column, spelling: Spelling) -> bool:
    return bool(2 * convert(texts, column, spelling).null_count < len(texts))


def looks_like_numbers(texts: pa.Array) -> bool:
    bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(glance(texts), r"\p{Sc}", ""))
    return any(mostly(bare, _DOUBLE, Spelling(NumberSpelling(mark))) for mark in ".,")


def _number_spellings(sample: Sample) -> Spellings:
    """All the number columns of a file together, since one may show the decimal mark for the others."""
    columns = {key: _DOUBLE for key in sample.values if sample.is_text(key) and looks_like_numbers(sample.values[key])}
    texts = [(key, sample.values[key], sample.lines) for key in columns]
    usual_mark = None if sample.delimiter == ";" else "."
    return decide(lambda: texts, columns, None, usual_mark, is_one_locale=sample.delimiter is not None)


def _without_placeholders(texts: pa.Array) -> pa.Array:
    return texts.filter(pc.invert(pc.is_in(pc.utf8_lower(texts), _PLACEHOLDERS)))
