"""audit history, prove, verify and trace."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.names import short_paths
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.wording import first_of
from sluice.pipelines.cli.terminal import Terminal, as_table, harmless, print_json


def _lake(arguments: Namespace) -> Lake:
    return Lake(arguments.lake, load_contract(arguments.contract))


def history(arguments: Namespace) -> int:
    from sluice.pipelines.audit.history import history

    lake = _lake(arguments)
    versions = history(lake, arguments.table, arguments.limit or (None if arguments.html else 50))
    if arguments.html:
        from sluice.pipelines.audit.evidence import evidence_page

        page = evidence_page(lake, versions, arguments.table, arguments.limit)
        if arguments.html == "-":
            print(page.encode("ascii", "xmlcharrefreplace").decode())
        else:
            Path(arguments.html).write_text(page, encoding="utf-8")
            Terminal().tell(f"Wrote {arguments.html}.")
    elif arguments.json:
        print_json(list(map(asdict, versions)))
    else:
        has_erased = any(each.erased_by for each in versions)
        names = short_paths(path for each in versions for path in each.files)
        rows = [
            {
                **{name: getattr(each, name) for name in ("table", "version")},
                "at": each.at.replace(microsecond=0),
                "run": each.run_id or (each.operation if each.is_upkeep else "MADE BY NO RUN"),
                **{name: getattr(each, name) for name in ("command", "user", "gates_passed", "gates_failed", "waived")},
                "contract": (each.contract or "")[:8],
                "files": first_of([names[path] for path in each.files], 3),
                **({"unreadable": each.erased_by and f"erased by {each.erased_by}"} if has_erased else {}),
            }
            for each in versions
        ]
        print(as_table(rows))
    return 0


def prove(arguments: Namespace) -> int:
    from sluice.pipelines.audit.prove import prove

    proof = prove(_lake(arguments), arguments.run_id)
    if arguments.json:
        print_json({**asdict(proof), "unchanged": proof.is_unchanged, "holds": proof.holds, "verdict": proof.verdict})
    else:
        print(f"{as_table([table.figures for table in proof.tables])}\n\n{harmless(proof.verdict)}")
    return int(not proof.holds)


def verify(arguments: Namespace) -> int:
    from sluice.pipelines.audit.verify import Check, verify
    from sluice.pipelines.cli.commands.running import options_of
    from sluice.pipelines.run.project import Project, is_a_project, load_project
    from sluice.pipelines.run.runner import rehearsal

    is_one, checks = not is_a_project(arguments.contract), list[Check]()
    project = Project([load_contract(arguments.contract)]) if is_one else load_project(arguments.contract)
    for contract in project.contracts:
        with rehearsal(contract, options_of(arguments), Terminal()) as run:
            checks += (each if is_one else each.of_the_feed(contract.feed) for each in verify(run))
    problems = [*project.problems, *(problem for check in checks for problem in check.problems)]
    if arguments.json:
        print_json({"passed": not problems, "checks": list(map(asdict, checks))})
    else:
        rows = [{"check": c.name, "covered": c.covered, "result": "FAILED" if c.problems else "ok"} for c in checks]
        print(harmless("\n".join([as_table(rows), "", *(problems[:50] or ["The promises hold."])])))
    return int(bool(problems))


def trace(arguments: Namespace) -> int:
    from sluice.pipelines.audit.trace import trace_row
    from sluice.pipelines.audit.trace_gold import trace_gold

    if bool(arguments.values) == bool(arguments.gold) or bool(arguments.gold) != bool(arguments.where):
        raise SluiceError("Give a key or a quarantine id, or else --gold TABLE with --where SQL.")
    lake = _lake(arguments)
    if arguments.gold:
        steps = trace_gold(lake, arguments.gold.removeprefix("gold/"), arguments.where, arguments.reveal)
    else:
        steps = trace_row(lake, arguments.values)
    if not steps:
        raise SluiceError("No row matches, so there is nothing to trace.")
    if arguments.json:
        print_json(steps)
    else:
        print(as_table(steps))
    return 0
