"""An alert as it is stored, with its tries so far."""

from dataclasses import dataclass
from datetime import datetime, timedelta

GROWTH = "quarantine_growth"  # begins the name of such an incident
RETRY_FOR = timedelta(days=3)
_LONGEST_PAUSE = timedelta(minutes=15)


@dataclass(frozen=True)
class Alert:
    incident: str
    title: str
    body: str
    raised_at: datetime
    sent_to: list[str]  # digests of the URLs, which hold secrets
    attempts: int = 0
    tried_at: datetime | None = None
    is_sent: bool = False

    def is_due(self, now: datetime) -> bool:
        if self.is_sent or now - self.raised_at > RETRY_FOR:
            return False
        # The second try comes with the next run. Later ones wait ever longer.
        pause = min(timedelta(seconds=15) * (2 ** min(self.attempts - 1, 10) - 1), _LONGEST_PAUSE)
        return self.tried_at is None or now - self.tried_at >= pause
