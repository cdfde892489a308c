"""Who may use the console: a browser that was given the token, on the console's own pages."""

import ipaddress
import re
import secrets
import socket

from flask import Flask, abort, request, session
from werkzeug.wrappers import Response

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: Flask, token: str, host: str, port: int) -> None:
    app.secret_key = secrets.token_bytes(32)
    # Cookies take no notice of ports, so two consoles on one machine need two names.
    app.config.update(SESSION_COOKIE_NAME=f"sluice_{port}", SESSION_COOKIE_SAMESITE="Strict")

    @app.before_request
    def admit() -> Response | None:
        if not _is_ours(re.sub(r":\d+$", "", request.host).strip("[]").lower(), host):
            abort(400, "The console does not answer to this host name. Use the address that it printed.")
        if request.endpoint == "static":
            return None
        if request.method == "GET" and _same(request.args.get("token", ""), token):
            session.setdefault("csrf", secrets.token_urlsafe(32))
            # A redirect would still count as the other site's, if the address was a link there, and get no cookie.
            return Response(status=200, headers={"Refresh": "0; url=/"}, mimetype="text/html")
        if "csrf" not in session:
            abort(403, "Open the address that `sluice console` printed. It holds a key, which is new at each start.")
        if request.method not in ("GET", "HEAD") and not _is_from_our_page():
            abort(403, "This request did not come from the console's page. Reload it, and try again.")
        return None

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def _is_ours(name: str, host: str) -> bool:
    """A stranger's name can be made to resolve to this machine, which would hand their page our origin."""
    if is_loopback(name) or name == host.lower():
        return True
    return not is_loopback(host) and (_address(name) is not None or name == socket.gethostname().lower())


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_from_our_page() -> bool:
    is_our_origin = request.origin is None or request.origin.partition("://")[2] == request.host
    return is_our_origin and _same(request.headers.get("X-CSRF-Token") or request.form.get("csrf", ""), session["csrf"])


def _same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)
