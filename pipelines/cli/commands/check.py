"""check and schema."""

from __future__ import annotations

import os
from argparse import Namespace
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateResult, shown
from sluice.lakehouse.wording import counted
from sluice.pipelines.cli.terminal import Terminal, as_table, harmless, print_json

if TYPE_CHECKING:
    from sluice.pipelines.run.check import Report


def schema(arguments: Namespace) -> int:
    stated = Contract.model_json_schema()
    # A section whose entries are all comments is null in YAML, and Sluice takes it as left out.
    for name in ("lookups", "rules", "gates", "gold"):
        stated["properties"][name]["type"] = ["object", "null"]
    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **stated, "title": "Sluice contract"})
    return 0


def check(arguments: Namespace) -> int:
    from sluice.pipelines.cli.commands.running import options_of
    from sluice.pipelines.run.check import check_contract, check_files, has_files

    contract, options, terminal = load_contract(arguments.contract), options_of(arguments), Terminal()
    if len(arguments.period) > 1 or ".." in "".join(arguments.period):
        raise SluiceError("`check` tries one period at a time.")
    options = replace(options, period=next(iter(arguments.period), None))
    if arguments.files or has_files(contract, options, terminal):
        report = check_files(contract, arguments.files, options, terminal, arguments.samples, arguments.reveal)
    else:
        report = check_contract(contract, options, terminal)
    if arguments.json:
        print_json(_as_json(report))
    elif report.files:
        print("\n\n".join(_sections(report)))
    else:
        files = "--period PERIOD --files FILE" if contract.period else "--files FILE"
        print(harmless(f"{contract.path} is valid, and the engine accepts its SQL. No rows were tried: add {files}."))
    return 2 if report.would_stop else 0


def _as_json(report: Report) -> dict[str, Any]:
    return {
        "would_stop": report.would_stop,
        "failed_critical": report.failed_critical,
        "files": report.files,
        "counts": asdict(report.counts),
        "reasons": [asdict(reason) for reason in report.reasons],
        "gates": [gate.as_json() for gate in report.gates],
    }


def _sections(report: Report) -> list[str]:
    sections = [
        f"{each.reason}: {len(each.samples)} of {counted(each.rows, 'row')}\n"
        f"{as_table(list(map(_sample, each.samples)))}"
        for each in report.reasons
        if each.samples
    ]
    if report.reasons:
        by_reason = as_table([{"reason": each.reason, "rows": each.rows} for each in report.reasons])
        sections.append(f"{by_reason}\nA row counts under each of its reasons.")
    if report.gates:
        sections.append(as_table(list(map(_gate, report.gates))))
    counts, failed = report.counts, ", ".join(report.failed_critical)
    if report.would_stop:
        verdict = f"A run would be stopped by {failed}."
    else:
        verdict = f"A run would set aside the files that fail {failed}." if failed else "A run would pass its gates."
    given = f"{counted(counts.input, 'row')} in {counted(len(report.files), 'file')}"
    totals = f"{given}: {counts.good:,} good, {counts.quarantined:,} bad."
    return [*sections, f"{totals} {verdict} Nothing was published."]


def _sample(row: dict[str, Any]) -> dict[str, Any]:
    from sluice.quarantine.table import SOURCE_FILE

    return row | {SOURCE_FILE: os.path.basename(row[SOURCE_FILE] or "")}


def _gate(gate: GateResult) -> dict[str, Any]:
    return {
        "gate": gate.rule,
        "on": os.path.basename(str(gate.scope or "")),
        "result": "pass" if gate.passed else "FAIL" if gate.stops else "warn",
        "observed": shown(gate.observed),
        "expected": gate.expected,
    }
