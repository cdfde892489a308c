"""Sending alerts. Each is stored before it is sent, so an incident alerts once and a failed send is tried again."""

import contextlib
import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sluice.lakehouse.ledger.alerts import Alert
from sluice.lakehouse.ledger.records import Records
from sluice.lakehouse.storage.lock import LockHeld, locked
from sluice.lakehouse.tables.lake import Lake
from sluice.lakehouse.tables.table import Author
from sluice.lakehouse.wording import counted

SEND_SECONDS = 2.0


def new_alert(incident: str, title: str, body: str) -> Alert:
    return Alert(incident, title, body, datetime.now(UTC), [])


def known_alerts(lake: Lake) -> dict[str, Alert]:
    return {alert.incident: alert for alert in sorted(Records(lake.alerts, Alert).read(), key=lambda a: a.attempts)}


def raise_alerts(
    lake: Lake, author: Author, find: Callable[[dict[str, Alert]], Iterable[Alert]], tell: Callable[[str], None]
) -> None:
    """`find` is given the alerts so far, and yields the present incidents."""
    assert lake.contract.alerts
    names, urls = lake.contract.alerts.urls_from, _urls(lake)
    with contextlib.suppress(LockHeld), locked(lock_of(lake), "alerts", 2 * SEND_SECONDS):
        lake.alerts.refresh()
        records, known = Records(lake.alerts, Alert), known_alerts(lake)
        if new := [alert for alert in find(known) if alert.incident not in known]:
            records.append(author, new)
        for alert in new:
            tell(f"alert: {alert.title}" + ("" if urls else f" (not sent: {' and '.join(names)} holds no URL)"))
        due = [alert for alert in (*known.values(), *new) if urls and alert.is_due(datetime.now(UTC))]
        if due:
            tried = _send(due, urls)
            records.append(author, tried)
            if unsent := sum(not alert.is_sent for alert in tried):
                tell(f"warning: {counted(unsent, 'alert')} could not be sent. A later run tries again.")


def send_unrecorded(lake: Lake, alerts: list[Alert]) -> None:
    """For a lake that cannot be written to, which is when an alert matters most."""
    if alerts and (urls := _urls(lake)):
        _send(alerts, urls)


def _urls(lake: Lake) -> list[str]:
    names = lake.contract.alerts.urls_from if lake.contract.alerts else []
    return [url for name in names for url in os.environ.get(name, "").split()]


def _send(alerts: list[Alert], urls: list[str]) -> list[Alert]:
    import apprise

    logging.getLogger("apprise").disabled = True
    targets = {hashlib.sha256(url.encode()).hexdigest()[:12]: url for url in urls}
    reached: list[tuple[str, str]] = []

    def send_to(target: str, service: Any) -> None:
        # Those that were tried least go first, so that none waits behind one that is refused, or hangs.
        for alert in sorted((each for each in alerts if target not in each.sent_to), key=lambda each: each.attempts):
            room = min(
                (plugin.body_maxlen - (0 if plugin.title_maxlen else len(alert.title) + 2) for plugin in service),
                default=0,
            )
            body = _fitted(alert.body, room)
            if service.notify(body, alert.title, apprise.NotifyType.FAILURE, apprise.NotifyFormat.TEXT):
                reached.append((alert.incident, target))

    services = {target: apprise.Apprise(url) for target, url in targets.items()}
    for plugin in (plugin for service in services.values() for plugin in service):
        plugin.request_rate_per_sec = 0  # Its pause between messages would outlast the deadline.
    # Daemon threads: an endpoint that hangs is left behind.
    threads = [threading.Thread(target=send_to, args=pair, daemon=True) for pair in services.items()]
    deadline = time.monotonic() + SEND_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))

    def after(alert: Alert) -> Alert:
        sent_to = [*alert.sent_to, *(target for incident, target in tuple(reached) if incident == alert.incident)]
        is_sent = targets.keys() <= set(sent_to)
        return replace(alert, sent_to=sent_to, attempts=alert.attempts + 1, tried_at=datetime.now(UTC), is_sent=is_sent)

    return list(map(after, alerts))


def _fitted(body: str, room: int) -> str:
    """Its middle goes. It begins with what happened, and ends with the command that shows the rest."""
    if len(body) <= room:
        return body
    end = f"\n...\n{body.rpartition(chr(10))[2]}"[: room // 2]
    return body[: room - len(end)] + end


def lock_of(lake: Lake) -> str:
    return f"{lake.uri}/ledger/_alerts.lock"
