"""The source that a run is to read."""

from collections.abc import Sequence

from sluice.bronze.sources.base import Source
from sluice.bronze.sources.files import files_of
from sluice.bronze.sources.staged import Stream
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.run import Run


def source_of(run: Run, places: Sequence[str]) -> Source:
    """The files at `places`, or else the contract's own."""
    return (not places and stream_of(run.contract)) or files_of(run.contract, run.period, places, run.tell)


def stream_of(contract: Contract) -> Stream | None:
    if not (spec := contract.stream):
        return None
    if spec.kafka:
        from sluice.bronze.sources.kafka import KafkaTopic

        return KafkaTopic(contract, spec.kafka)
    from sluice.bronze.sources.delta import DeltaSource

    return DeltaSource(contract, spec.delta or "")
