"""A bare MERGE of changes, with no history, rules or ledger. Usage: CHANGES.parquet --lake TABLE"""

import sys

import pyarrow.parquet as pq
from deltalake import DeltaTable

changes, _, table = sys.argv[1:]
merge = DeltaTable(table).merge(pq.read_table(changes), "t.id = s.id", source_alias="s", target_alias="t")
merge.when_matched_update_all("s.seq > t.seq").when_not_matched_insert_all().execute()
