"""Reading a contract file, and saying where it is wrong."""

import os
import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from sluice.lakehouse.contract.model import Check, Contract, Section, place_in
from sluice.lakehouse.contract.references import check_references
from sluice.lakehouse.errors import SluiceError, did_you_mean
from sluice.lakehouse.storage import locate
from sluice.lakehouse.wording import first_of

MAX_CONTRACT_VALUES = 100_000
MAX_CONTRACT_DEPTH = 20


def load_contract(path: str | os.PathLike[str]) -> Contract:
    name = os.fspath(path)
    try:
        data = Path(name).read_bytes()
    except OSError as error:
        raise SluiceError(f"Cannot read the contract {name}: {error.strerror}. Give the path of a YAML file.") from None
    contract = parse_contract(name, data)
    check_references(contract)
    return contract


def parse_contract(name: str, data: bytes) -> Contract:
    lines: dict[tuple[str, ...], int] = {}
    try:
        root = yaml.compose(data, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it is nested too deeply")
        raise SluiceError(f"{name}:{mark.line + 1 if mark else 1}: This is not valid YAML: {problem}.") from None
    if not isinstance(root, yaml.MappingNode):
        raise SluiceError(f"{name}:1: A contract is a YAML mapping with at least feed and columns.")
    try:
        contract = Contract.model_validate(_plain(root, (), lines, name))
    except ValidationError as error:
        raise SluiceError("\n".join(first_of([_explain(detail, name, lines) for detail in error.errors()]))) from None
    return contract.written_at(name, data, lines)


def beside(contract: Contract, path: str) -> str:
    """Where a path that the contract gives points."""
    return locate(expanded(contract, path), contract.folder)


def expanded(contract: Contract, text: str) -> str:
    def value(variable: re.Match[str]) -> str:
        if not os.environ.get(variable[1]):
            raise SluiceError(f"{contract.path} names {text}, and {variable[1]} is not set. Export it, and try again.")
        return os.environ[variable[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def _plain(node: yaml.Node, keys: tuple[str, ...], lines: dict[tuple[str, ...], int], name: str) -> Any:
    """Every scalar stays text for the model to type: YAML alone reads NO as false, 007 as 7 and 16:00 as 960."""
    if len(lines) > MAX_CONTRACT_VALUES or len(keys) > MAX_CONTRACT_DEPTH:
        raise SluiceError(f"{name}: A contract holds up to {MAX_CONTRACT_VALUES:,} values, {MAX_CONTRACT_DEPTH} deep.")
    lines.setdefault(keys, node.start_mark.line + 1)
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*keys, str(index)), lines, name) for index, item in enumerate(node.value)]
    if not isinstance(node, yaml.MappingNode):
        return node.value
    mapping = {}
    for key, value in node.value:
        inner = (*keys, str(key.value))
        repeated = inner in lines
        lines[inner] = key.start_mark.line + 1
        if repeated:
            raise SluiceError(f"{place_in(name, lines, inner)}: This key is given twice. Keep one.")
        if not (isinstance(value, yaml.ScalarNode) and value.value == "" and value.style is None):
            mapping[inner[-1]] = _plain(value, inner, lines, name)
        elif keys:
            mapping[inner[-1]] = None
    return mapping


def _explain(detail: ErrorDetails, name: str, lines: dict[tuple[str, ...], int]) -> str:
    keys = tuple(str(key) for key in detail["loc"] if key not in ("[key]", "[files]", "[stream]"))
    message = detail["msg"].removeprefix("Value error, ").rstrip(".") + "."
    if detail["type"] == "extra_forbidden":
        models = (*Section.__subclasses__(), *Check.__subclasses__())
        known = {field.alias or key for model in models for key, field in model.model_fields.items()}
        message = "Unknown key." + did_you_mean(keys[-1], known - {keys[-1]})
    elif detail["type"] == "missing":
        message = "This key is required."
    return f"{place_in(name, lines, keys)}: {message}"
