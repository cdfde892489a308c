"""Who is acting, and under which id."""

import os
import pwd
import uuid
from datetime import UTC, datetime


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}"


def current_user() -> str:
    """The account that the kernel knows, which $USER need not be, and whoever came through sudo."""
    try:
        account = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        account = f"uid {os.geteuid()}"
    through_sudo = os.environ.get("SUDO_USER")
    return f"{account} (sudo by {through_sudo})" if through_sudo and through_sudo != account else account
