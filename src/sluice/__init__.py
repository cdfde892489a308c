"""Sluice from Python: `run` a feed, or `tag` a DataFrame by a contract's rules."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sluice.pipelines.api import Contract, GoldFunction, SluiceError, Status, Summary, load_contract, run, tag

__all__ = ["Contract", "GoldFunction", "SluiceError", "Status", "Summary", "load_contract", "run", "tag"]


def __getattr__(name: str) -> Any:
    """On first use, so that `sluice --help` loads none of it."""
    if name not in __all__:
        raise AttributeError(f"module 'sluice' has no attribute {name!r}")
    return getattr(importlib.import_module("sluice.pipelines.api"), name)
