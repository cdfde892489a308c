"""A user's function, and all that its result depends on: modules and their values."""

import ast
import contextlib
import functools
import importlib
import importlib.metadata
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sluice.gold.opened_files import is_own, noting
from sluice.lakehouse.contract.model import digest_of

Function = Callable[..., Any]
_PLAIN = (str, bytes, int, float, Decimal, date, timedelta, type(None))
_NEVER_THE_USERS = {*sys.stdlib_module_names, "pyspark", "sluice", ""}
_imported_here: set[str] = set()


def load(address: str, folder: str, files_read: set[str]) -> Function:
    """Afresh, since `watch` and the console outlive an edit."""
    while _imported_here:
        sys.modules.pop(_imported_here.pop(), None)
    importlib.invalidate_caches()
    module, _, attribute = address.partition(":")
    with importing_from(folder) as before:
        with noting(files_read):
            function: Function = getattr(importlib.import_module(module), attribute)
        _note_imported(name for name, path in _modules(module).items() if is_own(path) and name not in before)
    return function


@contextlib.contextmanager
def importing_from(folder: str) -> Iterator[set[str]]:
    """Yields the modules that were there before."""
    before = set(sys.modules)
    sys.path.insert(0, folder)
    # Cached bytecode would hide an edit of the same length in the same second.
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield before
    finally:
        sys.dont_write_bytecode = writes_none
        sys.path.remove(folder)
        paths = {name: getattr(sys.modules.get(name), "__file__", None) for name in set(sys.modules) - before}
        _note_imported(name for name, path in paths.items() if is_own(path) and str(path).startswith(folder + os.sep))


def _note_imported(names: Iterable[str]) -> None:
    _imported_here.update(name for name in names if name.partition(".")[0] != "sluice")


def digest(function: Function, folder: str) -> str:
    """With no source, a function never counts as the same."""
    with importing_from(folder):
        try:
            return digest_of(_described(function, set()))
        except (OSError, TypeError, SyntaxError):
            return os.urandom(8).hex()


def _described(value: Any, seen: set[int]) -> object:
    if isinstance(value, _PLAIN):
        return repr(value)
    if id(value) in seen:
        return None
    seen.add(id(value))
    if isinstance(value, list | tuple):
        return [_described(each, seen) for each in value]
    if isinstance(value, dict | set | frozenset):
        items = value.items() if isinstance(value, dict) else ((each, None) for each in value)
        return sorted(repr((_described(key, seen), _described(item, seen))) for key, item in items)
    if isinstance(value, functools.partial):
        return [_described(part, seen) for part in (value.func, value.args, value.keywords)]
    if inspect.ismethod(value):
        return [_described(part, seen) for part in (value.__func__, value.__self__)]
    if inspect.isfunction(value):
        return _described_function(value, seen)
    if isinstance(value, SimpleNamespace):
        return _described(vars(value), seen)
    module = value if inspect.ismodule(value) else inspect.getmodule(value if inspect.isclass(value) else type(value))
    if not (module and is_own(getattr(module, "__file__", None))):
        return None
    state = {name: each for name, each in getattr(value, "__dict__", {}).items() if not name.startswith("__")}
    return _sources(module.__name__, seen), [(name, _described(each, seen)) for name, each in state.items()]


def _described_function(function: Any, seen: set[int]) -> object:
    """With the values that it names, which may have come from a file or the environment."""
    if not is_own(function.__code__.co_filename):
        return function.__qualname__, _sources(function.__module__, seen), _described(vars(function), seen)
    codes, names = [function.__code__], set[str]()
    while codes:
        names.update((code := codes.pop()).co_names)
        codes += filter(inspect.iscode, code.co_consts)
    named = [function.__globals__[name] for name in sorted(names) if name in function.__globals__]
    held = [
        function.__defaults__,
        function.__kwdefaults__,
        *(cell.cell_contents for cell in function.__closure__ or ()),
    ]
    return inspect.getsource(function), _sources(function.__module__, seen), [_described(v, seen) for v in named + held]


def _sources(module: str, seen: set[int]) -> list[tuple[str, object]]:
    if id(module := sys.intern(module)) in seen:
        return []
    seen.add(id(module))
    found = _modules(module).items()
    return [
        (name, Path(path).read_bytes() if is_own(path) else _version(name) or Path(path).read_bytes())
        for name, path in sorted(found)
    ]


def _modules(first: str) -> dict[str, str]:
    """By name, the files of a module and of all that it imports, also inside functions. Libraries are not entered."""
    found: dict[str, str] = {}
    coming, seen = [first], set()
    while coming:
        if (name := coming.pop()) in seen or name.partition(".")[0] in _NEVER_THE_USERS:
            continue
        seen.add(name)
        coming.append(name.rpartition(".")[0])
        if path := _file_of(name):
            found[name] = path
            coming += _imports(name, path) if path.endswith(".py") and (is_own(path) or not _version(name)) else ()
    return found


def _file_of(name: str) -> str | None:
    try:
        path = getattr(sys.modules.get(name), "__file__", None) or getattr(
            importlib.util.find_spec(name), "origin", None
        )
    except (ImportError, ValueError, AttributeError):
        return None  # What `from module import name` names need not be a module.
    return path if path and os.path.isfile(path) else None


def _imports(module: str, path: str) -> Iterator[str]:
    package = module if path.endswith("__init__.py") else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(Path(path).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{each.name}" for each in node.names))


@functools.cache
def _version(module: str) -> str | None:
    try:
        return importlib.metadata.version(module.partition(".")[0])
    except importlib.metadata.PackageNotFoundError:
        return None
