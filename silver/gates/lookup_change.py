"""A changed lookup must not take published rows out of silver unasked: it may be cut short, or lack old keys."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sluice.lakehouse.contract.model import Level
from sluice.lakehouse.gates import LOOKUP_CHANGE, GateResult
from sluice.lakehouse.ledger.deliveries import Delivery, State
from sluice.lakehouse.run import Run
from sluice.lakehouse.sql.text import mentioned
from sluice.lakehouse.tables.data_files import read_parquet
from sluice.lakehouse.tables.lake import LINE
from sluice.lakehouse.tables.lookups import kept_digest
from sluice.silver.gates.judgement import Judgement


def check_lookups(run: Run, judgement: Judgement) -> list[GateResult]:
    """Only a failure is a result: this is no gate of the contract's."""
    quarantine, leaving, blamed = run.lake.quarantine, 0, set[str]()
    kept, bad_files = (
        {name: kept_digest(run.lake.lookups[name]) for name in run.lookups},
        quarantine.files_by_partition(),
    )
    for delivery in (each for each in judgement.plan.to_tag if each.state is State.ACCEPTED):
        changed = _changed_for(run, delivery, kept)
        if judgement.plan.is_relinked and delivery.tagged_with == run.rules_digest:
            changed += (link.name for link in run.links_of_rules)
        rules = [name for name, rule in run.contract.rules.items() if mentioned(f"{rule.text}\n{rule.lookup}", changed)]
        if not (rules and (verdicts := judgement.verdicts.get(delivery.delivery))):
            continue
        found = pa.concat_tables(read_parquet(file, [LINE, "reasons"]) for file in verdicts).combine_chunks()
        reasons = found["reasons"].chunk(0) if found.num_rows else pa.array([], pa.list_(pa.string()))
        is_theirs = pc.is_in(pc.list_flatten(reasons), pa.array(rules))
        lines = found[LINE].take(pc.list_parent_indices(reasons).filter(is_theirs)).to_numpy()
        files = bad_files.get(delivery.delivery, ())
        known = [read_parquet(f"{quarantine.uri}/{file.path}", [LINE])[LINE].to_numpy() for file in files]
        if published := len(np.setdiff1d(lines, np.concatenate([lines[:0], *known]))):
            leaving, blamed = leaving + published, blamed | set(changed)
    if not leaving:
        return []
    advice = f"The lookup {', '.join(sorted(blamed))} changed. If it is cut short or lacks older keys, mend it."
    if blamed <= run.contract.links.keys():
        advice = (
            f"Rows have left {', '.join(run.links[name].address for name in sorted(blamed))}, or changed there. "
            "If a key that was deleted is to stay known, look it up in that feed's history."
        )
    expected = "no published row to fail a changed lookup"
    return [
        GateResult(LOOKUP_CHANGE, Level.CRITICAL, False, leaving, expected, None, LOOKUP_CHANGE in run.waivers, advice)
    ]


def _changed_for(run: Run, delivery: Delivery, kept: dict[str, str | None]) -> list[str]:
    then = kept | dict(each.split("=") for each in delivery.lookups)
    return [name for name, lookup in run.lookups.items() if then[name] not in (None, lookup.digest)]
