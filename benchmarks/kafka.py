"""A topic, against the same rows as JSON Lines."""

import tempfile
from pathlib import Path

from benchmarks import inputs
from benchmarks.bench import PAYMENTS, Bench
from tests.engines.broker import Broker


def messages(bench: Bench) -> None:
    file, contract = inputs.payments_json(bench.work / "usual.jsonl", 1_000_000, 4), bench.work / "kafka.yaml"
    with tempfile.TemporaryDirectory() as folder, (broker := Broker(Path(folder))).running:
        broker.start()
        feed, lines = broker.feed(Path(folder), partitions=3), file.read_bytes().splitlines()
        for start in range(0, len(lines), 50_000):
            broker.send(feed, lines[start : start + 50_000])
        source = f'{{kafka: {{brokers: "{broker.address}", topic: {feed.topic}}}}}'
        contract.write_text(PAYMENTS.read_text().replace("landing/payments", source))
        ours = bench.first_run("topic", contract)
    bench.at_most("1M Kafka messages", ours, bench.first_run("lines", PAYMENTS, "--files", file), "as JSON Lines", 1.5)
