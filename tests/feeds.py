"""A feed in a temporary folder, driven through the command as users drive it."""

import contextlib
import hashlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import yaml
from deltalake import DeltaTable

from sluice.pipelines.cli.main import main

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SLUICE = str(Path(sys.executable).with_name("sluice"))


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def summary(self):
        last = self.out.splitlines()[-1]
        assert last.startswith("RUN_SUMMARY "), self.out + self.err
        return json.loads(last.removeprefix("RUN_SUMMARY "))

    @property
    def status(self):
        return self.summary["status"]

    @property
    def counts(self):
        return tuple(self.summary["counts"][name] for name in ("input", "good", "quarantined"))

    @property
    def json(self):
        return json.loads(self.out)

    def gate(self, rule):
        return next(gate for gate in self.summary["gates"] if gate["rule"] == rule)


def sluice(*arguments, expect=0):
    """In this process. `expect` is the exit code, or None for any."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main(list(map(str, arguments)))
    return _checked(Result(code, out.getvalue(), err.getvalue()), expect)


def process(*command, expect=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    return _checked(Result(done.returncode, done.stdout, done.stderr), expect)


def _checked(result, expect):
    assert expect in (None, result.code), result.err + result.out
    assert "Traceback" not in result.err and "error: Unexpected" not in result.err, result.err
    return result


class Feed:
    def __init__(self, folder, contract):
        """`contract` is YAML text, or the path of a contract to use in place."""
        self.folder, self.lake, self.landing = folder, folder / "lake", folder / "landing"
        self.landing.mkdir(parents=True, exist_ok=True)
        self.contract = contract if isinstance(contract, Path) else folder / "contract.yaml"
        if isinstance(contract, str):
            self.contract.write_text(contract)
        self.root = self.lake / yaml.safe_load(self.contract.read_text())["feed"]

    def arguments(self, command, *arguments):
        return [*command.split(), str(self.contract), *map(str, arguments), "--lake", str(self.lake)]

    def __call__(self, command, *arguments, expect=0):
        return sluice(*self.arguments(command, *arguments), expect=expect)

    def run(self, *arguments, expect=0):
        """Over the landing folder."""
        return self("run", "--files", self.landing, *arguments, expect=expect)

    def land(self, name, content):
        path = self.landing / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def edit(self, old, new):
        text = self.contract.read_text()
        assert old in text
        self.contract.write_text(text.replace(old, new))

    def table(self, name, version=None):
        """As plain delta-rs reads it, with none of Sluice's code."""
        return pa.table(DeltaTable(self.root / name, version).scan())

    def rows(self, name, *columns, version=None):
        table = self.table(name, version)
        return sorted(
            zip(*(table[column].to_pylist() for column in columns or table.column_names), strict=True), key=repr
        )

    def column(self, name, column):
        return [value for (value,) in self.rows(name, column)]

    def version(self, name):
        return DeltaTable(self.root / name).version()

    def sql(self, query, *arguments):
        return [tuple(row.values()) for row in self("sql", query, "--json", *arguments).json]

    def states(self):
        return sorted((Path(path).name, state) for path, state in self.sql("select path, state from deliveries"))

    def bytes_under(self, *names):
        files = (path for name in names for path in (self.root / name).rglob("*") if path.is_file())
        return {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


class Project:
    """A folder of contracts that share a lake. It is driven like a feed."""

    def __init__(self, folder, contracts):
        self.folder, self.lake = folder, folder / "lake"
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in contracts.items():
            (folder / f"{name}.yaml").write_text(text)

    def __getitem__(self, name):
        feed = Feed(self.folder, self.folder / f"{name}.yaml")
        feed.lake, feed.root = self.lake, self.lake / name
        return feed

    @property
    def feeds(self):
        return [self[path.stem] for path in sorted(self.folder.glob("*.yaml"))]

    def __call__(self, command, *arguments, expect=0):
        return sluice(*command.split(), self.folder, *arguments, "--lake", self.lake, expect=expect)


PAYMENTS = (ROOT / "conf" / "payments.yaml").read_text()


def payments_csv(*rows):
    """Each row is an id, an amount and a day of March 2024."""
    return "transaction_id,amount,paid_at\n" + "".join(
        f"{key},{amount},2024-03-{day:02}T12:00:00Z\n" for key, amount, day in rows
    )


def revenue(feed):
    """Gold of the payments feed: the day of the month and its revenue."""
    return {day.day: str(amount) for day, amount in feed.rows("gold/daily_revenue", "day", "revenue")}
