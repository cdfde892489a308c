"""Comparing two lakes that must hold the same tables."""

import os
import sys
from pathlib import Path

from deltalake import DeltaTable

from tests.feeds import Feed, process, sluice
from tests.promises.crashing import contents

BIN = Path(sys.executable).parent


def twin(feed, name):
    """The same contract and landing folder, with a lake of its own."""
    other = Feed(feed.folder, feed.contract)
    other.lake = feed.folder / name
    other.root = other.lake / feed.root.name
    return other


def assert_same_tables(one, other):
    assert contents(one) == contents(other)
    for name in contents(one)[0]:
        first, second = (DeltaTable(feed.root / name) for feed in (one, other))
        assert first.schema().to_json() == second.schema().to_json(), name
        assert first.metadata().partition_columns == second.metadata().partition_columns


def spark_environment(**more):
    return {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "PYSPARK_PYTHON": sys.executable, **more}


def submit(job, *arguments, options=(), expect=0, **environment):
    script = sluice("path", job).out.strip() if isinstance(job, str) else job
    settings = sluice("path", "spark.properties").out.strip()
    command = [BIN / "spark-submit", "--properties-file", settings, *options, script, *arguments]
    return process(*command, env=spark_environment(**environment), expect=expect)
