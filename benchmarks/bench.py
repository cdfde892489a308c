"""What the scenarios share: a work folder, the commands, and the table of results."""

import os
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable

from benchmarks.timing import Cost, median

ROOT = Path(__file__).parent.parent
SLUICE = Path(sys.executable).with_name("sluice")
PAYMENTS = ROOT / "conf" / "payments.yaml"


@dataclass
class Bench:
    work: Path
    repeats: int
    rows: list[tuple[str, ...]] = field(default_factory=list)

    def fresh(self, name: str, command: list[object], repeats: int | None = None) -> Cost:
        """The cost of a command that starts with no lake called `name`."""
        return median(command, repeats or self.repeats, lambda: shutil.rmtree(self.work / name, ignore_errors=True))

    def first_run(self, name: str, contract: Path, *arguments: object, repeats: int | None = None) -> Cost:
        return self.fresh(name, [SLUICE, "run", contract, "--lake", self.work / name, *arguments], repeats)

    def on_a_copy(self, name: str, command: list[object]) -> Cost:
        """The cost of a command that changes the lake `name`, which is left as it was."""
        copy = self.work / "copy"

        def make_copy() -> None:
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(self.work / name, copy)
            os.sync()  # Otherwise the command waits for the copy to reach the disk.

        return median([*command, "--lake", copy], self.repeats, make_copy)

    def report(
        self, work: str, measured: object, against: object, result: str, target: str, is_met: bool | None
    ) -> None:
        verdict = "" if is_met is None else "met" if is_met else "MISSED"
        self.rows.append((work, str(measured), str(against), result, target, verdict))
        print(" | ".join(self.rows[-1]), file=sys.stderr, flush=True)

    def at_most(self, work: str, cost: Cost, base: Cost, base_name: str, limit: float | None) -> None:
        ratio = cost.seconds / base.seconds
        target, is_met = (f"at most {limit}x", ratio <= limit) if limit else ("", None)
        self.report(work, cost, f"{base_name}: {base}", f"{ratio:.2f}x the time", target, is_met)

    def under(self, work: str, cost: Cost, seconds: float) -> None:
        self.report(work, f"{cost.seconds:.2f} s", "", "", f"under {seconds} s", cost.seconds < seconds)


def require_agreement(ours: Path, theirs: Path, gold: str) -> None:
    one, other = (pa.table(DeltaTable(lake / "gold" / gold).scan()) for lake in (ours, theirs))
    names = one.column_names
    rows = [sorted(zip(*(table[name].to_pylist() for name in names), strict=True)) for table in (one, other)]
    silver = [DeltaTable(lake / "silver").to_pyarrow_dataset().count_rows() for lake in (ours, theirs)]
    if not rows[0] or rows[0] != rows[1] or silver[0] != silver[1]:
        raise SystemExit(f"{ours} and {theirs} disagree.")


def size_of(folder: Path) -> int:
    """Hard links count once."""
    return sum({path.stat().st_ino: path.stat().st_size for path in folder.rglob("*") if path.is_file()}.values())
