"""The `source` of a new contract: where its samples are, seen from where it will be."""

import fnmatch
import os
from collections.abc import Sequence

from sluice.bronze.sources.listing import find_files
from sluice.lakehouse.storage import is_remote
from sluice.pipelines.starter.draft import Entry


def source_entry(places: Sequence[str], contract: str) -> Entry:
    """A folder or a glob stays one, so that later files are found, unless the contract would be found too."""
    contract, paths = os.path.abspath(contract), []
    for place in places:
        takes_the_contract = contract.startswith(f"{place}/") or fnmatch.fnmatchcase(contract, place)
        paths += [file.path for file in find_files([place], must_exist=True)] if takes_the_contract else [place]
    seen = [_seen_from(os.path.dirname(contract), path) for path in paths]
    return Entry("source", seen if len(seen) > 1 else seen[0], "files, folders or globs where deliveries land")


def _seen_from(folder: str, path: str) -> str:
    if is_remote(path) or os.path.commonpath([folder, path]) == "/":
        return path
    relative = os.path.relpath(path, folder)
    return f"./{relative}" if relative.startswith("~") else relative
