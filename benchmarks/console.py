"""Paging through a million rows in the stewards' console."""

import re
import statistics
import subprocess
import timeit
import urllib.request
from urllib.parse import urlencode

from benchmarks import inputs
from benchmarks.bench import PAYMENTS, SLUICE, Bench
from benchmarks.timing import Cost

_LAST = 10**6
_FILTER = {"reason": "amount_not_positive", "where": "customer_id like 'C1%'", "page": _LAST}
_PAGES = {
    "health": "/",
    "first page": "/quarantine",
    "last page": f"/quarantine?page={_LAST}",
    "last page of a filter": f"/quarantine?{urlencode(_FILTER)}",
    "the rows with one value": "/quarantine?column=amount&value=-1.00",
    "a key's timeline": "/keys?key=T1",
    "gold": "/gold/daily_revenue",
}


def paging(bench: Bench) -> None:
    file = inputs.payments_csv(bench.work / "bad.csv", 1_100_000, 3, 0.95)
    bench.first_run("paged", PAYMENTS, "--files", file, repeats=1)
    command = [SLUICE, "console", PAYMENTS, "--lake", bench.work / "paged", "--port", "0"]
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as console:
        assert console.stdout
        try:
            address = next(found for line in console.stdout if (found := re.search(r"(http://[\d.:]+)\S*", line)))
            browser.open(address[0]).close()
            for name, url in ((name, address[1] + path) for name, path in _PAGES.items()):
                seconds = timeit.repeat(lambda url=url: browser.open(url).read(), number=1, repeat=5)
                bench.under(f"console, 1M rows: {name}", Cost(statistics.median(seconds), 0), 1)
        finally:
            console.terminate()
