"""The changes of silver that a user asks for by name."""

from collections.abc import Callable
from dataclasses import replace

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.deliveries import SET_ASIDE, Ledger, State
from sluice.lakehouse.tables.table import Author
from sluice.silver.modes.base import Request

_WAITING = (State.PENDING, *SET_ASIDE)


def withdrawal(ledger: Ledger, note: str | None, tell: Callable[[str], None], name: str) -> Request:
    delivery = ledger.find(name)
    if delivery.state is State.WITHDRAWN:
        tell(f"{delivery.label} is withdrawn already.")
        return Request()
    leaving = [delivery]
    if not delivery.digest.startswith(name.lower()):
        # A file's name stands for its held version too, which a later edit or waiver would else let in.
        held = ledger.in_state(State.HELD)
        leaving += (each for each in held if each.path == delivery.path and not each.parent and each != delivery)
    for each in leaving[1:]:
        tell(f"The held version {each.delivery} of {each.path} is withdrawn with it.")
    withdrawn = [replace(each, state=State.WITHDRAWN, cause="It was withdrawn.", note=note) for each in leaving]
    # A period's files are a whole, so without one of those that wait, none of them replaces what is published.
    periods = {each.period for each in leaving if each.state in _WAITING and not each.parent} - {None}
    others = [each for each in ledger.deliveries.values() if each.period in periods and each not in leaving]
    given_with_it = [each for each in others if each.state in _WAITING and not each.parent]
    for each in given_with_it:
        tell(f"{each.path} was given with it for {each.period}, and no longer waits.")
    cause = "A file that was given with it was withdrawn."
    return Request(
        leaving=[*withdrawn, *(replace(each, state=State.SUPERSEDED, cause=cause) for each in given_with_it)],
        staying=[replace(each, leaving=False) for each in others if each.leaving],
    )


def reinstatement(ledger: Ledger, note: str | None, name: str) -> Request:
    """A withdrawn or held file arrives anew, and meets the gates again."""
    delivery = ledger.find(name, (State.HELD, State.WITHDRAWN, State.ACCEPTED))
    if (
        delivery.state not in (State.WITHDRAWN, State.HELD)
        or delivery.parent
        or delivery.period
        or delivery.rows is None
    ):
        raise SluiceError(
            f"{delivery.label} is no withdrawn or held file of a feed without a period. Deliver it again."
        )
    return Request([replace(delivery, state=State.PENDING, note=note)])


def forget_the_tags(ledger: Ledger, author: Author) -> None:
    """The next run writes silver and quarantine again, from bronze."""
    accepted = ledger.in_state(State.ACCEPTED)
    ledger.record(author, (replace(each, tagged_with=None, bad_lines=None) for each in accepted))
