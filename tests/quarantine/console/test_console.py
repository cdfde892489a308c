"""The console over HTTP, on real tables."""

import json
import re
import socket
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import UTC, datetime, timedelta

import pytest
from bs4 import BeautifulSoup

from sluice.lakehouse.contract.loading import load_contract
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.storage.lock import locked
from sluice.lakehouse.tables.lake import Lake
from sluice.quarantine.console import growth
from tests.feeds import PAYMENTS, Feed, payments_csv, process, revenue
from tests.quarantine.console.steward import AWKWARD, CARD, SCRIPT, TOKEN, Steward, client_of, deliver, serving, words


@pytest.fixture(scope="module")
def unchanging(tmp_path_factory):
    """For the tests that write nothing. The last file was set aside."""
    feed = deliver(Feed(tmp_path_factory.mktemp("console"), PAYMENTS))
    feed.land("other.csv", "a,b\n1,2\n")
    feed.run(expect=2)
    return Steward(feed)


@pytest.fixture
def steward(payments):
    return Steward(deliver(payments))


@pytest.mark.parametrize("path", ["/", "/quarantine", "/runs", "/gold/daily_revenue", "/?token=wrong", "/?token=é"])
def test_nothing_is_shown_without_the_token(unchanging, path):
    response = client_of(unchanging.feed).get(path)
    assert response.status_code == 403
    assert "payments" not in response.text and "Set-Cookie" not in response.headers


def test_the_token_is_exchanged_for_a_cookie(unchanging):
    client = client_of(unchanging.feed)
    response = client.get(f"/?token={TOKEN}")
    assert (response.status_code, response.headers["Refresh"]) == (200, "0; url=/")
    cookie = response.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie and TOKEN not in cookie
    page = client.get("/")
    assert (page.status_code, page.headers["Cache-Control"]) == (200, "no-store")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


@pytest.mark.parametrize(
    ("listens_on", "named", "code"),
    [
        ("127.0.0.1", "localhost:9000", 200),
        ("127.0.0.1", "[::1]:8321", 200),
        ("127.0.0.1", "other.example:8321", 400),
        ("127.0.0.1", "127.0.0.1.other.example", 400),
        ("127.0.0.1", "192.0.2.1", 400),
        ("0.0.0.0", "192.0.2.1:8321", 200),
        ("0.0.0.0", "other.example", 400),
        ("stewards.example", "Stewards.example:8321", 200),
    ],
)
def test_the_host_header_is_checked(unchanging, listens_on, named, code):
    assert client_of(unchanging.feed, listens_on).get(f"/?token={TOKEN}", headers={"Host": named}).status_code == code


@pytest.mark.parametrize("action", ["preview", "redrive", "dismiss", "reveal"])
def test_a_post_from_another_page_is_refused(unchanging, action):
    order = {"ids": [unchanging.id_of("refund")], "note": "why"}
    elsewhere = {"X-CSRF-Token": unchanging.csrf, "Origin": "http://localhost:9000"}
    for headers in ({}, {"X-CSRF-Token": "wrong"}, elsewhere):
        assert unchanging.client.post(f"/quarantine/{action}", json=order, headers=headers).status_code == 403


def test_health_shows_the_flow_the_chart_and_what_was_set_aside(unchanging):
    page = unchanging.get("/")
    assert [words(tile) for tile in page.select(".tile strong")][1:] == ["Aborted", "2 rows", "1 file"]
    assert page.select_one(".flow")["aria-label"] == "3 rows in bronze: 1 in silver and 2 in quarantine"
    assert "other.csv" in words(page.select_one("#set-aside"))
    for span in growth.SPANS:
        drawing = unchanging.get("/", span=span).select_one(".chart")
        bars = {words(bar).partition(", ")[2] for bar in drawing.select("rect")}
        assert bars == {"invalid_value:amount: 1", "amount_not_positive: 1"}
        assert "alert above 100" in words(drawing)


def test_rows_move_back_through_the_chart_and_out_of_it(unchanging):
    reader = Reader(Lake(unchanging.feed.lake, load_contract(unchanging.feed.contract)))
    entered = unchanging.feed.column("quarantine", "_quarantined_at")[0].astimezone(UTC)

    def totals(span, hours_later):
        return [
            bar.total for bar in growth.growth(reader, growth.SPANS[span], entered + timedelta(hours=hours_later)).bars
        ]

    assert totals("hours", 47) == [2] + [0] * 47
    assert totals("hours", 48) == [0] * 48
    assert totals("days", 48) == [0] * 27 + [2, 0, 0]
    assert growth.growth(reader, growth.SPANS["days"], datetime.now(UTC)).ticks[-1] > 100


def test_a_stopped_run_shows_its_gate_and_its_proof(unchanging):
    page = words(unchanging.get(unchanging.get("/runs").select_one("tbody a")["href"]))
    assert "input.schema failed other.csv" in page and "(aborted) left gold unchanged" in page


def test_a_feed_that_has_accepted_nothing_has_pages(payments):
    payments.land("other.csv", "a,b\n1,2\n")
    payments.run(expect=2)
    steward = Steward(payments)
    assert "not built" in words(steward.get("/"))
    assert "No row is waiting" in words(steward.get("/quarantine"))
    assert "no rows yet" in words(steward.get("/gold/daily_revenue"))


def test_the_queue_marks_the_failing_cell_and_states_its_rule(unchanging):
    shown = [
        ([(cell["data-column"], words(cell)) for cell in row.select(".failing")], words(row.select_one(".why small")))
        for row in unchanging.rows()
    ]
    assert shown == [
        ([("amount", "ERROR")], "amount converts exactly to decimal(18,2)"),
        ([("amount", "-4.00")], "amount > 0"),
    ]


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ({"reason": "invalid_value"}, ["007"]),
        ({"reason": "amount_not_positive"}, ["refund"]),
        ({"where": "amount < 0 -- a comment"}, ["refund"]),
        ({"status": "dismissed"}, []),
        ({"size": 1}, ["007"]),
        ({"size": 1, "page": 2}, ["refund"]),
        ({"size": 1, "page": 10**30}, ["refund"]),
    ],
)
def test_filters_and_pages(unchanging, query, keys):
    assert [words(row.select_one("[data-column=transaction_id]")) for row in unchanging.rows(**query)] == keys


@pytest.mark.parametrize(
    ("path", "query", "code", "said"),
    [
        ("/quarantine", {"where": f"card_number = '{CARD}'"}, 400, "Reveal the sensitive values"),
        ("/quarantine", {"where": "amount <"}, 400, "The query is not valid"),
        ("/quarantine", {"where": "customer_id::int > 0"}, 400, "use try_cast"),
        ("/quarantine", {"status": "lost"}, 400, "status is not valid"),
        ("/quarantine", {"page": "0"}, 400, "page is not valid"),
        ("/", {"span": "years"}, 400, "one of hours, days"),
        ("/runs/none", {}, 400, "names no runs"),
        ("/gold/none", {}, 404, "no such gold table"),
    ],
)
def test_a_bad_address_is_explained_with_no_row_value(unchanging, caplog, path, query, code, said):
    page = words(unchanging.get(path, code, **query))
    assert said in page and "lines" not in page and "document.title" not in page
    assert not caplog.records


@pytest.mark.parametrize(
    ("action", "change", "said"),
    [
        ("redrive", {"note": " "}, "Write a note"),
        ("dismiss", {"note": ""}, "Write a note"),
        ("dismiss", {"ids": []}, "Tick some rows"),
        ("dismiss", {"ids": [], "filter": {"status": "all"}}, "Only open rows"),
        ("redrive", {"ids": ["7"]}, "ids is not valid"),
        ("redrive", {"cells": {"any": {"amount": 5}}}, "cells is not valid"),
        ("redrive", {"cells": {"any": {"none": "5"}}}, "not in the contract"),
        ("redrive", {"cells": {"any": {"card_number": "***1"}}}, "stands for a masked value"),
        ("redrive", {"sets": [{"column": "amount", "sql": ""}]}, "Set each column once"),
        ("preview", {"sets": [{"column": "amount", "sql": "1 +"}]}, "The query is not valid"),
        ("preview", {"sets": [{"column": "customer_id", "sql": "card_number"}]}, "Reveal the sensitive values"),
    ],
)
def test_a_bad_order_is_refused_before_any_run(unchanging, action, change, said):
    before = unchanging.feed.version("ledger/runs")
    assert said in unchanging.send(action, 400, **{"ids": [unchanging.id_of("007")], "note": "why", **change})
    assert unchanging.feed.version("ledger/runs") == before


def test_markup_in_a_cell_or_a_filter_is_text(unchanging):
    page = unchanging.get("/quarantine", where="customer_id like '<script>%' or '\"><b id=\"out\">' = ''")
    assert words(page.select_one("[data-column=customer_id]")) == SCRIPT
    assert not page.select("body script, #out")
    row = unchanging.id_of("refund")
    assert SCRIPT in unchanging.send("preview", ids=[row], cells={row: {"customer_id": "c"}})


def test_sensitive_values_are_masked_until_a_reveal_which_is_recorded(steward):
    row = steward.id_of("007")
    edit = {"ids": [row], "cells": {row: {"card_number": "5"}}}
    assert CARD not in str(steward.get("/quarantine")) + steward.send("preview", **edit)
    assert not (steward.feed.root / "ledger/reveals").exists()

    steward.client.post("/quarantine/reveal", data={"csrf": steward.csrf, "reveal": "yes"})
    assert CARD in str(steward.get("/quarantine"))
    assert CARD in steward.send("preview", **edit, reveal=True)
    steward.client.post("/quarantine/reveal", data={"csrf": steward.csrf, "reveal": "no"})
    assert CARD not in str(steward.get("/quarantine"))
    assert steward.feed.column("ledger/reveals", "command") == ["console redrive", "console"]


def test_an_edit_is_previewed_then_redriven_and_no_other_cell_changes(steward):
    feed, row = steward.feed, steward.id_of("007")
    order = {"ids": [row], "cells": {row: {"amount": "2.50"}}, "note": "From the invoice"}
    before = feed.bytes_under("")
    preview = steward.send("preview", **order)
    assert "1 of 1 row would pass" in preview and "10.0012.50" in preview
    assert feed.bytes_under("") == before

    assert "1 row reached silver" in steward.send("redrive", **order)
    assert revenue(feed) == {1: "12.50"} and "12.50" in words(steward.get("/gold/daily_revenue"))
    assert ("007", AWKWARD, CARD) in feed.rows("silver", "transaction_id", "customer_id", "card_number")
    assert ("redrive", "From the invoice") in feed.rows("ledger/runs", "command", "note")
    assert [each["data-id"] for each in steward.rows(status="redriven")] == [row]

    assert "no longer open" in steward.send("redrive", **order)
    assert revenue(feed) == {1: "12.50"}


def test_a_bulk_edit_covers_every_page_and_yields_to_an_edit_in_place(payments):
    payments.land("a.csv", payments_csv(*((f"t{n}", -1, 1) for n in range(120)), ("other", -7, 2)))
    payments.run()
    steward, shown = Steward(payments), {"where": "amount = -1"}
    assert len(steward.rows(**shown)) == 50
    cells = {steward.id_of("t3"): {"amount": "1000"}, steward.id_of("t4"): {"amount": "still bad"}}
    sets = [{"column": "amount", "sql": "-amount"}, {"column": "currency", "sql": "'EUR'"}]
    said = steward.send("redrive", **steward.all_that_match(**shown), sets=sets, cells=cells, note="Signs were flipped")
    assert "119 rows reached silver" in said and "1 row returned to quarantine" in said
    assert revenue(payments) == {1: "1118.00"} and set(payments.column("silver", "currency")) == {"EUR"}
    assert len(steward.rows()) == 2


def test_rows_that_came_after_the_steward_looked_are_not_dismissed(steward):
    shown = {"reason": "amount_not_positive"}
    seen = steward.all_that_match(**shown)
    steward.feed.land("late.csv", payments_csv(("late", -1, 2)))
    steward.feed.run()
    assert "now matches 2 rows" in steward.send("dismiss", 409, **seen, note="Refunds")
    assert len(steward.rows()) == 3
    assert "Dismissed 2 rows" in steward.send("dismiss", **steward.all_that_match(**shown), note="Refunds")
    assert steward.feed.rows("quarantine", "status", "_note") == [*[("dismissed", "Refunds")] * 2, ("open", None)]


def test_a_wide_feed_with_periods_and_short_rules(tmp_path):
    spare = "".join(f"  c{n}: {{type: int, optional: true}}\n" for n in range(8))
    contract = (
        f"feed: wide\nperiod: {{column: at, every: month}}\ncolumns:\n  at: date\n{spare}  status: string\n"
        "rules:\n  unknown_status: {column: status, one_of: [paid, due]}\n"
    )
    feed = Feed(tmp_path, contract)
    feed.land("a.csv", "at,status,extra\n2024-03-01,paid,x\n2024-03-02,pade,y\n")
    feed.run("--period", "2024-03")
    steward = Steward(feed)
    (row,) = steward.rows()
    assert row.select_one(".cell") is row.select_one(".failing[data-column=status]")
    assert "status is one of paid, due" in words(row) and "extray" in words(row)
    said = steward.send("redrive", ids=[row["data-id"]], cells={row["data-id"]: {"status": "paid"}}, note="A typo")
    assert "1 row reached silver" in said and feed.column("silver", "status") == ["paid", "paid"]
    assert "No gold" in words(steward.get("/")) and "A typo" in words(steward.get("/runs/last"))


def test_the_holder_of_the_lock_is_named(unchanging):
    with locked(f"{unchanging.feed.root}/_lock", "the nightly run", 0):
        said = unchanging.send("dismiss", 409, ids=[unchanging.id_of("refund")], note="why")
    assert "locked by the nightly run" in said and "--wait" not in said


def test_one_job_works_at_a_time_and_sigterm_lets_it_end(payments):
    with serving(deliver(payments)) as (server, url), ThreadPoolExecutor(2) as pool:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{43}", url)
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        queue = url.partition("?")[0] + "quarantine"
        browser.open(url).close()
        form = BeautifulSoup(browser.open(queue).read(), "html.parser").select_one("#order")
        order = {"filter": {}, "seen": form["data-seen"], "sets": [{"column": "amount", "sql": "1"}], "note": "why"}
        headers = {"Content-Type": "application/json", "X-CSRF-Token": form["data-csrf"]}

        def redrive():
            try:
                return browser.open(
                    urllib.request.Request(f"{queue}/redrive", json.dumps(order).encode(), headers)
                ).read()
            except urllib.error.HTTPError as refusal:
                return refusal.read()

        # The lock keeps one job at work until the other was refused and the signal is sent.
        with locked(f"{payments.root}/_lock", "a test", 0):
            answers = as_completed([pool.submit(redrive), pool.submit(redrive)])
            assert b"The console is busy" in next(answers).result()
            server.terminate()
        assert b"2 rows reached silver" in next(answers).result()
        printed = "".join(server.communicate(timeout=60))
    assert server.returncode == 0 and revenue(payments) == {1: "12.00"}
    assert "Traceback" not in printed and CARD not in printed and "ERROR" not in printed


def test_a_console_that_cannot_start_says_why(unchanging):
    assert "up to 65535" in unchanging.feed("console", "--port", 70000, expect=1).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in unchanging.feed("console", "--port", taken.getsockname()[1], expect=1).err


def test_without_the_extra_one_line_says_how_to_install_it(payments):
    # None in sys.modules is Python's own way to make a package unimportable.
    script = (
        "import sys; sys.modules['flask'] = None; from sluice.pipelines.cli.main import main_and_exit; main_and_exit()"
    )
    (line,) = process(sys.executable, "-c", script, *payments.arguments("console"), expect=1).err.splitlines()
    assert "pip install" in line and "[console]" in line
