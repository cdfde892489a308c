"""A fix does what the steward saw and meant, once, and says what became of it."""

import json

import pytest

from tests.feeds import PAYMENTS, Feed, payments_csv, revenue
from tests.quarantine.console.steward import Steward, deliver, words

NOTE = ("--note", "why")
TIMES_100 = [{"column": "amount", "sql": "amount * 100"}]


def loaded(feed, content, name="1.csv"):
    feed.land(name, content)
    feed.run()
    return Steward(feed)


def test_the_second_of_two_tabs_is_refused_although_as_many_rows_match(payments):
    steward = loaded(payments, payments_csv(("a", -1, 1), ("b", -2, 1)))
    order = {**steward.all_that_match(), "sets": TIMES_100, "note": "Cents"}
    assert "2 rows returned" in steward.send("redrive", **order)
    assert "not those that it matched" in steward.send("redrive", 409, **order)
    assert payments.sql("select amount from quarantine where status = 'open' order by 1") == [
        ("-200.00",),
        ("-100.00",),
    ]

    after_a_reload = order | steward.all_that_match()
    assert "tick “Again”" in steward.send("redrive", 409, **after_a_reload) and steward.get("/quarantine").select(
        "#again"
    )
    assert "2 rows returned" in steward.send("redrive", **after_a_reload, again=True)


def test_sql_that_cannot_see_a_cell_does_not_wipe_it(tmp_path):
    feed = Feed(tmp_path, "feed: f\ncolumns: {id: string, amount: 'decimal(9,2)'}\n")
    loaded(feed, "id,amount\na,1.005\n")
    told = feed("redrive", "--where", "true", "--set", "amount = round(amount, 2)", *NOTE).err
    assert "amount is left as it was in 1 row" in told and not feed.rows("silver")
    feed("redrive", "--where", "true", "--set", "amount = round((_rescued ->> 'amount')::decimal(9,3), 2)", *NOTE)
    assert list(map(str, feed.column("silver", "amount"))) == ["1.01"]


@pytest.mark.parametrize("rest", ['"amount": 1,234.50}', '"amount": 12,', '"amount": 1, "customer_id": "27", black"}'])
def test_a_json_value_that_may_be_cut_is_not_taken(payments, rest):
    start = '{"paid_at": "2024-03-01", "transaction_id": '
    loaded(payments, f'{start}"g", "amount": 1}}\n{start}"t", {rest}\n', "1.jsonl")
    assert "Still malformed" in payments("redrive", "--where", "true", "--set", "currency = 'EUR'", *NOTE).err
    assert payments.column("silver", "transaction_id") == ["g"]


def test_a_repeated_command_does_not_compound(payments):
    loaded(payments, payments_csv(("a", -1, 1)))
    command = ("redrive", "--where", "true", *NOTE, "--set")
    payments(*command, "amount = amount * 100")
    for _ in range(2):  # What changes nothing the second time may be repeated.
        payments(*command, "transaction_id = upper(transaction_id)")
    assert "add --again" in payments(*command, "amount=amount*100", expect=1).err
    payments(*command, "amount = amount * 100", "--again")
    assert payments.sql("select amount from quarantine where status = 'open'") == [("-10000.00",)]


HEADER, GOOD = "transaction_id,customer_id,amount,currency,paid_at\n", "g,c,1.00,EUR,13/03/2024\n"


@pytest.mark.parametrize(
    ("name", "content", "edit", "row"),
    [
        ("1.csv", HEADER + GOOD + "t,c7,1,234.50,USD,02/03/2024\n", {"amount": "1234.50"}, ("c7", "1234.50", "USD")),
        ("1.csv", HEADER + GOOD + "t,Ng, Al,5,USD,02/03/2024\n", {"customer_id": "Ng, Al"}, ("Ng, Al", "5.00", "USD")),
        ("1.csv", HEADER + GOOD + 't,"c7,5,USD,02/03/2024\n', {"customer_id": "c7"}, ("c7", "5.00", "USD")),
        ("1.csv", HEADER + GOOD + "t,c7,5,USD\n", {"paid_at": "2024-03-02"}, None),
        ("1.csv", HEADER + GOOD + "t,c7,1,234.50,USD,02/03/2024\n", {"transaction_id": "other"}, None),
        (
            "1.jsonl",
            '{"transaction_id": "g", "amount": 1, "paid_at": "2024-03-13"}\n'
            '{"transaction_id": "t", "paid_at": "2024-03-02", "currency": "USD", "amount": 12\n',
            {"amount": "125"},
            (None, "125.00", "USD"),
        ),
    ],
)
def test_an_edit_of_a_malformed_row_keeps_what_can_be_read_and_guesses_nothing(payments, name, content, edit, row):
    steward = loaded(payments, content, name)
    [bad] = steward.rows()
    said = steward.send("redrive", ids=[bad["data-id"]], cells={bad["data-id"]: edit}, note="why")
    found = payments.sql("select customer_id, amount, currency from silver where transaction_id <> 'g'")
    assert found == ([row] if row else [])
    if row:
        assert revenue(payments)[2] == row[1]
        return
    assert "Still malformed" in said
    [back] = payments("quarantine list", "--json", "--reveal").json
    assert json.loads(back["_rescued"])["_malformed"] == content.splitlines()[-1]
    assert back["reasons"].startswith("malformed_record") and all(back[column] for column in edit)


def test_a_row_that_is_still_malformed_stays_so_under_new_columns_and_can_be_finished(payments):
    loaded(payments, HEADER + GOOD + "t,c7,1,234.50,USD,02/03/2024\n")
    payments("redrive", "--where", "true", "--set", "transaction_id = 't'", *NOTE)
    payments.edit("  currency:", "  fee: {type: int, optional: true}\n  currency:")
    payments.run()
    assert revenue(payments) == {13: "1.00"}
    payments("redrive", "--reason", "malformed_record", "--set", "amount = '1234.50'", *NOTE)
    assert ("t", "c7", "USD") in payments.rows("silver", "transaction_id", "customer_id", "currency")
    payments("audit verify")


def test_a_fix_that_is_still_bad_says_why_and_where_it_came_from(payments):
    steward = loaded(payments, payments_csv(("a", 1, 1), ("b", 1, 1), ("c", "x", 1)))
    for amount in ("-1", "-2"):
        row = steward.id_of("c")
        returned = steward.answer("redrive", ids=[row], cells={row: {"amount": amount}}, note="why").select_one(
            "#returned"
        )
        assert "1.csv, line 4 amount_not_positiveamount > 0" in words(returned)
    assert steward.id_of("c") in returned.select_one("a")["href"]
    assert len(steward.get(returned.select_one("a")["href"]).select("#arrivals li")) == 3
    assert words(steward.rows()[0].select_one(".source")).startswith("1.csv:4")
    told = payments("redrive", "--where", "true", "--set", "amount = -3", *NOTE).err
    assert "amount_not_positive (" in told and "1.csv, line 4)" in told


def test_a_preview_marks_the_bad_edit_and_the_gate(tmp_path):
    gate = "    gates: {output.modest: {measure: max(revenue), max: 100}}\n    reconcile:"
    feed = Feed(tmp_path, PAYMENTS.replace("    reconcile:", gate))
    steward = loaded(feed, payments_csv(("g", 1, 1), ("a", -1, 1), ("b", -1, 1), ("c", -1, 1)))
    ids = list(map(steward.id_of, "abc"))

    def preview(*amounts):
        return steward.answer("preview", ids=ids, cells={n: {"amount": a} for n, a in zip(ids, amounts, strict=True)})

    [marked] = preview("1", "-5", "2").select(".still-bad")
    assert ids[1] in words(marked) and "amount_not_positive" in words(marked)
    stopped = preview("1", "500", "2")
    assert words(stopped.h2) == "A gate would stop this re-drive" and "output.modest would fail" in words(stopped)
    assert not stopped.select(".after, [data-redrive]")
    [change] = feed("redrive", "--where", "transaction_id = 'a'", "--set", "amount = 0", "--dry-run", "--json").json[
        "changes"
    ]
    assert change["still_bad"] == ["amount_not_positive"]


def test_a_closed_row_tells_who_when_why_and_what_it_became(payments):
    steward = Steward(deliver(payments))
    mended, refund = steward.id_of("007"), steward.id_of("refund")
    steward.send("redrive", ids=[mended], cells={mended: {"amount": "2.50"}}, note="From the invoice")
    steward.send("dismiss", ids=[refund], note="A refund")
    user = payments.column("ledger/runs", "user")[0]
    closed = [words(row.select_one(".closed")) for row in steward.rows(status="all")]
    assert closed == [f"{user}, just nowFrom the invoiceWhat it became", f"{user}, just nowA refund"]
    first, second = steward.get(f"/quarantine/{mended}").select("#arrivals li")
    assert "ERROR" in words(first) and f"Closed by {user}" in words(first)
    assert words(second.select_one(".changed")) == "amount2.50" and "in silver" in words(second)
    [listed] = payments("quarantine list", "--status", "dismissed", "--json").json
    assert (listed["_closed_by"], listed["_note"]) == (user, "A refund")
    assert payments("audit trace", refund, "--json").json[0]["closed_with"] == "A refund"


@pytest.fixture(scope="module")
def queue(tmp_path_factory):
    feed = Feed(tmp_path_factory.mktemp("queue"), PAYMENTS)
    feed.land("north/export.csv", payments_csv(("a", "ERROR", 1), ("b", "ERROR", 1), ("c", "-1.01", 1), ("d", "", 1)))
    feed.land("south/export.csv", payments_csv(("e", "-1.005", 1), ("f", "ERROR", 1), ("g", 1, 40), ("h", "", 1)))
    feed.run()
    return Steward(feed)


def keys_in(rows):
    return "".join(sorted(words(row.select_one("[data-column=transaction_id]")) for row in rows))


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ({"where": "amount = 'ERROR'"}, "abf"),
        ({"where": "'ERROR' <> amount"}, "ceg"),
        ({"where": "not amount in ('ERROR', 1)"}, "ce"),
        ({"where": "amount like 'ERR%' or paid_at like '%-40T%'"}, "abfg"),
        ({"where": "amount = '-1.005'"}, "e"),
        ({"where": "amount = '-1.010' and paid_at = '2024-03-01 12:00:00'"}, "c"),
        ({"column": "paid_at"}, "g"),
        ({"column": "amount", "value": "ERROR"}, "abf"),
        ({"column": "amount", "empty": "on"}, "dh"),
        ({"column": "amount", "file": "south/export.csv"}, "efh"),
        ({"day": "2024-03-01"}, ""),
    ],
)
def test_a_filter_finds_a_cell_as_it_is_shown(queue, query, keys):
    assert keys_in(queue.rows(**query)) == keys
    flags = {"--" + name.replace("file", "of-file"): value for name, value in query.items() if name != "empty"}
    listed = queue.feed("quarantine list", "--json", *sum(flags.items(), ()), *["--value", ""] * ("empty" in query))
    assert "".join(sorted(row["transaction_id"] for row in listed.json)) == keys


def test_files_of_one_name_look_different_and_are_offered_as_filters(queue):
    page = queue.get("/quarantine", day=str(queue.feed.column("quarantine", "_quarantined_at")[0].date()))
    files = {words(each): each["value"] for each in page.select("#file option")}
    assert files.keys() == {"Any", "north/export.csv", "south/export.csv"} and len(page.select("tr[data-id]")) == 8
    assert keys_in(queue.rows(file=files["north/export.csv"])) == "abcd"
    assert "Reveal the sensitive" in words(queue.get("/quarantine", 400, column="card_number", value="1"))


def test_one_decision_mends_every_row_with_the_value_at_fault(payments):
    amounts = ["n.a."] * 3000 + ["free"] * 2 + ["odd", "", ""]
    steward = loaded(payments, payments_csv(*((f"t{n}", amount, 1) for n, amount in enumerate(amounts))))
    groups = steward.get("/quarantine").select(".groups a")
    assert list(map(words, groups)) == ["3,000 amount n.a.", "2 amount empty", "2 amount free"]
    assert [each["rows"] for each in payments("quarantine summary", "--json").json["values"]] == [3000, 2, 2]
    form = steward.get(groups[0]["href"]).select_one("#order")
    assert form.select_one("[value=matching]").has_attr("checked")
    order = {"filter": json.loads(form["data-filter"]), "seen": form["data-seen"]}
    steward.send("redrive", **order, sets=[{"column": "amount", "sql": "0.01"}], note="why")
    assert revenue(payments) == {1: "30.00"} and len(steward.rows()) == 5
