"""What the pages of one request share: its feed, and whether the steward has revealed that feed's values."""

from typing import Any

from flask import Blueprint, abort, g, redirect, session, url_for

from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.reader.duckdb_reader import Reader
from sluice.lakehouse.tables.lake import Lake

pages = Blueprint("pages", __name__)


@pages.url_value_preprocessor
def _take_the_feed(_: str | None, values: dict[str, Any] | None) -> None:
    g.feed = (values or {}).pop("feed", None)


@pages.url_defaults
def _stay_in_the_feed(_: str, values: dict[str, Any]) -> None:
    if g.get("feed"):
        values.setdefault("feed", g.feed)


def lake_as_it_is() -> Lake:
    project = g.served.project()
    contract = next((each for each in project.contracts if g.feed in (None, each.feed)), None)
    if contract is None and project.problems:
        raise SluiceError("\n".join(project.problems))
    if contract is None:
        abort(404, "The folder has no such feed.")
    g.contract = contract
    lake: Lake = g.served.lake_of(contract)
    return lake


def open_lake() -> Lake:
    """Until the feed's first run, its health page says all that there is."""
    if not (lake := lake_as_it_is()).runs.snapshot():
        abort(redirect(url_for("pages.health"), 303))
    return lake


def open_reader() -> Reader:
    """Each page that is read with values in the clear is recorded."""
    lake = open_lake()
    g.revealed = lake.contract.feed in session.get("revealed", ())
    return Reader.for_user(lake, "console", g.revealed)
