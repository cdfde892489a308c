"""What an edit to the contract does to the marks of sensitive columns."""

from collections.abc import Callable

from sluice.lakehouse.contract.sensitive import newly_marked, require_marks_to_follow
from sluice.lakehouse.ledger.contracts import kept_contracts
from sluice.lakehouse.ledger.runs import RunLog
from sluice.lakehouse.tables.lake import Lake


def check_marks(lake: Lake, tell: Callable[[str], None]) -> None:
    kept = kept_contracts(lake)
    if not any(column.sensitive for each in (*kept.values(), lake.contract) for column in each.all_columns):
        return
    last = next((kept.get(each.contract_digest) for each in RunLog(lake).runs[-1:]), None)
    require_marks_to_follow(lake.contract, list(kept.values()), last)
    if names := newly_marked(lake.contract, last):
        tell(
            f"warning: {', '.join(names)}: Masked from now on, in older versions too. What earlier runs recorded "
            "openly stays: the results of gates, the bounds of keys and times in Delta's log, and the folders of gold."
        )
