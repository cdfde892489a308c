"""The text of every contract that has run."""

import contextlib
from dataclasses import dataclass

from sluice.lakehouse.contract.loading import parse_contract
from sluice.lakehouse.contract.model import Contract
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author


@dataclass(frozen=True)
class ContractText:
    contract_digest: str
    text: str


def keep_contract(lake: Lake, author: Author) -> None:
    records, contract = Records(lake.contracts, ContractText), lake.contract
    if all(kept.contract_digest != contract.digest for kept in records.read()):
        records.append(author, [ContractText(contract.digest, contract.text)])


def kept_contracts(lake: Lake) -> dict[str, Contract]:
    """By digest, in no order. Their paths are relative to today's."""
    found, today = {}, lake.contract
    for kept in Records(lake.contracts, ContractText).read():
        with contextlib.suppress(SluiceError):
            is_today = kept.contract_digest == today.digest
            found[kept.contract_digest] = today if is_today else parse_contract(today.path, kept.text.encode())
    return found
