"""The web application, put together."""

from flask import Flask, g, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from sluice.lakehouse.errors import SluiceError
from sluice.pipelines.run.failures import explain
from sluice.quarantine.console import wording
from sluice.quarantine.console.access import guard
from sluice.quarantine.console.pages import feeds, files, health, queue, tables, timeline  # noqa: F401
from sluice.quarantine.console.served import Busy, Served
from sluice.quarantine.console.visit import pages


def create_app(served: Served, token: str, host: str, port: int) -> Flask:
    app = Flask(__name__)
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(wording.FILTERS)
    app.jinja_env.globals["is_a_project"] = served.is_a_project
    guard(app, token, host, port)
    app.register_blueprint(pages, url_prefix="/feeds/<feed>" if served.is_a_project else None)
    if served.is_a_project:
        app.add_url_rule("/", view_func=feeds.feeds)
    app.register_error_handler(Exception, _problem)

    @app.before_request
    def hand_over() -> None:
        g.served = served

    return app


def _problem(error: Exception) -> tuple[str, int]:
    """Every error ends here. Flask would log its text, which may quote a row."""
    if isinstance(error, HTTPException):
        message, code = error.description or error.name, error.code or 500
    else:
        message = explain(error)
        code = 409 if isinstance(error, Busy) else 400 if isinstance(error, SluiceError) else 500
    return render_template("refusal.html" if request.is_json else "problem.html", message=message), code
