"""Whole-process time and peak memory, with those of every child process."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def once(command: Sequence[object]) -> Cost:
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        environment = {"SPARK_LOCAL_IP": "127.0.0.1", **os.environ, "SLUICE_ALERT_URLS": ""}
        child = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=environment)
        done, peaks = threading.Event(), [0]
        threading.Thread(target=_sample, args=(psutil.Process(child.pid), done, peaks), daemon=True).start()
        code, seconds = child.wait(), time.perf_counter() - start
        done.set()
        if code:
            output.seek(0)
            raise SystemExit(f"{command} failed:\n{output.read()[-3000:].decode(errors='replace')}")
    return Cost(seconds, max(peaks) / 2**20)


def _sample(process: psutil.Process, done: threading.Event, peaks: list[int]) -> None:
    family = [process]
    while not done.wait(0.02):
        with contextlib.suppress(psutil.Error):
            # Looking for children is slow enough to disturb the timing, so it is done rarely.
            family = [process, *process.children(recursive=True)] if len(peaks) % 25 == 0 else family
            peaks.append(0)
            peaks[-1] = sum(member.memory_info().rss for member in family if member.is_running())


def median(command: Sequence[object], repeats: int, before: Callable[[], object] = lambda: None) -> Cost:
    costs = []
    for _ in range(repeats):
        before()
        costs.append(once(command))
    return Cost(statistics.median(cost.seconds for cost in costs), statistics.median(cost.megabytes for cost in costs))
