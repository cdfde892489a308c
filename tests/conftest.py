import os

import pytest

from sluice.pipelines.demo.sample_trips import write_month
from sluice.pipelines.demo.story import write_small_contract
from tests.feeds import PAYMENTS, SHARED, Feed

os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
# On inputs this small, a JVM spends a third of its time on checking and compiling classes.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -Xverify:none")


@pytest.fixture(autouse=True)
def no_outside_endpoints(monkeypatch):
    for name in ("SLUICE_ALERT_URLS", "OPENLINEAGE_URL", "SLUICE_DEBUG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def payments(tmp_path):
    return Feed(tmp_path, PAYMENTS)


@pytest.fixture
def taxi(tmp_path):
    """Three months of 3,200 trips have landed, each with two strays. The volume gate asks for 9,000."""
    feed = Feed(tmp_path, write_small_contract(tmp_path, shrink=1000))
    feed.months = [write_month(feed.landing, f"2024-0{month}", 3200, strays=2) for month in (1, 2, 3)]
    return feed


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("The real sample files are not beside this checkout.")
    return SHARED
