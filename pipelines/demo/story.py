"""The demo: publish a quarter, stop a bad one, and prove that gold did not change."""

from importlib import resources
from pathlib import Path

import pyarrow.parquet as pq
import yaml

from sluice.bronze.sources.files import files_of
from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.gates import shown
from sluice.lakehouse.ledger.runs import Command, Status
from sluice.lakehouse.tables.lake import Lake
from sluice.pipelines.audit.prove import prove
from sluice.pipelines.cli.commands.running import closing_line, tell_people
from sluice.pipelines.cli.terminal import Terminal, as_table
from sluice.pipelines.demo.sample_trips import write_month, write_zones
from sluice.pipelines.run.layers import run_layers
from sluice.pipelines.run.options import Options
from sluice.pipelines.run.runner import execute
from sluice.pipelines.run.summary import Summary

_ROWS = {"2024-01": 30_000, "2024-02": 30_000, "2024-03": 36_000}


def write_small_contract(folder: Path, shrink: int) -> Path:
    """conf/taxi.yaml with its bounds on volume and revenue divided, and made-up zones beside it."""
    contract = yaml.safe_load(resources.files("sluice.conf").joinpath("taxi.yaml").read_text())
    gates = contract["gates"] | contract["gold"]["zone_hour"]["gates"]
    for name, bound in (("input.volume", "min"), ("output.revenue_range", "min"), ("output.revenue_range", "max")):
        gates[name][bound] //= shrink
    folder.mkdir(parents=True, exist_ok=True)
    write_zones(folder / contract["lookups"]["zones"]["path"])
    (folder / "taxi.yaml").write_text(yaml.safe_dump(contract, sort_keys=False))
    return folder / "taxi.yaml"


def run_demo(folder: Path, keeps_the_lake: bool) -> bool:
    """Whether each step ended as the story says."""
    contract, terminal = load_contract(write_small_contract(folder, shrink=100)), Terminal()
    months = [write_month(folder / "_landing", month, rows, strays=7) for month, rows in _ROWS.items()]

    def run(files: list[Path]) -> Summary:
        options = Options(str(folder), period="2024Q1")
        places = list(map(str, files))
        summary = execute(
            contract,
            Command.RUN,
            lambda run: run_layers(run, files_of(contract, run.period, places, run.tell)),
            options,
            terminal,
        )
        gates = [
            {
                "gate": gate.rule,
                "result": "ok" if gate.passed else gate.level,
                "observed": shown(gate.observed),
                "expected": gate.expected,
            }
            for gate in summary.gates
        ]
        print(as_table(gates), flush=True)
        if keeps_the_lake:
            tell_people(summary, terminal)
        else:
            # The commands that it would advise lead into a folder that is about to go.
            print(f"\n{closing_line(summary)}", flush=True)
        return summary

    print("1. A quarter of made-up taxi trips arrives, with a few picked up in the wrong year.\n", flush=True)
    good = run(months)

    print("\n2. March is sent again, cut short.\n", flush=True)
    cut_short = months[-1].with_name("march_again.parquet")
    pq.write_table(pq.read_table(months[-1]).slice(0, 1000), cut_short)
    bad = run([*months[:-1], cut_short])

    print("\n3. Time travel shows what that run did to gold.\n")
    proof = prove(Lake(folder, contract), bad.run_id)
    print(f"{as_table([table.figures for table in proof.tables])}\n\n{proof.verdict}")
    return good.status is Status.PUBLISHED and bad.status is Status.ABORTED and proof.is_unchanged
