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
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from sluice.gold.opened_files import is_own, noting
from sluice.lakehouse.contract.model import digest_of

Function = Callable[..., Any]
_PLAIN = (str, bytes, int, float, Decimal, date, timedelta, type(None))
_NEVER_THE_USERS = {*sys.stdlib_module_names, "pyspark", "sluice", ""}
# They reach files and servers from compiled code, of which Python hears nothing.
_READ_UNSEEN = {"duckdb", "deltalake", "psycopg", "psycopg2", "pyodbc", "MySQLdb", "oracledb", "connectorx", "grpc"}


@dataclass(frozen=True)
class Imports:
    """The user's modules of one model. They are read afresh for it, and kept apart from those of the host program."""

    folder: str  # comes first on the path
    modules: dict[str, ModuleType] = field(default_factory=dict)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        edited = {name.partition(".")[0] for name in list(sys.modules) if self._was_edited(name)} - {"__main__"}
        names = [name for name in list(sys.modules) if name.partition(".")[0] in edited or self._hides(name)]
        hidden = {name: sys.modules.pop(name) for name in names}
        before = set(sys.modules)
        sys.modules.update(self.modules)
        sys.path.insert(0, self.folder)
        importlib.invalidate_caches()
        # Cached bytecode would hide an edit of the same length in the same second.
        writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            yield
        finally:
            sys.dont_write_bytecode = writes_none
            sys.path.remove(self.folder)
            self.modules.update((name, sys.modules.pop(name)) for name in set(sys.modules) - before if _place(name))
            sys.modules.update(hidden)

    def _was_edited(self, name: str) -> bool:
        """The host program may hold it as it was before."""
        if not (place := _place(name)) or not place.startswith(f"{self.folder}/") or not os.path.isfile(place):
            return False
        import psutil

        return bool(os.path.getmtime(place) > psutil.Process().create_time())

    def _hides(self, name: str) -> bool:
        """Whether the folder has another module of this name."""
        if name in self.modules:
            return True
        top = name.partition(".")[0]
        place, own = _place(top), os.path.join(self.folder, top)
        files = [path for path in (f"{own}/__init__.py", f"{own}.py") if place and os.path.isfile(path)]
        return bool(files) and top != "__main__" and os.path.realpath(files[0]) != os.path.realpath(place or "")


def _place(name: str) -> str | None:
    """The file or folder of a module that is loaded, and is the user's."""
    about = getattr(sys.modules.get(name), "__dict__", {}) if name.partition(".")[0] not in _NEVER_THE_USERS else {}
    path = about.get("__file__") or next(iter(about.get("__path__") or ()), None)
    return path if is_own(path) and not str(path).endswith(".so") else None


def load(address: str, imports: Imports, files_read: set[str]) -> Function:
    module, _, attribute = address.partition(":")
    with imports.active(), noting(files_read):
        function: Function = getattr(importlib.import_module(module), attribute)
    return function


def digest(function: Function, imports: Imports) -> str:
    """With no source, or with reads that cannot be seen, a function never counts as the same."""
    with imports.active():
        with contextlib.suppress(OSError, TypeError, SyntaxError):
            if not _reads_unseen(function, imports.folder):
                return digest_of(_described(function, set()))
        return os.urandom(8).hex()


def _reads_unseen(function: Function, folder: str) -> bool:
    """By what it names, and by what the modules beside the contract import for it."""
    modules = _modules(getattr(function, "__module__", "")).items()
    beside = ((name, path) for name, path in modules if path.startswith(f"{folder}/") and is_own(path))
    used = [each for name, path in beside if path.endswith(".py") for each in _imports(name, path)]
    if inspect.isfunction(function):
        named = (function.__globals__.get(name) for name in function.__code__.co_names)
        used += [*function.__code__.co_names, *(getattr(inspect.getmodule(each), "__name__", "") for each in named)]
    return any(name.partition(".")[0].lstrip("_") in _READ_UNSEEN for name in used)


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
