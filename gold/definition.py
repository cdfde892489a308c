"""A gold table as the contract defines it, and what its last version was built from."""

import importlib
import inspect
import itertools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lakehouse.contract.model import Gold, digest_of
from lakehouse.errors import SluiceError
from lakehouse.run import Run
from lakehouse.table import Commit, Table

SILVER_VERSION, DEFINITION = "silver_version", "definition"


@dataclass(frozen=True)
class Definition:
    name: str
    spec: Gold
    table: Table
    function: Callable[..., Any] | None
    digest: str  # changes when the same silver rows could give other gold rows

    def is_behind(self, silver: Table) -> bool:
        version = self.built_from
        newer = itertools.takewhile(lambda commit: version is None or commit.version > version, silver.history())
        return version is None or any(not commit.is_upkeep for commit in newer)

    @property
    def built_from(self) -> int | None:
        """The silver version that the table agrees with under this definition, if there is one."""
        last = last_build(self.table)
        return int(last.facts[SILVER_VERSION]) if last and last.facts.get(DEFINITION) == self.digest else None


def last_build(table: Table) -> Commit | None:
    return next((commit for commit in table.history() if not commit.is_upkeep), None)


def define(run: Run, name: str, silver_version: int | None = None) -> Definition:
    spec = run.contract.gold[name]
    function = run.functions.get(name) or (_imported(run, name, spec.function) if spec.function else None)
    lookups = [lookup.digest for lookup in run.lookups.values()] if function else run.lookup_digests(spec.sql or "")
    silver = run.lake.silver.layout(silver_version)
    stated = spec.model_dump_json(exclude={"gates"}, exclude_defaults=True)
    columns = [f"{field.name} {field.type}" for field in silver.schema] if silver else []
    digest = digest_of(stated, function and _source(function), lookups, columns)
    return Definition(name, spec, run.lake.gold[name], function, digest)


def _imported(run: Run, name: str, address: str) -> Callable[..., Any]:
    module, _, attribute = address.partition(":")
    folder = os.path.dirname(os.path.abspath(run.contract.path))
    sys.path.insert(0, folder)
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise SluiceError(
            f"{run.contract.place('gold', name, 'function')}: {error}. Put it beside the contract."
        ) from None
    finally:
        sys.path.remove(folder)
    return function


def _source(function: Callable[..., Any]) -> str:
    """Its whole module, since what it calls there is part of it. With no source, it never counts as the same."""
    try:
        return function.__qualname__ + inspect.getsource(inspect.getmodule(function) or function)
    except (OSError, TypeError, AttributeError):
        return os.urandom(8).hex()
