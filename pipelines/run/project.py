"""A project: the contracts in a folder, each after the feeds that it looks up."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from sluice.lakehouse.contract.dependencies import Cycle, ordered
from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.pipelines.run.options import Options, waivable_gates

Result = TypeVar("Result")


@dataclass(frozen=True)
class HeldBack:
    by: str  # a feed

    def __str__(self) -> str:
        return f"Held back, because it reads {self.by}."


@dataclass(frozen=True)
class Project:
    contracts: Sequence[Contract]
    problems: Sequence[str] = ()  # of contracts that cannot be loaded

    def each(
        self, work: Callable[[Contract], Result], is_stopped: Callable[[Result], bool]
    ) -> Iterator[tuple[Contract, Result | HeldBack]]:
        """A feed that is stopped holds back only those that read it."""
        known = {contract.feed for contract in self.contracts}
        # Which feed a broken contract is for cannot be told.
        stopped = {name for each in self.contracts for name in each.feeds_read if self.problems} - known
        for contract in self.contracts:
            cause = next((name for name in contract.feeds_read if name in stopped), None)
            result = HeldBack(cause) if cause else work(contract)
            if isinstance(result, HeldBack) or is_stopped(result):
                stopped.add(contract.feed)
            yield contract, result

    def require_to_know(self, options: Options) -> None:
        for kind, given, known in (
            ("gate", options.waive, [gate for each in self.contracts for gate in waivable_gates(each)]),
            ("lookup", options.lookups or {}, [name for each in self.contracts for name in each.lookups]),
        ):
            for name in (name for name in given if name not in known):
                raise SluiceError(f"No contract in the folder has a {kind} {name} to give.{did_you_mean(name, known)}")


def share_of(contract: Contract, options: Options) -> Options:
    """Of what was asked of the whole project."""
    lookups = options.lookups and {name: path for name, path in options.lookups.items() if name in contract.lookups}
    waive = [gate for gate in options.waive if gate in waivable_gates(contract)]
    return replace(options, waive=waive, lookups=lookups, same_name=None if contract.period else options.same_name)


def is_a_project(place: str) -> bool:
    return Path(place).is_dir()


def load_project(folder: str) -> Project:
    paths = [path for path in sorted(Path(folder).iterdir()) if path.suffix.lower() in (".yaml", ".yml")]
    contracts, problems = list[Contract](), []
    for path in (path for path in paths if not path.name.startswith(".")):
        try:
            contracts.append(load_contract(path))
        except SluiceError as error:
            problems.append(str(error))
    if not contracts:
        raise SluiceError("\n".join(problems) or f"{folder} holds no contract. Give a YAML file, or a folder of them.")
    return Project(in_the_order_of_lookups(contracts), problems)


def in_the_order_of_lookups(contracts: Sequence[Contract]) -> list[Contract]:
    by_feed: dict[str, Contract] = {}
    for contract in contracts:
        if (other := by_feed.setdefault(contract.feed, contract)) is not contract:
            raise SluiceError(f"{other.path} and {contract.path} are both for the feed {other.feed}. Keep one here.")
    try:
        return [by_feed[name] for name in ordered({name: each.feeds_read for name, each in by_feed.items()})]
    except Cycle as cycle:
        raise SluiceError(f"{cycle}, so none of these feeds can run first. Take one of their lookups out.") from None
