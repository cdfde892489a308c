"""The web application, put together."""

from flask import Flask, g, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from sluice.lakehouse.errors import SluiceError
from sluice.pipelines.run.failures import explain
from sluice.quarantine.console import wording
from sluice.quarantine.console.access import guard
from sluice.quarantine.console.feed import Busy, Feed
from sluice.quarantine.console.pages import pages


def create_app(feed: Feed, token: str, host: str, port: int) -> Flask:
    app = Flask(__name__)
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(wording.FILTERS)
    guard(app, token, host, port)
    app.register_blueprint(pages)
    app.register_error_handler(Exception, _problem)

    @app.before_request
    def hand_over_the_feed() -> None:
        g.feed = feed

    return app


def _problem(error: Exception) -> tuple[str, int]:
    """Every error ends here. Flask would log its text, which may quote a row."""
    if isinstance(error, HTTPException):
        message, code = error.description or error.name, error.code or 500
    else:
        message = explain(error)
        code = 409 if isinstance(error, Busy) else 400 if isinstance(error, SluiceError) else 500
    return render_template("refusal.html" if request.is_json else "problem.html", message=message), code
