"""The silver layer: pending deliveries in; silver, quarantine and the ledger in agreement."""

from dataclasses import replace

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import UNTOUCHED, refusal, stop
from sluice.silver.plan import Request, make_plan, waiting


def settle(run: Run, request: Request | None = None) -> None:
    request = _without_unread_periods(run, request or waiting(run))
    if not make_plan(run, request).is_empty:
        # Tagging is slow to import, and a run with nothing new does without it.
        from sluice.silver.layer import admit

        admit(run, request)


def _without_unread_periods(run: Run, request: Request) -> Request:
    """A period is not whole while one of its files is not in bronze."""
    unread = [delivery for delivery in request.arriving if delivery.rows is None]
    if unread and request.periods <= {delivery.period for delivery in unread}:
        run.findings.gates += map(refusal, unread)
        raise stop(run, list(map(refusal, unread)), UNTOUCHED)
    periods = request.periods - {delivery.period for delivery in unread}
    arriving = [each for each in request.arriving if each.parent or each.period in (*periods, None)]
    return replace(request, arriving=arriving, periods=periods)


def withdrawal(run: Run, name: str) -> Request:
    delivery = run.ledger.find(name)
    if delivery.state is State.WITHDRAWN:
        run.tell(f"{delivery.label} is withdrawn already.")
        return Request()
    return Request(leaving=[replace(delivery, state=State.WITHDRAWN, cause="It was withdrawn.", note=run.note)])


def reinstatement(run: Run, name: str) -> Request:
    """A withdrawn or held file arrives anew, and meets the gates again."""
    delivery = run.ledger.find(name)
    if (
        delivery.state not in (State.WITHDRAWN, State.HELD)
        or delivery.parent
        or delivery.period
        or delivery.rows is None
    ):
        raise SluiceError(
            f"{delivery.label} is no withdrawn or held file of a feed without a period. Deliver it again."
        )
    return Request([replace(delivery, state=State.PENDING, note=run.note)])


def forget_the_tags(run: Run) -> None:
    """The next settling writes silver and quarantine again, from bronze."""
    accepted = run.ledger.in_state(State.ACCEPTED)
    run.record(replace(delivery, tagged_with=None, bad_lines=None) for delivery in accepted)
