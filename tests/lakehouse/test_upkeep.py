"""delta-rs keeps up the tables that Sluice writes. Spark's turn is in tests/engines."""

import pytest
from deltalake import DeltaTable

from tests.engines.twins import assert_same_tables, twin
from tests.feeds import Feed

pytestmark = pytest.mark.thorough
CONTRACT = """
feed: sales
key: [id]
columns: {id: int, seq: int, shop: string, tags: array<string>, mail: {type: string, sensitive: true}, amount: int}
changes: {sequence: seq, history: true}
rules: {negative: {expect: amount > 0}}
gold:
  by_shop:
    sql: select shop, sum(amount) as amount from current group by 1
    partition: {column: shop, from: shop}
"""
NOTE = ("--note", "why")


def sales(*rows):
    lines = (f'{key},{seq},s{key % 2},"[""t""]",m{key}@example.com,{amount}\n' for key, seq, amount in rows)
    return "id,seq,shop,tags,mail,amount\n" + "".join(lines)


def test_a_z_order_before_every_command_changes_nothing(tmp_path):
    untouched = Feed(tmp_path, CONTRACT)
    kept_up, run = twin(untouched, "kept up"), ("run", "--files", untouched.landing)

    def on_both(*command):
        for table in (DeltaTable(log.parent) for log in list(kept_up.root.rglob("_delta_log"))):
            names = [each.name for each in table.schema().fields]
            table.optimize.z_order(["amount" if "amount" in names else names[0]])
        assert untouched(*command).counts == kept_up(*command).counts
        assert_same_tables(untouched, kept_up)

    untouched.land("1.csv", sales((1, 1, 9), (2, 1, -5), (3, 1, -1), (4, 1, 2), (5, 1, -7)))
    on_both(*run)
    untouched.land("2.csv", sales((1, 2, 3), (6, 1, -2)))
    on_both(*run)
    on_both("redrive", "--where", "id = 2", "--set", "amount = 5", *NOTE)
    on_both("quarantine dismiss", "--where", "id = 3", *NOTE)
    on_both("withdraw", "2.csv", *NOTE)
    kept_up("erase", "--subject", "id=4", *NOTE)
    kept_up("audit verify")
    assert kept_up.rows("gold/by_shop") == [("s0", 7), ("s1", 9)]
