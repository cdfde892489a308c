"""The changes of silver that a user asks for by name."""

from collections.abc import Callable
from dataclasses import replace

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Delivery, Ledger, State, stretches_of
from sluice.lakehouse.run import Run
from sluice.lakehouse.tables.lake import LINE
from sluice.lakehouse.tables.table import Author
from sluice.silver.modes.base import Request

_WAITING = (State.PENDING, *SET_ASIDE)


def withdrawal(ledger: Ledger, note: str | None, tell: Callable[[str], None], name: str) -> Request:
    delivery = ledger.find(name)
    if delivery.copy_of:
        raise SluiceError(
            f"{delivery.label} repeats the delivery {delivery.copy_of}. To take its rows out, name that one."
        )
    if delivery.state is State.WITHDRAWN:
        tell(f"{delivery.label} is withdrawn already.")
        return Request()
    leaving = [delivery]
    if f"/{delivery.where}".endswith("/" + name.removeprefix("./")) or delivery.path.endswith(name):
        # A file's name stands for all of it, and for its held version, which a later edit would else let in.
        leaving += (each for each in stretches_of(ledger.deliveries, delivery)[:-1] if each.is_current)
        held = [each for each in ledger.in_state(State.HELD) if each.where == delivery.where and not each.parent]
        for each in (each for each in held if each != delivery):
            tell(f"The held version {each.delivery} of {each.label} is withdrawn with it.")
            leaving.append(each)
    withdrawn = [replace(each, state=State.WITHDRAWN, cause="It was withdrawn.", note=note) for each in leaving]
    # A period's files are a whole, so without one of those that wait, none of them replaces what is published.
    periods = {each.period for each in leaving if each.state in _WAITING and not each.parent} - {None}
    others = [each for each in ledger.deliveries.values() if each.period in periods and each not in leaving]
    given_with_it = [each for each in others if each.state in _WAITING and not each.parent]
    for each in given_with_it:
        tell(f"{each.label} was given with it for {each.period}, and no longer waits.")
    cause = "A file that was given with it was withdrawn."
    return Request(
        leaving=[*withdrawn, *(replace(each, state=State.SUPERSEDED, cause=cause) for each in given_with_it)],
        staying=[replace(each, leaving=False) for each in others if each.leaving],
    )


def return_of_a_correction(run: Run, correction: Delivery) -> Request:
    from sluice.quarantine.closed import closed_rows

    parent, accepted = run.ledger.deliveries[correction.parent or ""], run.ledger.in_state(State.ACCEPTED)
    lines = closed_rows(run, [parent], [*accepted, correction])[LINE]
    if parent.state is not State.ACCEPTED or correction.is_mistyped or len(lines.unique()) < len(lines):
        raise SluiceError(
            f"The rows that {correction.label} mends have left, or were closed since. Re-drive those that are open."
        )
    return Request([replace(correction, state=State.PENDING, period=parent.period)])


def forget_the_tags(ledger: Ledger, author: Author) -> None:
    """The next run writes silver and quarantine again, from bronze."""
    accepted = ledger.in_state(State.ACCEPTED)
    ledger.record(author, (replace(each, tagged_with=None, bad_lines=None) for each in accepted))
