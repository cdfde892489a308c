"""Finding the deliveries that stop gold, by building it without them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sluice.gold.gates import Trial, stops_among, try_tables
from sluice.gold.model import SILVER_VERSION, Model, with_upstream
from sluice.gold.silver_rows import Silver
from sluice.lakehouse.gates import COMPUTABLE, GateResult
from sluice.lakehouse.ledger.deliveries import Delivery, Ledger, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.table import ABSENT


@dataclass(eq=False)
class Suspect:
    """What changed in one file, in one period or by one correction, and has not reached gold."""

    came: list[Delivery] = field(default_factory=list)
    went: list[Delivery] = field(default_factory=list)

    def last_step(self, ledger: Ledger) -> Suspect:
        """Where silver took several changes before gold saw any, the one before the last may be good."""
        since: dict[str, Delivery] = {}
        was_in_silver: dict[str, bool] = {}
        for event in ledger.events:
            if (before := since.get(event.delivery)) is None or before.state is not event.state:
                since[event.delivery], was_in_silver[event.delivery] = (
                    event,
                    bool(before and before.state is State.ACCEPTED),
                )
        files = [each for each in (*self.came, *self.went) if not each.parent]
        if not files:
            return self
        last = max((since[each.delivery] for each in files), key=lambda event: event.event)
        then = [each for each in since.values() if each.recorded_at == last.recorded_at and not each.parent]
        here = [ledger.deliveries[e.delivery] for e in then if _line_of(ledger, e) == _line_of(ledger, last)]
        came = [each for each in here if each in self.came]
        went = [each for each in here if each.state is State.SUPERSEDED and was_in_silver[each.delivery]]
        is_all = {each.delivery for each in (*came, *went)} == {each.delivery for each in files}
        return self if is_all or not (came or went) else Suspect(came, went)

    @property
    def label(self) -> str:
        files = [each for each in self.came if not each.parent] or self.came
        return ", ".join(each.label for each in files) or f"the new set of files for {self.went[0].period}"


@dataclass(frozen=True)
class Blame:
    at_fault: dict[Suspect, list[GateResult]]
    cleared: list[Suspect]


def _line_of(ledger: Ledger, file: Delivery) -> str:
    """What a file shares with its later stretches, and with the files that take its place in the order."""
    return file.period or f"#{ledger.first_stretch(ledger.deliveries[file.delivery]).arrival}"


def blame(run: Run, models: Sequence[Model], stopped: Sequence[Trial]) -> Blame:
    """Nobody is at fault if gold fails without the new deliveries too: then it is the contract, or a lookup."""
    version = _last_published(run)
    suspects, files = _suspects(run.ledger, version), run.lake.silver.files(run.lake.silver.newest_alike(version))
    tables = with_upstream(models, (trial.model for trial in stopped if stops_among([trial])))
    # A part of the rows may well fall short of a gate that the whole meets.
    failed = {COMPUTABLE, *(result.rule for result in stops_among(stopped))}

    def stops_with(kept: Sequence[Suspect]) -> list[GateResult]:
        if len(kept) == len(suspects):
            return stops_among(stopped)
        others = [suspect for suspect in suspects if suspect not in kept]
        back = {each.delivery: each for suspect in others for each in suspect.went}
        without = {each.delivery for suspect in others for each in suspect.came}
        silver = Silver(run, without, list(back.values()), [file for file in files if file.partition in back])
        if not (kept or silver.files):
            return []
        return [result for result in stops_among(try_tables(run, tables, silver)) if result.rule in failed]

    if not suspects or stops_with([]):
        return Blame({}, suspects)
    at_fault: dict[Suspect, list[GateResult]] = {}
    cleared: list[Suspect] = []

    def sort(group: Sequence[Suspect]) -> None:
        if not (stops := stops_with([*cleared, *group])):
            cleared.extend(group)
        elif len(group) == 1:
            at_fault[group[0]] = stops
        else:
            sort(group[: len(group) // 2])
            sort(group[len(group) // 2 :])

    sort(suspects)
    # One that failed early may be made good by a later one, as a refund is by its sale.
    for suspect in [each for each in at_fault if cleared and suspects.index(each) < suspects.index(cleared[-1])]:
        del at_fault[suspect]
        sort([suspect])
    return Blame(at_fault, cleared)


def _last_published(run: Run) -> int:
    """The newest silver version that reached gold, or that was whole without any."""
    versions = [ABSENT]
    for table in run.lake.built_tables:
        builds = (each.facts for each in table.history() if "restores" not in each.facts)
        versions.append(next((int(facts[SILVER_VERSION]) for facts in builds if SILVER_VERSION in facts), ABSENT))
    if max(versions) == ABSENT:
        for tables in (record.table_versions for record in run.log.runs):
            has_other_gold = not any(table.name in tables for table in run.lake.built_tables)
            versions += [after] if has_other_gold and (after := tables["silver"]["after"]) is not None else []
    return max(versions)


def _suspects(ledger: Ledger, version: int) -> list[Suspect]:
    """A withdrawal is none: what was withdrawn never comes back unasked."""
    then = ledger.accepted_at(version)
    came = [each for each in ledger.in_state(State.ACCEPTED) if each.delivery not in then]
    went = [each for each in ledger.in_state(State.SUPERSEDED) if each.delivery in then]
    moved = {each.delivery for each in (*came, *went)}

    def place(delivery: Delivery) -> str:
        while delivery.parent in moved:
            delivery = ledger.deliveries[delivery.parent or ""]
        return delivery.delivery if delivery.parent else _line_of(ledger, delivery)

    found: dict[str, Suspect] = defaultdict(Suspect)
    for delivery in came:
        found[place(delivery)].came.append(delivery)
    for delivery in went:
        if place(delivery) in found or place(delivery) == delivery.period:
            found[place(delivery)].went.append(delivery)
    return list(found.values())
