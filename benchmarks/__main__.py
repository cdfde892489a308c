"""Usage: python -m benchmarks [SCENARIO ...] [--work DIR] [--repeats N]"""

import argparse
import contextlib
import functools
import tempfile
from pathlib import Path

from tabulate import tabulate

from benchmarks import changes, console, erasure, kafka, nested, payments, taxi
from benchmarks.bench import Bench

OF_THE_QUARTER = {each.__name__: each for each in (taxi.polars, taxi.spark, taxi.later_runs, taxi.tenfold)}
OTHERS = {
    each.__name__: each
    for each in (
        payments.large_csv,
        payments.huge_csv,
        payments.small_files,
        payments.known_files,
        payments.bad_rows,
        payments.shapes,
        payments.watched,
        payments.aged,
        console.paging,
        erasure.from_the_quarter,
        erasure.from_a_csv,
        nested.orders,
        changes.merged,
        changes.many_keys,
        changes.derived,
        changes.twenty_feeds,
        kafka.messages,
    )
}


def main() -> None:
    names = [*OF_THE_QUARTER, *OTHERS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--work", type=Path, help="keep inputs here between runs; needs 30 GB")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(names):
        parser.error(f"unknown scenario {unknown.pop()}")
    with contextlib.nullcontext(arguments.work) if arguments.work else tempfile.TemporaryDirectory() as work:
        bench = Bench(Path(work).resolve(), arguments.repeats)
        quarter = functools.cache(lambda: taxi.Quarter(bench))
        for name in arguments.scenarios or names:
            if name in OTHERS:
                OTHERS[name](bench)
            else:
                OF_THE_QUARTER[name](quarter())
    print(tabulate(bench.rows, ["work", "Sluice", "against", "ratio", "target", ""], "github"))


if __name__ == "__main__":
    main()
