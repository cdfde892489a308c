"""The command line. Nothing heavy is imported here, so that --help is quick."""

import argparse
import os
import re
from datetime import date
from typing import Any, NoReturn

from sluice.lakehouse.errors import SluiceError

Parser = argparse.ArgumentParser
# The commands that end with a RUN_SUMMARY line.
RUNS = ("run", "bronze", "silver", "gold", "redrive", "withdraw", "maintain", "erase")


class _Parser(argparse.ArgumentParser):
    _is_parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """An optional positional may come after options, which argparse allows only in its intermixed mode."""
        if self._is_parsing or not self.get_default("handler"):
            return super().parse_known_args(args, namespace)
        self._is_parsing = True
        return self.parse_known_intermixed_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        # argparse would exit with 2, which here means that a gate stopped the run.
        raise SluiceError(f"{message}. See `{self.prog} --help`.")


def default_lake() -> str:
    return os.environ.get("SLUICE_LAKE") or "./lake"


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(ms|s|m|h)?", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text} is not a time such as 500ms, 10s or 5m")
    return float(match[1]) * {"ms": 0.001, "s": 1, None: 1, "m": 60, "h": 3600}[match[2]]


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is not a day such as 2024-01-31") from None


def count(text: str) -> int:
    if not re.fullmatch(r"\d{1,15}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number")
    return int(text)


def pair(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"{text} is not NAME=VALUE")
    return name, value


def _command(group: Any, name: str, handler: str, about: str, of_a_feed: bool = True) -> Parser:
    """`handler` is MODULE:FUNCTION in the package `commands`."""
    parser: Parser = group.add_parser(name, help=about, description=about, allow_abbrev=False)
    parser.set_defaults(handler=handler)
    if of_a_feed:
        folder = ", or a folder of them" * (name in ("run", "check", "status", "erase", "verify", "console"))
        parser.add_argument("contract", metavar="CONTRACT", help=f"the feed's YAML file{folder}")
        parser.add_argument(
            "--lake", default=default_lake(), metavar="DIR_OR_URL", help="default: $SLUICE_LAKE, or ./lake"
        )
    return parser


def _reports(parser: Parser) -> Parser:
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _reveals(parser: Parser) -> Parser:
    parser.add_argument("--reveal", action="store_true", help="show sensitive columns; this is recorded")
    return parser


def _locks(parser: Parser) -> Parser:
    parser.add_argument("--note", metavar="WHY", help="the reason, for the ledger")
    parser.add_argument("--wait", type=duration, default=600, metavar="TIME", help="for the feed's lock (10m)")
    return _reports(_takes_over(parser))


def _takes_over(parser: Parser) -> Parser:
    parser.add_argument("--take-over", action="store_true", help="the contract or the lake has moved on purpose")
    return parser


def _uses_an_engine(parser: Parser) -> Parser:
    parser.add_argument("--engine", choices=("sail", "spark"), help="default: sail")
    parser.add_argument("--lookup", type=pair, action="append", default=[], metavar="NAME=PATH", help="where it is")
    return parser


def _runs(parser: Parser) -> Parser:
    parser.add_argument("--waive", action="append", default=[], metavar="GATE", help="let it fail; needs --note")
    parser.add_argument("--same-name", choices=("replaces", "adds"), help="what new rows under a known name mean")
    parser.add_argument("--catalog", metavar="NAME", help="on Spark, register the feed's tables in this schema")
    parser.add_argument("--summary-file", metavar="PATH", help="also write the summary there, as JSON")
    return _locks(_uses_an_engine(parser))


def _takes_files(parser: Parser, with_period: bool = True) -> Parser:
    about = "files, folders or globs; default: the contract's source"
    parser.add_argument("--files", nargs="+", action="extend", default=[], metavar="PATH", help=about)
    if with_period:
        parser.add_argument(
            "--period", action="append", default=[], help="such as 2024Q1, or FIRST..LAST; may be repeated"
        )
    return parser


def _selects(parser: Parser, status: str | None = None) -> Parser:
    parser.add_argument("--reason", help="rows that have this reason")
    parser.add_argument("--column", help="rows in which this column is at fault, or has --value")
    parser.add_argument("--value", help="as the cell shows; '' is an empty one")
    parser.add_argument("--of-file", metavar="NAME_OR_ID", help="rows that came in this file")
    parser.add_argument("--day", type=day, help="rows that entered quarantine on this day, in UTC")
    parser.add_argument("--where", metavar="SQL", help="rows for which this is true")
    if status:
        states = ("open", "redriven", "dismissed", "superseded", "all")
        parser.add_argument("--status", choices=states, default=status, help=f"default: {status}")
    return _reveals(parser)


def _add_runs(commands: Any) -> None:
    _takes_files(_runs(_command(commands, "run", "layers:run", "take files through bronze, silver and gold")))
    _takes_files(_runs(_command(commands, "bronze", "layers:bronze", "land files")))
    # Each layer takes the arguments of the whole run, so that a scheduler can pass the same ones to all.
    silver = _takes_files(_runs(_command(commands, "silver", "layers:silver", "tag, gate and route what has landed")))
    silver.add_argument(
        "--rebuild", action="store_true", help="type bronze again, and write silver and quarantine from it"
    )
    gold = _takes_files(_runs(_command(commands, "gold", "layers:gold", "bring gold up to silver")))
    gold.add_argument("--rebuild", action="store_true", help="build again, all of it or --from DAY --to DAY")
    gold.add_argument("--from", dest="first", type=day, metavar="DAY")
    gold.add_argument("--to", dest="last", type=day, metavar="DAY")
    gold.add_argument("--restore", type=count, metavar="VERSION", help="put an earlier version back; needs --note")
    gold.add_argument("--table", help="the gold table to restore, if there are several")
    watch = _uses_an_engine(_command(commands, "watch", "layers:watch", "run whenever files land, until SIGTERM"))
    _takes_files(_takes_over(watch), with_period=False)
    watch.add_argument("--every", type=duration, default=0.25, metavar="TIME", help="how often to look (250ms)")
    watch.add_argument("--settle", type=duration, default=0.5, metavar="TIME", help="how long a file must rest (500ms)")
    withdraw = _runs(_command(commands, "withdraw", "layers:withdraw", "take a delivery out of silver and gold"))
    withdraw.add_argument("delivery", metavar="DELIVERY", help="its id, or its file's name")
    withdraw.add_argument("--undo", action="store_true", help="bring back one that is withdrawn, replaced or held")
    maintain = _locks(_command(commands, "maintain", "layers:maintain", "compact and vacuum, keeping all history"))
    maintain.add_argument("--repair", action="store_true", help="take back commits that were made by hand")


def _add_stewarding(commands: Any) -> None:
    about = "look at bad rows, export or dismiss them"
    group = commands.add_parser("quarantine", help=about, description=about).add_subparsers(
        required=True, metavar="ACTION"
    )
    _reports(_selects(_command(group, "summary", "stewards:summary", "rows by reason, and files set aside"), "all"))
    listing = _reports(_selects(_command(group, "list", "stewards:listing", "show rows"), "open"))
    listing.add_argument("--limit", type=count, default=20)
    listing.add_argument("--offset", type=count, default=0)
    export = _reports(_selects(_command(group, "export", "stewards:export", "write rows to a file to edit"), "open"))
    export.add_argument("file", nargs="?", metavar="FILE", help=".csv, .xlsx or .parquet; default: FEED-quarantine.csv")
    _locks(_selects(_command(group, "dismiss", "stewards:dismiss", "close rows for good; needs --note")))
    redrive = _runs(_selects(_command(commands, "redrive", "redrive:redrive", "send corrected rows through again")))
    redrive.add_argument("fixes", nargs="?", metavar="FIXES", help="an edited export")
    redrive.add_argument("--set", nargs="+", action="extend", default=[], metavar="'COLUMN = SQL'")
    redrive.add_argument("--again", action="store_true", help="also for rows that came back from this very --set")
    redrive.add_argument("--dry-run", action="store_true", help="show what would happen")
    erase = _locks(
        _command(commands, "erase", "erase:erase", "blank a person's values, in one feed or a folder of them")
    )
    erase.add_argument("--subject", action="append", default=[], metavar="COLUMN=VALUE", help="whom; may be repeated")
    erase.add_argument("--subjects", action="append", default=[], metavar="FILE", help="a table of one such column")
    erase.add_argument("--waive", action="append", default=[], metavar="GATE", help="let it fail")
    erase.add_argument("--engine", choices=("sail", "spark"), help="default: sail")
    erase.add_argument("--dry-run", action="store_true", help="show what would happen")


def _add_reports(commands: Any) -> None:
    status = _reports(_command(commands, "status", "reports:status", "deliveries, tables and the last runs"))
    status.add_argument(
        "--check", action="store_true", help="send the alerts that are due; exit 1 if the feed needs someone"
    )
    sql = _reveals(_reports(_command(commands, "sql", "reports:sql", "query the feed's tables")))
    sql.add_argument("query", metavar="QUERY")
    sql.add_argument("--as-of", type=pair, action="append", default=[], metavar="TABLE=VERSION")
    sql.add_argument("--limit", type=count, help="rows to print; default: 100, or all with --json")
    about = "history, proof, verification and lineage"
    group = commands.add_parser("audit", help=about, description=about).add_subparsers(required=True, metavar="ACTION")
    history = _reports(_command(group, "history", "audits:history", "each version with its run, files and gates"))
    history.add_argument("--table")
    history.add_argument("--limit", type=count, help="default: 50, or all with --html")
    history.add_argument("--html", nargs="?", const="-", metavar="FILE", help="write a page of evidence")
    prove = _reports(_command(group, "prove", "audits:prove", "compare gold before and after a run"))
    prove.add_argument("run_id", metavar="RUN_ID", help="an id, its start, its last 8 digits, or `last`")
    verify = _reports(_command(group, "verify", "audits:verify", "compute the promises again from the tables"))
    verify.add_argument("--engine", choices=("sail", "spark"), help="default: sail")
    trace = _reports(_command(group, "trace", "audits:trace", "from a row back to its files and corrections"))
    trace.add_argument("values", nargs="*", metavar="KEY_OR_ID", help="a quarantine id, or a value per key column")
    trace.add_argument("--gold", metavar="TABLE", help="trace the rows of a gold table that --where picks")
    _reveals(trace).add_argument("--where", metavar="SQL")


def _add_starting_points(commands: Any) -> None:
    demo = _command(commands, "demo", "demo:demo", "publish a made-up quarter, then stop a bad one", of_a_feed=False)
    demo.add_argument("--lake", metavar="DIR", help="keep the demo's files here; default: a temporary folder")
    path = _command(commands, "path", "demo:path", "print where a file for spark-submit is", of_a_feed=False)
    path.add_argument(
        "name", choices=("spark.properties", "run_job.py", "bronze_job.py", "silver_job.py", "gold_job.py")
    )
    init = _command(commands, "init", "init:init", "write a contract from sample files", of_a_feed=False)
    init.add_argument("files", nargs="*", metavar="FILE", help="files, folders or globs to profile")
    init.add_argument("--from", dest="odcs", metavar="ODCS_FILE", help="an Open Data Contract Standard v3 file")
    init.add_argument("--example", choices=("taxi", "payments", "shop"), help="copy one of Sluice's examples")
    init.add_argument("--feed", metavar="NAME", help="default: from the file's name")
    init.add_argument("--output", "-o", metavar="CONTRACT", help="default: FEED.yaml; - prints it")
    check = _command(commands, "check", "check:check", "try a contract on files, and write nothing")
    _reports(_takes_files(_uses_an_engine(check)))
    check.add_argument("--reveal", action="store_true", help="show sensitive columns; this is recorded")
    check.add_argument("--samples", type=count, default=5, metavar="N", help="bad rows to show per reason (5)")
    _command(commands, "schema", "check:schema", "print the contract's JSON Schema, for editors", of_a_feed=False)
    console = _uses_an_engine(_command(commands, "console", "console:console", "serve the stewards' web page"))
    console.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    console.add_argument("--port", type=count, default=8321, help="default: 8321; 0 picks a free one")


def build_parser() -> Parser:
    parser = _Parser(
        prog="sluice",
        description="Land files in Delta Lake so that every row is accounted for and a bad run cannot reach gold.",
        epilog="Exit codes: 0 done or nothing new, 2 a gate stopped the run, 1 anything else.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for add in (_add_starting_points, _add_runs, _add_stewarding, _add_reports):
        add(commands)
    return parser
