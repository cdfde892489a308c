"""Typing bronze again after an edit, from each delivery's raw form. Earlier versions keep the files as they landed."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from sluice.bronze.carry_over import CarryOver, carry_over, says_the_same
from sluice.bronze.copies import FileRows
from sluice.bronze.edited_rows import edited_again
from sluice.bronze.landing import Landed, Landing, Refused, land_all
from sluice.bronze.late_raw import search_for_raw_forms
from sluice.bronze.typed_rows import Strictness
from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.ledger.deliveries import Delivery
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.data_files import write_files
from sluice.lakehouse.wording import counted, first_of


def retype(run: Run) -> None:
    search_for_raw_forms(run)
    bronze = run.lake.bronze
    stale = [each for each in run.ledger.deliveries.values() if each.rows is not None]
    done = _Retyper(run).all_of(stale)
    new = [file for landed in done for file in landed.files]
    if bronze.snapshot() and (not bronze.has_shape(run.lake.bronze_layout) or set(new) != set(bronze.files())):
        bronze.commit(run.author, run.lake.bronze_layout, new, bronze.files())
    deliveries = [replace(landed.delivery, read_with=run.contract.reading_digest) for landed in done]
    outdated = {each.delivery for each in stale if each.read_with != run.contract.reading_digest}
    deliveries = [replace(each, sent_checksum=None) if each.delivery in outdated else each for each in deliveries]
    _forget_the_labels(run, {each.delivery for each in deliveries if _has_other_rows(run, each)})
    run.record(deliveries)


def typed_under_older_settings(run: Run) -> list[str]:
    """What is wrong with the deliveries whose values an earlier release left as they were after an edit."""
    harmless, events = _harmless_readings(run), (each for each in run.ledger.events if each.rows and not each.parent)
    names = dict.fromkeys(each.delivery for each in events if each.read_with not in harmless)
    found = [_wanted(each) for name in names if (each := run.ledger.deliveries[name]).is_current and not each.raw]
    heading = "These keep the values of an earlier format, zone or read. Deliver them again, and rebuild once more:"
    return ["\n".join([heading, *first_of(found, 100)])] if found else []


def _wanted(delivery: Delivery) -> str:
    return f"  {delivery.label}, with the bytes whose SHA-256 begins with {delivery.digest[:16]}"


def _harmless_readings(run: Run) -> set[str | None]:
    return {each.reading_digest for each in kept_contracts(run.lake).values() if says_the_same(each, run.contract)}


def _has_other_rows(run: Run, retyped: Delivery) -> bool:
    return retyped.part != run.ledger.deliveries[retyped.delivery].part


def _forget_the_labels(run: Run, deliveries: set[str]) -> None:
    """A dismissal was meant for the row that stood on its line then."""
    table = run.lake.quarantine
    if (layout := table.layout()) and (files := [file for file in table.files() if file.partition in deliveries]):
        table.commit(run.author, layout, [], files)


class _Retyper:
    def __init__(self, run: Run) -> None:
        self._run, self._layout, self._old = run, run.lake.bronze_layout, run.lake.bronze.files_by_partition()
        self._stored = (run.lake.bronze.layout() or self._layout).schema
        self._done: dict[str, Landed] = {}

    def all_of(self, stale: Sequence[Delivery]) -> list[Landed]:
        self._without_raw_forms([each for each in stale if not (each.raw or each.parent)])
        self._read_again([each for each in stale if each.raw])
        # The ledger has a correction after what it corrects.
        for correction in (each for each in stale if each.parent):
            self._correct_again(correction)
        return list(self._done.values())

    def _refusal(self, cause: str) -> SluiceError:
        return SluiceError(f"{self._run.contract.place('columns')}: This edit is refused, and nothing changed. {cause}")

    def _carry_over(self, deliveries: Sequence[Delivery]) -> None:
        contract = self._run.contract
        tasks = [
            CarryOver(e, self._old.get(e.delivery, []), self._stored, contract.columns, contract.read, self._layout)
            for e in deliveries
        ]
        self._done |= {landed.delivery.delivery: landed for landed in self._run.engine.each(carry_over, tasks)}

    def _without_raw_forms(self, deliveries: Sequence[Delivery]) -> None:
        harmless = _harmless_readings(self._run) if deliveries else set()
        spoiled = {each.delivery for each in deliveries if each.rows and each.read_with not in harmless}
        if needed := [_wanted(e) for e in deliveries if e.delivery in spoiled and e.is_current]:
            raise self._refusal(
                "It could alter values, and an earlier release kept no raw form of these files. Deliver them again, "
                "byte for byte, or change the contract back:\n" + "\n".join(first_of(needed, 100))
            )
        self._carry_over([replace(e, is_mistyped=e.is_mistyped or e.delivery in spoiled) for e in deliveries])

    def _read_again(self, deliveries: Sequence[Delivery]) -> None:
        run, known = self._run, self._run.ledger.deliveries
        tasks = [Landing.from_its_raw_form(run, known, each, Strictness.MAY_LACK_COLUMNS) for each in deliveries]
        unread = []
        for delivery, result in zip(deliveries, land_all(run, tasks), strict=True):
            if isinstance(result, SluiceError):
                raise result
            cause = result.cause if isinstance(result, Refused) else self._lost_column(result)
            if cause and delivery.is_current:
                raise self._refusal(
                    f"{delivery.label} ({delivery.delivery}) is in the lake, and could no longer be read. {cause} "
                    "Or change the contract back, and withdraw that delivery first."
                )
            if isinstance(result, Landed) and not cause:
                self._done[delivery.delivery] = result
                if result.blanked:
                    run.tell(
                        f"warning: {counted(result.blanked, 'row')} of {delivery.label} held erased values. "
                        "They are blanked now. For its raw form and older versions, run `sluice erase` again."
                    )
            else:
                unread.append(replace(delivery, is_mistyped=True))
        self._carry_over(unread)

    def _lost_column(self, landed: Landed) -> str | None:
        """Earlier files may lack a column that is new. One that they filled must not turn empty."""
        match, old = Matcher(self._run.contract.columns), self._rows(landed.delivery.delivery, is_new=False)
        for field in (field for field in self._stored if match(field.name) in landed.missing):
            if len(values := old.column(field)) > values.null_count:
                return f"It lacks {match(field.name)}. Give the column an alias."
        return None

    def _rows(self, name: str, is_new: bool) -> FileRows:
        files = self._done[name].files if is_new else self._old.get(name, [])
        return FileRows([([f"{self._layout.uri}/{file.path}" for file in files], None)])

    def _correct_again(self, correction: Delivery) -> None:
        name, parent = correction.delivery, self._done[correction.parent or ""].delivery
        rows: pa.Table | None = None
        if not _has_other_rows(self._run, parent):
            old = self._rows(name, is_new=False), self._rows(parent.delivery, is_new=False)
            rows = edited_again(self._run.contract, self._stored, *old, self._rows(parent.delivery, is_new=True))
        if rows is not None:
            self._done[name] = Landed(correction, write_files(self._layout, name, [rows]), [], [])
        elif not correction.is_current:
            self._carry_over([replace(correction, is_mistyped=True)])
        else:
            raise self._refusal(
                f"The rows of {parent.label} that {correction.label} mends would no longer be there. "
                "Change the contract back, and withdraw that correction first."
            )
