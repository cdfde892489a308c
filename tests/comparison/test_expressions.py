"""Real Spark against Sail. SLUICE_LONG_TESTS=1 takes 5,000 queries, and SLUICE_SEED others than the usual."""

import os
import random
import re
from collections import Counter

import pytest

from sluice.lakehouse.sql.amendments import Meaning
from sluice.lakehouse.sql.functions import FUNCTIONS
from tests.comparison import grammar, values
from tests.comparison.engines import Verdict, outcome, verdict
from tests.promises.crashing import LONG

SEED = int(os.environ.get("SLUICE_SEED", "1"))
# Their examples give other results from one call to the next, run Java methods, or give a column of no type.
NOT_REPEATABLE = re.compile(
    r"\b(now|curdate|current_\w+|localtimestamp|unix_timestamp\(\)|reflect|try_reflect|java_method"
    r"|assert_true|any_value)",
    re.I,
)


def report(found):
    """Nothing differs. The share that Sail refuses, or alone raises on, is returned."""
    counts = Counter(kind for _, kind, _ in found)
    print(", ".join(f"{count:,} {kind}" for kind, count in counts.most_common()))
    for sql, kind, why in found:
        if kind not in (Verdict.SAME, Verdict.BOTH_RAISE):
            print(f"{kind}: {sql}\n    {why}")
    assert not counts[Verdict.DIFFERS]
    return (counts[Verdict.REFUSED] + counts[Verdict.ONLY_SAIL_RAISES]) / (len(found) - counts[Verdict.INVALID])


def test_the_grammar_has_a_form_for_each_function_that_sail_may_run():
    tables = (grammar.FORMS, grammar.AGGREGATES, grammar.WINDOWS, {"": grammar.OF_ANY_TYPE + grammar.QUERIES})
    text = " ".join(form for table in tables for forms in table.values() for form in forms)
    words = set(re.findall(r"(\w+)\(", text)) | {"and", "or", "not", "in", "between", "when", "div", "like", "ilike"}
    assert {name for name in FUNCTIONS if name[0].isalpha()} - words == {"rlike"}
    assert " rlike " in text


@pytest.mark.spark
@pytest.mark.parametrize("seed", range(SEED, SEED + (4 if LONG else 1)))
def test_each_function_on_edge_values(engines, seed):
    chance = random.Random(seed)
    table = engines.load(values.rows(chance, 64, with_edges=True))
    forms = list(grammar.Writer(chance).each_form())
    found = [(sql, *engines.compare(sql, table)) for sql in (forms if LONG else forms[seed % 2 :: 2])]
    assert report(found) < 0.01
    assert not [sql for sql, kind, _ in found if kind is Verdict.INVALID]


@pytest.mark.spark
@pytest.mark.parametrize("seed", range(SEED, SEED + (10 if LONG else 1)))
def test_generated_queries(engines, seed):
    chance = random.Random(seed)
    tables = [engines.load(values.rows(chance, 16, with_edges=False)), engines.load(values.rows(chance, 64, True))]
    writer, meanings = grammar.Writer(chance), [Meaning.SPARK, Meaning.SPARK, Meaning.GOLD, Meaning.CHECK]
    queries = [(writer.query(), chance.choice(tables), chance.choice(meanings)) for _ in range(500 if LONG else 150)]
    assert report([(f"{query[0]} -- {query[2].name}", *engines.compare(*query)) for query in queries]) < 0.05


@pytest.mark.spark
def test_text_that_is_nearly_a_number_or_a_time(engines):
    table = engines.load(values.mistyped(random.Random(SEED), 20_000 if LONG else 4000))
    kinds = ("int", "decimal(18,2)", "double", "boolean", "date", "timestamp", "timestamp_ntz")
    reads = [
        *(f"try_cast(s1 as {kind})" for kind in kinds),
        *(f"try_to_timestamp(s1, {f})" for f in grammar.WORDS["read"]),
    ]
    # Under a format, Sail raises an error for a signed year of five digits.
    queries = [
        f"select s1, {read} as v from t" + " where s1 not rlike '[+-][0-9]{5}'" * ("to_" in read) for read in reads
    ]
    assert report([(sql, *engines.compare(sql, table)) for sql in queries]) == 0


@pytest.mark.spark
def test_every_built_in_function_gives_what_sparks_own_examples_do_or_is_refused_by_name(engines):
    spark = engines.spark.session
    table, found, run = engines.load(values.rows(random.Random(SEED), 1, False)), [], set()
    for name in (row.function for row in spark.sql("show functions").collect()):
        text = "\n".join(row[0] for row in spark.sql(f"describe function extended `{name}`").collect())
        for sql in re.findall(r"> (SELECT .*?);\s*\n", text, re.DOTALL):
            on_sail = engines.on_sail(sql, table[1], Meaning.SPARK)
            if on_sail.error and not on_sail.is_about_rows:
                assert "--engine spark" in on_sail.error or "cannot follow" in on_sail.error, (sql, on_sail.error)
            elif not NOT_REPEATABLE.search(sql):
                found.append((sql, *verdict(outcome(lambda sql=sql: spark.sql(sql)), on_sail)))
                run.add(name)
        if name[0].isalpha() and name not in FUNCTIONS and name not in run:
            refusal = engines.on_sail(f"select `{name}`(s1, s2, 1) as v from t", table[1], Meaning.SPARK).error
            assert name in refusal and "--engine spark" in refusal
    assert report(found) == 0 and len(run) > 200
