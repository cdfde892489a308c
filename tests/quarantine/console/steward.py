"""A steward at the console, over HTTP."""

import contextlib
import json
import subprocess

from bs4 import BeautifulSoup

from sluice.pipelines.run.options import Options
from sluice.quarantine.console.app import create_app
from sluice.quarantine.console.served import Served
from tests.feeds import SLUICE, payments_csv

TOKEN, CARD, SCRIPT = "the-token", "4111222233334444", "<script>document.title='ran'</script>"
AWKWARD = "  two\r\nlines "
RECORDS = [
    {"transaction_id": "good", "amount": "10.00"},
    {"transaction_id": "007", "amount": "ERROR", "customer_id": AWKWARD, "card_number": CARD},
    {"transaction_id": "refund", "amount": "-4.00", "customer_id": SCRIPT},
]


def deliver(feed):
    feed.land("day.jsonl", "".join(json.dumps({**each, "paid_at": "2024-03-01T12:00:00Z"}) + "\n" for each in RECORDS))
    feed.run()
    return feed


@contextlib.contextmanager
def serving(feed):
    """The real command. Gives its process, and the address that it printed."""
    command = [SLUICE, *feed.arguments("console", "--port", 0)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert url, server.stderr.read()
            yield server, url
        finally:
            server.kill()


def client_of(feed, host="127.0.0.1", engine=None):
    place = getattr(feed, "contract", feed.folder)
    return create_app(Served(str(place), Options(str(feed.lake), engine)), TOKEN, host, 8321).test_client()


def words(node):
    return " ".join(node.get_text().split())


class Steward:
    def __init__(self, feed, engine=None):
        self.feed, self.client, self.base = feed, client_of(feed, engine=engine), ""
        self.client.get(f"/?token={TOKEN}")
        with self.client.session_transaction() as session:
            self.csrf = session["csrf"]

    def get(self, path, expect=200, **query):
        response = self.client.get(self.base + path, query_string=query or None)
        assert response.status_code == expect, response.text
        return BeautifulSoup(response.text, "html.parser")

    def rows(self, **query):
        return self.get("/quarantine", **query).select("tr[data-id]")

    def id_of(self, key):
        (row,) = self.rows(where=f"transaction_id = '{key}'")
        return row["data-id"]

    def all_that_match(self, **query):
        """As the page would send it."""
        form = self.get("/quarantine", **query).select_one("#order")
        return {"filter": json.loads(form["data-filter"]), "seen": form["data-seen"]}

    def tiles(self):
        return [words(tile) for tile in self.get("/").select(".tile strong")]

    def notices(self):
        return " ".join(map(words, self.get("/").select("main > .notice")))

    def decide(self, page, action, expect=200):
        """On the page of a file."""
        form, path = (
            page.select_one("form.ways"),
            f"{self.base}/files/{words(page.find('dt', string='Delivery').find_next('dd'))}",
        )
        fields = {each["name"]: each["value"] for each in form.select("[type=hidden]")}
        assert form.select_one(f"[value={action}]")
        response = self.client.post(path, data={**fields, "action": action, "note": "why"})
        assert response.status_code == expect, response.text
        return words(BeautifulSoup(response.text, "html.parser"))

    def file_set_aside(self):
        return self.get(self.get("/").select_one("#set-aside tbody a")["href"].removeprefix(self.base))

    def send(self, action, expect=200, **order):
        return words(self.answer(action, expect, **order))

    def answer(self, action, expect=200, **order):
        response = self.client.post(f"{self.base}/quarantine/{action}", json=order, headers={"X-CSRF-Token": self.csrf})
        assert response.status_code == expect, response.text
        return BeautifulSoup(response.text, "html.parser")


def work_a_day(feed, engine=None):
    """Every page, and every kind of job. Gives the total revenue as the page shows it."""
    deliver(feed).land("keyless.csv", payments_csv(("", 1, 1)))
    feed.run(expect=2)
    steward = Steward(feed, engine)
    row = steward.id_of("007")
    order = {"ids": [row], "cells": {row: {"amount": "2.50"}}, "note": "why"}
    assert "1 of 1 row would pass" in steward.send("preview", **order)
    assert "1 row reached silver" in steward.send("redrive", **order)
    assert "1 row went to quarantine" in steward.decide(steward.file_set_aside(), "waive")
    assert "Dismissed 2 rows" in steward.send("dismiss", **steward.all_that_match(), note="why")
    assert steward.tiles() == ["Fresh", "Published", "0 rows", "0 files"]
    for path in (f"/quarantine/{row}", "/keys?key=007", "/gold/daily_revenue/download"):
        assert "2.50" in steward.get(path).text
    assert "left gold unchanged" in words(steward.get("/runs/last"))
    return words(steward.get("/gold/daily_revenue").select(".totals dd")[-1])
