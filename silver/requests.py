"""The changes of silver that a user asks for by name."""

from dataclasses import replace

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import State
from sluice.lakehouse.run import Run
from sluice.silver.modes.base import Request


def withdrawal(run: Run, name: str) -> Request:
    delivery = run.ledger.find(name)
    if delivery.state is State.WITHDRAWN:
        run.tell(f"{delivery.label} is withdrawn already.")
        return Request()
    leaving = [delivery]
    if not delivery.digest.startswith(name.lower()):
        # A file's name stands for its held version too, which a later edit or waiver would else let in.
        held = run.ledger.in_state(State.HELD)
        leaving += (each for each in held if each.path == delivery.path and not each.parent and each != delivery)
    for each in leaving[1:]:
        run.tell(f"The held version {each.delivery} of {each.path} is withdrawn with it.")
    return Request(
        leaving=[replace(e, state=State.WITHDRAWN, cause="It was withdrawn.", note=run.note) for e in leaving]
    )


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
    """The next run writes silver and quarantine again, from bronze."""
    accepted = run.ledger.in_state(State.ACCEPTED)
    run.record(replace(delivery, tagged_with=None, bad_lines=None) for delivery in accepted)
