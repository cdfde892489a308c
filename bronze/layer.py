"""The bronze layer: files in, pending deliveries out."""

from collections.abc import Sequence

from sluice.bronze.deliveries import Arrivals, propose_additions, propose_period
from sluice.bronze.sources.digests import StillWritten, identify
from sluice.bronze.sources.files import Found
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.run import Run
from sluice.lakehouse.stops import UNTOUCHED, refusal, stop


def ingest(run: Run, files: Sequence[Found]) -> None:
    arrivals = Arrivals(run, _identified(run, files))
    if wanted := arrivals.to_land():
        # The readers are slow to import, and a run with nothing new does without them.
        from sluice.bronze.intake import take_in

        take_in(run, arrivals, wanted)
    if run.period:
        propose_period(run, arrivals)
    else:
        propose_additions(run, arrivals)
    arrivals.commit()
    refused = [run.ledger.deliveries[delivery] for delivery in arrivals.refused]
    run.findings.set_aside += refused
    run.findings.gates += map(refusal, refused)
    if refused and run.period:
        raise stop(run, list(map(refusal, refused)), UNTOUCHED)


def _identified(run: Run, files: Sequence[Found]) -> dict[Found, str]:
    digests = {}
    for file, digest in identify(run, files).items():
        if not isinstance(digest, SluiceError):
            digests[file] = digest
        elif isinstance(digest, StillWritten) and not run.period:
            run.tell(f"{file.path} is still being written, and waits for a later run.")
            run.findings.waiting.append(file.path)
        else:
            run.fail_on(digest)
    return digests
