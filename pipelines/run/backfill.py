"""Several periods in one process. Each is a run of its own, and one that is stopped holds back no other."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sluice.bronze.sources.files import PERIOD
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.contract.period import periods_in
from sluice.lakehouse.errors import SluiceError
from sluice.pipelines.run.failures import INTERRUPTED
from sluice.pipelines.run.options import Options
from sluice.pipelines.run.summary import Summary, combined


def each_period(
    contract: Contract,
    texts: Sequence[str],
    places: Sequence[str] | None,
    options: Options,
    perform: Callable[[Options], Summary],
) -> Summary:
    """`places` are the files that were named, or None for a command that reads none."""
    names = [each.name for each in periods_in(texts, contract.period.every)] if contract.period else texts[:1]
    if len(names) < 2:
        return perform(replace(options, period=names[0] if names else None))
    if places is not None and not all(PERIOD in place for place in places or contract.source):
        raise SluiceError(
            f"Several periods cannot have the same files. Put {PERIOD} into each path of the source or of --files."
        )
    done = {}
    for name in names:
        done[name] = perform(replace(options, period=name))
        if done[name].message == INTERRUPTED:
            break
    return combined(done)
