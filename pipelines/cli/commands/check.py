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
    from sluice.pipelines.run.check import Report, Trial
    from sluice.pipelines.run.options import Options


def schema(arguments: Namespace) -> int:
    stated = Contract.model_json_schema()
    # A section whose entries are all comments is null in YAML, and Sluice takes it as left out.
    for name in ("derive", "lookups", "rules", "gates", "gold"):
        stated["properties"][name]["type"] = ["object", "null"]
    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **stated, "title": "Sluice contract"})
    return 0


def check(arguments: Namespace) -> int:
    from sluice.pipelines.cli.commands.running import options_of
    from sluice.pipelines.run.check import private_lake
    from sluice.pipelines.run.project import is_a_project

    if len(arguments.period) > 1 or ".." in "".join(arguments.period):
        raise SluiceError("`check` tries one period at a time.")
    options = replace(options_of(arguments), period=next(iter(arguments.period), None))
    with private_lake(options, Terminal()) as trial:
        if is_a_project(arguments.contract):
            return _check_a_project(arguments, options, trial)
        report = _tried(contract := load_contract(arguments.contract), arguments, options, trial)
    if arguments.json:
        print_json(_as_json(report))
    else:
        print(_as_text(contract, report))
    return 2 if report.would_stop else 0


def _tried(contract: Contract, arguments: Namespace, options: Options, trial: Trial) -> Report:
    from sluice.pipelines.run.check import check_contract, check_files, has_files

    if arguments.files or has_files(contract, options, trial.reporter):
        return check_files(contract, arguments.files, options, trial, arguments.samples, arguments.reveal)
    return check_contract(contract, options, trial)


def _check_a_project(arguments: Namespace, options: Options, trial: Trial) -> int:
    from sluice.pipelines.run.project import HeldBack, load_project, share_of

    if arguments.files:
        raise SluiceError("--files goes with one contract. In a folder, each feed is tried on its `source`.")
    project, found = load_project(arguments.contract), dict[str, Any]()
    project.require_to_know(options)
    errors = list(project.problems)

    def one_feed(contract: Contract) -> Report | SluiceError:
        own = replace(share_of(contract, options), period=options.period if contract.period else None)
        try:
            return _tried(contract, arguments, own, trial)
        except SluiceError as error:
            errors.append(str(error))
            return error

    for contract, result in project.each(one_feed, lambda each: isinstance(each, SluiceError) or each.would_stop):
        if isinstance(result, HeldBack | SluiceError):
            found[contract.feed], text = {"not_tried": str(result)}, harmless(str(result))
        else:
            found[contract.feed], text = _as_json(result), _as_text(contract, result)
        if not arguments.json:
            print(f"Feed {contract.feed}:\n{text}\n")
    would_stop = any(each.get("would_stop") for each in found.values())
    if arguments.json:
        print_json({"would_stop": would_stop, "feeds": found})
    if errors:
        raise SluiceError("\n".join(errors))
    return 2 if would_stop else 0


def _as_text(contract: Contract, report: Report) -> str:
    if report.files:
        return "\n\n".join(_sections(report))
    files = "--period PERIOD --files FILE" if contract.period else "--files FILE"
    return harmless(f"{contract.path} is valid, and the engine accepts its SQL. No rows were tried: add {files}.")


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
