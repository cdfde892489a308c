"""Stopping a run dead at a chosen commit."""

import contextlib
import os

import pytest

from sluice.lakehouse.tables.table import Table
from tests.feeds import Project

LONG = bool(os.environ.get("SLUICE_LONG_TESTS"))
long_form = pytest.mark.skipif(not LONG, reason="SLUICE_LONG_TESTS=1 runs it.")


class Crash(BaseException):
    """Nothing in Sluice catches this, so the run writes nothing more, as if its process had died."""


@contextlib.contextmanager
def crash_at(point):
    """Point 0 is before the first commit, 1 just after it, 2 before the second, and so on. Yields the points passed."""
    passed, write = [], Table._write

    def step(table):
        passed.append(table.name)
        if len(passed) - 1 == point:
            raise Crash

    def crashing_write(table, commit):
        step(table)
        write(table, commit)
        step(table)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Crash):
        patch.setattr(Table, "_write", crashing_write)
        yield passed


def contents(feed):
    """Every row of the data tables, without the columns that say when and by which run."""
    if isinstance(feed, Project):
        return list(map(contents, feed.feeds))
    found = {}
    for log in sorted(feed.root.rglob("_delta_log")):
        name = str(log.parent.relative_to(feed.root))
        if not name.startswith("ledger"):
            columns = feed.table(name).column_names
            found[name] = feed.rows(
                name, *(c for c in columns if c not in ("_run_id", "_quarantined_at", "_closed_at"))
            )
    return found, feed.states()
