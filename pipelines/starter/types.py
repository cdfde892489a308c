"""Choosing the type that holds for a column in every sample."""

from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from sluice.bronze.values.conversion import Spelling
from sluice.bronze.values.dates import INSTANT, DateEvidence, parse_times
from sluice.lakehouse.contract.model import Column
from sluice.lakehouse.contract.types import is_number, is_text
from sluice.lakehouse.wording import counted
from sluice.pipelines.starter import meanings
from sluice.pipelines.starter.samples import texts_of
from sluice.pipelines.starter.trials import Trial, Trials, glance, looks_like_numbers, mostly

_A_CENTURY_BACK = date.today().year - 99
_STRING, _WALL_CLOCK = Column(type="string"), Column(type="timestamp_ntz", first_year=_A_CENTURY_BACK)
_NUMBER_OR_DATE = r"^[^\pL\d]*(\pL{3,9}[ .,]+)?\d\PL*(\pL{1,9}\PL*)?$"
_MONEY_TYPES = ("decimal(18,2)", "decimal(18,4)", "decimal(38,6)")
# From about 1980 to 2060, in each way of counting time.
_COUNTED_TIMES = {
    "spreadsheet_serial": ("date", 29_000, 58_000),
    "epoch_seconds": ("timestamp", 3e8, 3e9),
    "epoch_millis": ("timestamp", 3e11, 3e12),
}


@dataclass(frozen=True)
class Choice:
    trial: Trial
    note: str = ""
    doubt: str = ""  # what only the user can settle


class Chooser:
    def __init__(self, trials: Trials, key: str, name: str) -> None:
        self._trials, self._key, self._name = trials, key, name
        self._texts = texts_of(trials.samples, key)
        kinds = (sample.values[key].type for sample in trials.samples if key in sample.values)
        self._stored = {kind for kind in kinds if not is_text(kind) and not pa.types.is_null(kind)}

    def choose(self) -> Choice:
        if not self._stored and not len(self._texts):
            return self._string("empty in the samples, so its type is unknown")
        return self._boolean() or self._time() or self._number() or self._text()

    def _text(self) -> Choice:
        is_mostly_numbers = 2 * self._count(_NUMBER_OR_DATE) > len(self._texts) > 0
        if not is_mostly_numbers or meanings.is_code(self._name):
            return self._string()
        why = "its values look like numbers or dates, but have a unit or a spelling that Sluice does not read"
        return self._string(why, f"{self._name} stays a string: {why}. For dates, give it a type and a format.")

    def _try(self, kind: str, form: str | None = None) -> Trial:
        return self._trials.attempt(self._key, Column(type=kind, format=form))

    def _holds(self, trial: Trial) -> bool:
        # Where the files state the type, a value that does not fit, such as NaN, is simply a bad one.
        return trial.holds or not len(trial.words)

    def _string(self, note: str = "", doubt: str = "") -> Choice:
        return Choice(self._trials.attempt(self._key, _STRING), note, doubt)

    def _too_mixed(self, trial: Trial) -> Choice:
        why = f"as {trial.column.type}, {counted(trial.misfits.true_count, 'sample value')} would not fit"
        return self._string(why, f"{self._name} stays a string: {why}.")

    def _count(self, pattern: str) -> int:
        return int(pc.match_substring_regex(self._texts, pattern).true_count)

    def _boolean(self) -> Choice | None:
        # 0, 1 and single letters are as often codes.
        is_spelled_out = 2 * self._count("(?i)^(true|false|yes|no)$") > len(self._texts)
        if self._stored - {pa.bool_()} or not (self._stored or is_spelled_out):
            return None
        trial = self._try("boolean")
        return Choice(trial) if self._holds(trial) and len(glance(trial.words)) * 20 <= trial.fitting else None

    def _time(self) -> Choice | None:
        if not all(map(pa.types.is_temporal, self._stored)) or not (self._stored or self._looks_like_times()):
            return None
        evidence = DateEvidence()
        for sample in (sample for sample in self._trials.samples if sample.is_text(self._key)):
            evidence.add(sample.values[self._key], sample.lines)
        if evidence.may_begin_with_the_year:
            doubt = (
                f"{self._name} has ambiguous dates like 24-03-15, so it stays a string. Make it "
                "{type: date, format: '%y-%m-%d'}, or give it the format day_first."
            )
            return self._string("ambiguous dates: see the note at the top", doubt)
        is_unclear = evidence.either_way and not evidence.format
        form = "day_first" if is_unclear else evidence.format
        trial = self._try(self._time_type(form), form)
        past = self._trials.attempt(self._key, trial.column.model_copy(update={"first_year": _A_CENTURY_BACK}))
        if past.fitting > trial.fitting and not is_unclear:
            if not meanings.is_birth(self._name):
                doubt = (
                    f"{self._name} has two-digit years that may lie far ahead or a century back, so it stays a "
                    f"string. Make it {{type: {trial.column.type}, first_year: 1950}}, or another first year."
                )
                return self._string("ambiguous years: see the note at the top", doubt)
            trial = past
        if is_unclear:
            doubt = (
                f"{self._name} has ambiguous dates like 01/02/2024, the first on line {evidence.first_line:,}, so it "
                f"stays a string. Make it {{type: {trial.column.type}, format: day_first}}, or month_first."
            )
            return self._string("ambiguous dates: see the note at the top", doubt)
        return Choice(trial) if self._holds(trial) else self._too_mixed(trial)

    def _looks_like_times(self) -> bool:
        some = glance(self._texts)
        if looks_like_numbers(some) and not meanings.is_time(self._name):
            return False  # 20240131 may be anything.
        return any(mostly(some, _WALL_CLOCK, Spelling(date_format=form)) for form in ("day_first", "month_first"))

    def _time_type(self, form: str | None) -> str:
        read = parse_times(self._texts, form) if len(self._texts) else []
        has_offsets = any(times.type == INSTANT and times.null_count < len(times) for times in read)
        if has_offsets or any(getattr(kind, "tz", None) for kind in self._stored):
            return "timestamp"
        has_clock = self._count(r"\d:\d\d|\d[T ]\d{6}") or any(map(pa.types.is_timestamp, self._stored))
        return "timestamp_ntz" if has_clock else "date"

    def _number(self) -> Choice | None:
        if not all(map(is_number, self._stored)) or not (self._stored or looks_like_numbers(self._texts)):
            return None
        if self._count(r"^0\d+$") and not meanings.is_money(self._name):
            return self._string("a number would lose its leading zeros")
        is_long = self._count(r"^\d{16,}$") or 2 * self._count(r"^\+\d{8,}$") > len(self._texts)
        if not self._stored and (is_long or meanings.is_code(self._name)):
            return self._string("an id or a code, not a quantity")
        if len(symbols := self._trials.symbols(self._key)) > 1:
            why = f"its files have amounts in {' and '.join(sorted(symbols))}, which must not be added up"
            return self._string(
                why, f"{self._name} stays a string: {why}. Give each currency a folder, such as currency=USD."
            )
        numbers = self._try("double")
        if self._trials.has_unclear_mark(self._key) and pc.match_substring_regex(numbers.words, r"\d").true_count:
            doubt = (
                f"{self._name} has numbers like 1,234 or 1.234, and nothing shows which is the decimal mark, so it "
                'stays a string. Give it a number type, and add read: {decimal: "."} or read: {decimal: ","}.'
            )
            return self._string("ambiguous numbers: see the note at the top", doubt)
        for kind in self._exact_types():
            # A narrower type must take every value that is a number at all.
            trial = self._try(kind)
            if not pc.and_not(trial.misfits, numbers.misfits).true_count and self._holds(trial):
                return Choice(trial, doubt=self._counted_time(trial))
        note = "an amount, but with too many decimal places for a decimal" if meanings.is_money(self._name) else ""
        return Choice(numbers, note) if self._holds(numbers) else self._too_mixed(numbers)

    def _exact_types(self) -> list[str]:
        if decimals := [kind for kind in self._stored if pa.types.is_decimal(kind)]:
            scale, whole = max(k.scale for k in decimals), max(k.precision - k.scale for k in decimals)
            return [f"decimal({max(18, whole + scale)},{scale})"] if 0 <= scale <= 38 - whole <= 38 else []
        has_cents = 2 * self._count(r"\d[.,]\d\d$") > len(self._texts) and not self._count(r"[.,](\d|\d{3,})$")
        if meanings.is_money(self._name) or has_cents or 2 * self._count(r"\p{Sc}") > len(self._texts):
            return list(_MONEY_TYPES)
        # Whole numbers written as 2.0 may have fractions tomorrow, unless they count or name something.
        has_points = self._count(r"\d[.,]\d\d?$") or any(map(pa.types.is_floating, self._stored))
        is_whole = meanings.is_count(self._name) or meanings.is_code(self._name)
        if not has_points or is_whole or any(map(pa.types.is_integer, self._stored)):
            return ["bigint", "decimal(38,0)"]
        return ["float"] if self._stored == {pa.float32()} and not len(self._texts) else []

    def _counted_time(self, trial: Trial) -> str:
        least = pc.min(trial.values).as_py() if meanings.is_time(self._name) else None
        for form, (kind, low, high) in _COUNTED_TIMES.items():
            if least is not None and low <= least <= high:
                return f"{self._name} is read as a number. If it holds times, make it {{type: {kind}, format: {form}}}."
        return ""
