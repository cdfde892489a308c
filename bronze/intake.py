"""Landing a run's new files, and noticing those whose rows are already there."""

from collections import defaultdict
from dataclasses import replace

from sluice.bronze.copies import Comparison, Likeness, compare
from sluice.bronze.deliveries import Arrivals
from sluice.bronze.landing import Landed, Landing, Refused, land
from sluice.bronze.sources.files import Found
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run


def take_in(run: Run, arrivals: Arrivals, wanted: dict[Found, str]) -> None:
    contract, layout = run.contract, run.lake.bronze_layout
    allow_missing = "input.schema" in run.waivers
    tasks = [
        Landing(file, digest, contract.columns, contract.read, layout, allow_missing) for file, digest in wanted.items()
    ]
    alike: dict[tuple[int | None, str | None], list[Delivery]] = defaultdict(list)
    for known in run.ledger.deliveries.values():
        if known.rows and not known.parent and not known.copy_of:
            alike[known.rows, known.checksum].append(known)

    for task, outcome in zip(tasks, run.engine.each(land, tasks), strict=True):
        if isinstance(outcome, SluiceError):
            run.fail_on(outcome)
            arrivals.forget(task.digest)
            continue
        delivery = _described(run, task, outcome)
        if isinstance(outcome, Refused):
            earlier = arrivals.known.get(delivery.delivery)
            if run.period or run.waivers or not earlier or earlier.state is State.SUPERSEDED:
                arrivals.refused.append(delivery.delivery)
            else:
                run.tell(f"{delivery.path} stays set aside under the new columns. {outcome.cause}")
        else:
            arrivals.landed[delivery.delivery] = outcome.files
            for note in outcome.notes:
                run.tell(f"warning: {delivery.path}: {note}")
            delivery = _as_copy(run, arrivals, delivery, alike[delivery.rows, delivery.checksum]) or delivery
            if delivery.rows and not delivery.copy_of:
                alike[delivery.rows, delivery.checksum].append(delivery)
        arrivals.change(delivery)


def _described(run: Run, task: Landing, outcome: Landed | Refused) -> Delivery:
    period = run.period.name if run.period else None
    new = Delivery(
        task.digest[:16], State.PENDING, task.file.path, task.digest, period, read_with=run.contract.reading_digest
    )
    if isinstance(outcome, Refused):
        state = State.REJECTED if outcome.gate == "input.readable" else State.HELD
        return replace(new, state=state, stopped_by=[outcome.gate], cause=outcome.cause)
    rows = sum(file.rows for file in outcome.files)
    return replace(new, rows=rows, checksum=outcome.checksum, decimal_mark=outcome.decimal_mark)


def _as_copy(run: Run, arrivals: Arrivals, new: Delivery, candidates: list[Delivery]) -> Delivery | None:
    def files(delivery: Delivery) -> list[str]:
        found = arrivals.landed.get(delivery.delivery) or run.lake.bronze.files_by_partition()[delivery.delivery]
        return [f"{run.lake.bronze.uri}/{file.path}" for file in found]

    for original in candidates:
        [likeness] = run.engine.each(compare, [Comparison(run.contract.arrow_schema, files(new), files(original))])
        takes_its_place = original.digest not in arrivals.digests.values() if run.period else original.path == new.path
        if likeness is Likeness.DIFFERENT or (likeness is Likeness.SAME_BUT_FOR_RESCUED and takes_its_place):
            continue
        if likeness is Likeness.SAME:
            # Bronze has every value already. With other undeclared values, the copy is kept there too.
            del arrivals.landed[new.delivery]
            new = replace(new, rows=None)
        run.tell(f"{new.path} holds the same rows as {original.path}, so they are not counted again.")
        return replace(
            new, state=State.SUPERSEDED, copy_of=original.delivery, cause="It repeats another delivery's rows."
        )
    return None
