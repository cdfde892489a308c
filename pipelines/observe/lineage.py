"""OpenLineage run events. They name files, tables and gates, and hold no value from a row.

The client is an extra and slow to import, so each function imports what it uses.
"""

from __future__ import annotations

import contextlib
import os
import ssl
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from sluice.lakehouse import storage
from sluice.lakehouse.contract.model import Level
from sluice.lakehouse.contract.period import Period
from sluice.lakehouse.contract.types import sql_type
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.ledger.runs import Command, RunRecord, Status
from sluice.lakehouse.links import readable_links
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Table
from sluice.pipelines.run.summary import Summary

if TYPE_CHECKING:
    from openlineage.client.event_v2 import InputDataset, OutputDataset, RunEvent
    from requests import Response

WAIT_SECONDS = 2.0  # for all the events of a run, at its end
_PRODUCER = "urn:sluice"
_ENDINGS = {Status.ABORTED: "ABORT", Status.FAILED: "FAIL"}

Facets = dict[str, Any]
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
    except ModuleNotFoundError:
        if summary:
            tell("warning: Lineage needs an extra. Add it from Sluice's folder with: pip install '.[lineage]'")
        return
    except Exception as error:
        problem = _cause(error)
    if problem:
        tell(f"warning: Lineage was not delivered ({problem}). Check OPENLINEAGE_URL. The run is not affected.")


def _send(event: RunEvent, after: Future[str | None] | None) -> Future[str | None]:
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


def _post(event: RunEvent) -> None:
    from openlineage.client.transport import http
    from requests import Session

    url, key = os.environ["OPENLINEAGE_URL"], os.environ.get("OPENLINEAGE_API_KEY")
    if not url.lower().startswith(("http://", "https://")):
        raise SluiceError("the URL must begin with http:// or https://")
    with Session() as session:
        session.hooks["response"].append(_require_success)
        session.auth = lambda request: request  # Or a login in ~/.netrc takes the place of the key.
        config = http.HttpConfig(
            url=url.rstrip("/") + "/",
            endpoint=(os.environ.get("OPENLINEAGE_ENDPOINT") or "api/v1/lineage").lstrip("/"),
            auth=http.ApiKeyTokenProvider({"api_key": key}) if key else http.TokenProvider({}),
            timeout=5 * WAIT_SECONDS,
            retry={"total": 0, "read": False},
            session=session,
            # The system's authorities, where a company keeps its own.
            ssl_context=http.HttpSslContextConfig(ca_cert_path=ssl.get_default_verify_paths().cafile),
        )
        # Not OpenLineageClient, which takes other transports and facets from files and variables meant for other tools.
        http.HttpTransport(config).emit(event)


def _require_success(response: Response, **_: Any) -> None:
    """Runs before a redirect is followed, which would drop the event or hand it to another address."""
    if response.status_code >= 300:
        raise SluiceError(f"HTTP {response.status_code}")


def _cause(error: Exception) -> str:
    """Not the error's own text, which may quote the URL or the key."""
    return str(error) if isinstance(error, SluiceError) else type(error).__name__


def _event(lake: Lake, record: RunRecord, summary: Summary | None) -> RunEvent:
    from openlineage.client.event_v2 import Job, Run, RunEvent, RunState
    from openlineage.client.facet_v2 import job_type_job

    inputs, outputs = _datasets(lake, record, summary) if summary else ([], [])
    kind = job_type_job.JobTypeJobFacet(processingType="BATCH", integration="SLUICE", jobType="JOB", producer=_PRODUCER)
    return RunEvent(
        eventType=RunState(_ENDINGS.get(summary.status, "COMPLETE") if summary else "START"),
        eventTime=(datetime.now(UTC) if summary else record.started_at).isoformat(),
        producer=_PRODUCER,
        run=Run(
            runId=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{_PRODUCER}:{record.run_id}")),
            facets=_run_facets(lake, record, summary),
        ),
        job=Job(
            namespace=os.environ.get("OPENLINEAGE_NAMESPACE") or "sluice",
            name=f"{lake.contract.feed}.{record.command}",
            facets={"jobType": kind},
        ),
        inputs=inputs,
        outputs=outputs,
    )


def _run_facets(lake: Lake, record: RunRecord, summary: Summary | None) -> Facets:
    from openlineage.client.facet_v2 import RunFacet, error_message_run, nominal_time_run

    ending = {"status": summary.status.value, "counts": vars(summary.counts)} if summary else {}
    own = {"runId": record.run_id, "contractDigest": record.contract_digest, **ending}
    facets: Facets = {"sluice_run": RunFacet(producer=_PRODUCER).with_additional_properties(**own)}
    if record.period and lake.contract.period:
        period = Period.parse(record.period, lake.contract.period.every)
        start, end = (f"{day}T00:00:00Z" for day in (period.start, period.end))
        facets["nominalTime"] = nominal_time_run.NominalTimeRunFacet(start, end, producer=_PRODUCER)
    if summary and summary.status in _ENDINGS:
        # The run's own message holds what the gates observed, and a maximum is some row's value.
        what = f"Stopped by {', '.join(summary.failed_critical)}" if summary.status is Status.ABORTED else "Failed"
        message = f"{what}. The ledger has the details, under run {record.run_id}."
        facets["errorMessage"] = error_message_run.ErrorMessageRunFacet(message, "python", producer=_PRODUCER)
    return facets


def _datasets(lake: Lake, record: RunRecord, summary: Summary) -> tuple[list[InputDataset], list[OutputDataset]]:
    from openlineage.client.event_v2 import InputDataset, OutputDataset

    command = record.command
    files = {each.path: each for each in summary.deliveries if not each.parent and command is not Command.SILVER}
    first = {Command.SILVER: lake.bronze, Command.GOLD: lake.silver, Command.REDRIVE: lake.quarantine}.get(command)
    tables = {table.name for table in lake.data_tables}
    gates: dict[str, list[GateResult]] = defaultdict(list)
    for gate in summary.gates:
        scope = gate.scope.name if gate.scope else ""
        measured = [path for path, each in files.items() if scope in (path, each.period)]
        if scope in tables:
            measured = [scope]
        for name in measured or [(first or lake.silver).name]:
            gates[name].append(gate)

    read = [*([first] if first else []), *(lake.lookups.values() if command is not Command.BRONZE else ())]
    sources = [(path, path, _version(each.digest)) for path, each in files.items()]
    sources += [(table.name, table.uri, _table_facets(table, summary)) for table in read]
    linked = readable_links(lake).values() if command is not Command.BRONZE else ()
    sources += [(link.address, link.table.uri, _version(str(link.version))) for link in linked]
    inputs = [
        InputDataset(*_address(uri), facets=facets, inputFacets=_assertions(gates.pop(name, [])))
        for name, uri, facets in sources
    ]
    changed = {name for name, version in summary.versions.items() if version["before"] != version["after"]}
    outputs = [
        OutputDataset(*_address(table.uri), facets=_table_facets(table, summary) | _assertions(gates[table.name]))
        for table in (*lake.row_tables, *lake.built_tables)
        if table.name in changed or table.name in gates
    ]
    return inputs, outputs


def _address(uri: str) -> tuple[str, str]:
    """A dataset's namespace and name."""
    if storage.is_remote(uri):
        bucket, _, key = uri.removeprefix(storage.S3).partition("/")
        return storage.S3 + bucket, key
    return "file", uri


def _version(version: str) -> Facets:
    from openlineage.client.facet_v2 import dataset_version_dataset

    return {"version": dataset_version_dataset.DatasetVersionDatasetFacet(version, producer=_PRODUCER)}


def _table_facets(table: Table, summary: Summary) -> Facets:
    from openlineage.client.facet_v2 import schema_dataset, storage_dataset

    facets: Facets = {"storage": storage_dataset.StorageDatasetFacet("delta", "parquet", producer=_PRODUCER)}
    version = summary.versions.get(table.name, {}).get("after")
    if version is not None and (layout := table.layout()):
        fields = [
            schema_dataset.SchemaDatasetFacetFields(column.name, sql_type(column.type), fields=None)
            for column in layout.schema
        ]
        facets |= _version(str(version)) | {"schema": schema_dataset.SchemaDatasetFacet(fields, producer=_PRODUCER)}
    return facets


def _assertions(gates: list[GateResult]) -> Facets:
    from openlineage.client.facet_v2 import data_quality_assertions_dataset as quality

    listed = [
        quality.Assertion(gate.rule, gate.passed, severity="warn" if gate.level is Level.WARN else "error", params=None)
        for gate in gates
    ]
    facet = quality.DataQualityAssertionsDatasetFacet(listed, producer=_PRODUCER)
    return {"dataQualityAssertions": facet} if listed else {}
