"""OpenLineage run events. They name files, tables and gates, and hold no value from a row."""

import contextlib
import json
import os
import threading
import urllib.error
import urllib.request
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import Level
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.contract.types import sql_type
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.ledger.runs import RunRecord, Status
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Table
from sluice.pipelines.run.summary import Summary

WAIT_SECONDS = 2.0  # for all the events of a run, at its end
_PRODUCER = "urn:sluice"
_SPEC = "https://openlineage.io/spec"
_FACETS = {
    "dataQualityAssertions": ("1-2-0", "DataQualityAssertionsDatasetFacet"),
    "errorMessage": ("1-0-1", "ErrorMessageRunFacet"),
    "jobType": ("2-0-4", "JobTypeJobFacet"),
    "nominalTime": ("1-0-1", "NominalTimeRunFacet"),
    "schema": ("1-2-0", "SchemaDatasetFacet"),
    "storage": ("1-0-1", "StorageDatasetFacet"),
    "version": ("1-0-1", "DatasetVersionDatasetFacet"),
}
_ENDINGS = {Status.ABORTED: "ABORT", Status.FAILED: "FAIL"}

Json = dict[str, Any]
_is_silenced = ContextVar("is_silenced", default=False)
_starts: dict[str, Future[str | None]] = {}


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """For runs whose tables nobody will ever see."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


def emit(lake: Lake, record: RunRecord, summary: Summary | None, tell: Callable[[str], None]) -> None:
    """START if there is no summary yet. The run goes on while that is sent, and nothing here can fail it."""
    if _is_silenced.get() or os.environ.get("OPENLINEAGE_DISABLED", "").lower() == "true":
        return
    try:
        sending = _send(_event(lake, record, summary), after=_starts.pop(record.run_id, None))
        if summary is None:
            _starts[record.run_id] = sending
            return
        problem = sending.result(WAIT_SECONDS)
    except Exception as error:
        problem = _cause(error)
    if problem:
        tell(f"warning: Lineage was not delivered ({problem}). Check OPENLINEAGE_URL. The run is not affected.")


def _send(event: Json, after: Future[str | None] | None) -> Future[str | None]:
    """Gives what went wrong with this event or the one before it."""
    outcome: Future[str | None] = Future()

    def deliver() -> None:
        earlier = after.result() if after else None
        try:
            _post(event)
        except Exception as error:
            outcome.set_result(_cause(error))
        else:
            outcome.set_result(earlier)

    # A daemon thread: an endpoint that hangs is left behind.
    threading.Thread(target=deliver, daemon=True).start()
    return outcome


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would drop the event, and hand the key to another address."""

    def redirect_request(self, *_: Any) -> None:
        return None


def _post(event: Json) -> None:
    base, path = os.environ["OPENLINEAGE_URL"], os.environ.get("OPENLINEAGE_ENDPOINT") or "api/v1/lineage"
    if not base.lower().startswith(("http://", "https://")):
        raise SluiceError("the URL must begin with http:// or https://")
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("OPENLINEAGE_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    request = urllib.request.Request(f"{base.rstrip('/')}/{path.lstrip('/')}", json.dumps(event).encode(), headers)
    urllib.request.build_opener(_NoRedirects).open(request, timeout=5 * WAIT_SECONDS).close()


def _cause(error: Exception) -> str:
    """Not the error's own text, which may quote the URL or the key."""
    if isinstance(error, urllib.error.HTTPError):
        return f"HTTP {error.code}"
    return str(error) if isinstance(error, SluiceError) else type(getattr(error, "reason", error)).__name__


def _event(lake: Lake, record: RunRecord, summary: Summary | None) -> Json:
    inputs, outputs = _datasets(lake, record, summary) if summary else ([], [])
    return {
        "eventType": _ENDINGS.get(summary.status, "COMPLETE") if summary else "START",
        "eventTime": (datetime.now(UTC) if summary else record.started_at).isoformat(),
        "producer": _PRODUCER,
        "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
        "run": {
            "runId": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{_PRODUCER}:{record.run_id}")),
            "facets": _run_facets(lake, record, summary),
        },
        "job": {
            "namespace": os.environ.get("OPENLINEAGE_NAMESPACE") or "sluice",
            "name": f"{lake.contract.feed}.{record.command}",
            "facets": _facet("jobType", processingType="BATCH", integration="SLUICE", jobType="JOB"),
        },
        "inputs": inputs,
        "outputs": outputs,
    }


def _facet(name: str, **fields: Any) -> Json:
    version, kind = _FACETS[name]
    return {
        name: {"_producer": _PRODUCER, "_schemaURL": f"{_SPEC}/facets/{version}/{kind}.json#/$defs/{kind}", **fields}
    }


def _run_facets(lake: Lake, record: RunRecord, summary: Summary | None) -> Json:
    own = {"_producer": _PRODUCER, "_schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunFacet"}
    ending = {"status": summary.status.value, "counts": vars(summary.counts)} if summary else {}
    facets = {"sluice_run": {**own, "runId": record.run_id, "contractDigest": record.contract_digest, **ending}}
    if record.period and lake.contract.period:
        period = Period.parse(record.period, lake.contract.period.every)
        start, end = (f"{day}T00:00:00Z" for day in (period.start, period.end))
        facets |= _facet("nominalTime", nominalStartTime=start, nominalEndTime=end)
    if summary and summary.status in _ENDINGS:
        # The run's own message holds what the gates observed, and a maximum is some row's value.
        what = f"Stopped by {', '.join(summary.failed_critical)}" if summary.status is Status.ABORTED else "Failed"
        message = f"{what}. The ledger has the details, under run {record.run_id}."
        facets |= _facet("errorMessage", message=message, programmingLanguage="python")
    return facets


def _datasets(lake: Lake, record: RunRecord, summary: Summary) -> tuple[list[Json], list[Json]]:
    files = {each.path: each for each in summary.deliveries if not each.parent and record.command != "silver"}
    first = {"silver": lake.bronze, "gold": lake.silver, "redrive": lake.quarantine}.get(record.command)
    tables = {table.name: table for table in lake.data_tables}
    gates: dict[str, list[GateResult]] = defaultdict(list)
    for gate in summary.gates:
        measured = [path for path, each in files.items() if gate.scope and str(gate.scope) in (path, each.period)]
        if str(gate.scope) in tables:
            measured = [str(gate.scope)]
        for name in measured or [(first or lake.silver).name]:
            gates[name].append(gate)

    def described(table: Table) -> Json:
        return _table(table, summary.versions.get(table.name, {}).get("after"))

    inputs = [_dataset(path, _facet("version", datasetVersion=each.digest)) for path, each in files.items()]
    read = [*([first] if first else []), *(lake.lookups.values() if record.command != "bronze" else ())]
    inputs += map(described, read)
    for dataset, name in zip(inputs, [*files, *(table.name for table in read)], strict=True):
        dataset["inputFacets"] = _assertions(gates.pop(name, []))
    changed = {name for name, version in summary.versions.items() if version["before"] != version["after"]}
    outputs = []
    for table in (*lake.row_tables, *lake.gold.values()):
        if table.name in changed or table.name in gates:
            outputs.append(described(table))
            outputs[-1]["facets"] |= _assertions(gates[table.name])
    return inputs, outputs


def _dataset(uri: str, facets: Json) -> Json:
    if storage.is_remote(uri):
        bucket, _, key = uri.removeprefix(storage.S3).partition("/")
        return {"namespace": storage.S3 + bucket, "name": key, "facets": facets}
    return {"namespace": "file", "name": uri, "facets": facets}


def _table(table: Table, version: int | None) -> Json:
    facets = _facet("storage", storageLayer="delta", fileFormat="parquet")
    if version is not None and (layout := table.layout()):
        fields = [{"name": column.name, "type": sql_type(column.type)} for column in layout.schema]
        facets |= _facet("version", datasetVersion=str(version)) | _facet("schema", fields=fields)
    return _dataset(table.uri, facets)


def _assertions(gates: list[GateResult]) -> Json:
    listed = [
        {"assertion": gate.rule, "success": gate.passed, "severity": "warn" if gate.level is Level.WARN else "error"}
        for gate in gates
    ]
    return _facet("dataQualityAssertions", assertions=listed) if listed else {}
