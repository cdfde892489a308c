"""A real Kafka broker of one node, on loopback."""

import contextlib
import json
import os
import uuid
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.engines.servers import eventually, free_ports, server
from tests.feeds import Feed, process

JARS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sluice-ci/kafka"
# Without a key, so that nothing but the offsets keeps a message from counting twice.
CONTRACT = """
feed: events
source: {kafka: {brokers: "BROKERS", topic: TOPIC}}
columns: {id: bigint, amount: "decimal(18,2)", mail: {type: string, optional: true, sensitive: true}}
rules: {negative: {expect: amount > 0}}
gold: {total: {sql: "select count(*) as n, sum(amount) as amount from silver"}}
"""


class Broker:
    def __init__(self, folder):
        assert JARS.is_dir(), "These tests need Kafka's JARs. .ci/run shows how to fetch them."
        port, controller = free_ports(2)
        self.folder, self.address, self.running = folder, f"127.0.0.1:{port}", contextlib.ExitStack()
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": folder / "data",
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
        }
        (folder / "settings").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        self.java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{JARS}/*"]
        process(*self.java, "kafka.tools.StorageTool", "format", "-t", "A" * 21 + "w", "-c", folder / "settings")
        self.client = {"bootstrap.servers": self.address, "log_level": 0}
        self.admin = AdminClient(self.client)

    def start(self):
        """Kills the one that runs."""
        self.running.close()
        self.running.enter_context(server([*self.java, "kafka.Kafka", self.folder / "settings"], self.folder / "log"))
        eventually(lambda: self.admin.list_topics(timeout=2).brokers)

    def create(self, topic, partitions):
        eventually(lambda: self.admin.create_topics([NewTopic(topic, partitions)])[topic].result() or True)

    def feed(self, folder, partitions=1):
        self.create(topic := uuid.uuid4().hex, partitions)
        feed = Feed(folder, CONTRACT.replace("BROKERS", self.address).replace("TOPIC", topic))
        feed.topic = topic
        return feed

    def send(self, feed, values, producer=None):
        producer = producer or Producer(self.client | {"enable.idempotence": True})
        for at, value in enumerate(values):
            producer.produce(feed.topic, json.dumps(value) if isinstance(value, dict) else value, str(at))
        assert producer.flush(60) == 0
