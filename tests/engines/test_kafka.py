"""Against a real broker."""

import json
import random
import subprocess
import time

import pytest
from confluent_kafka import Producer, TopicPartition

from tests.engines.broker import Broker
from tests.engines.servers import eventually
from tests.engines.twins import assert_same_tables, twin
from tests.erasure.search import found_under
from tests.feeds import SLUICE, process
from tests.promises.crashing import LONG
from tests.promises.test_crashes import check_commit_points

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    with broker.running:
        broker.start()
        yield broker


def events(*amounts):
    return [{"id": at, "amount": amount} for at, amount in enumerate(amounts)]


def total(feed):
    [(count, amount)] = feed.rows("gold/total", "n", "amount")
    return count, str(amount)


def test_each_message_is_a_row_once_and_an_unreadable_one_has_its_place(broker, tmp_path):
    feed = broker.feed(tmp_path)
    broker.send(feed, [*events(1, -2, "0.10"), b"{cut", b"\xff\xfe", None, b"[1]"])
    assert feed("run").counts == (7, 2, 5)
    assert feed("run").status == "unchanged"
    broker.send(feed, events(1))
    assert feed("run").counts == (1, 1, 0) and total(feed) == (3, "2.10")
    places = [json.loads(text) for (text,) in feed.rows("quarantine", "_rescued") if text]
    assert sorted((each["#partition"], each["#offset"]) for each in places) == [("0", str(n)) for n in (3, 4, 5, 6)]
    feed("redrive", "--reason", "negative", "--set", "amount = 2", "--note", "sign")
    feed.edit("decimal(18,2)", "decimal(18,3)")
    feed("run")
    assert total(feed) == (4, "4.100")
    feed("audit verify")


def test_only_committed_transactions_count(broker, tmp_path):
    feed, producer = broker.feed(tmp_path), Producer(broker.client | {"transactional.id": "t"})
    producer.init_transactions(60)
    for amount, end in ((1, producer.commit_transaction), (2, producer.abort_transaction), (4, None)):
        producer.begin_transaction()
        broker.send(feed, events(amount), producer)
        end and end(60)
    feed("run")
    assert total(feed) == (1, "1.00")
    producer.commit_transaction(60)
    eventually(lambda: feed("run").status == "published")
    assert total(feed) == (2, "5.00") and feed("run").status == "unchanged"


def test_offsets_lost_to_retention_stop_the_run_until_that_is_waived(broker, tmp_path):
    feed = broker.feed(tmp_path)
    broker.send(feed, events(1))
    feed("run")
    broker.send(feed, events(2, 4, 8))
    [done] = broker.admin.delete_records([TopicPartition(feed.topic, 0, 3)]).values()
    done.result()
    assert feed("run", expect=2).gate("input.gap")["observed"] == "2 offsets gone, from 1 to 2"
    assert total(feed) == (1, "1.00")
    feed("run", "--waive", "input.gap", "--note", "lost")
    assert total(feed) == (2, "9.00") and feed("run").status == "unchanged"

    broker.admin.delete_topics([feed.topic])[feed.topic].result()
    broker.create(feed.topic, 1)
    broker.send(feed, events(*[16] * 5))
    assert "another topic" in feed("run", expect=2).gate("input.gap")["observed"]
    feed("run", "--waive", "input.gap", "--note", "made again")
    assert total(feed) == (7, "89.00")


def test_an_erasure_reaches_the_stored_messages(broker, tmp_path):
    feed = broker.feed(tmp_path)
    broker.send(feed, [{"id": 1, "amount": 1, "mail": "ann@example.org"}, b'{"mail": "ann@example.org', *events(2)])
    feed("run")
    feed("erase", "--subject", "mail=ann@example.org", "--note", "asked")
    broker.send(feed, [{"id": 2, "amount": 4, "mail": "ann@example.org"}])
    feed("run")
    assert not found_under(feed.lake, ["ann@example.org"]) and total(feed) == (3, "7.00")
    feed("audit verify")


def test_a_run_survives_a_crash_at_any_commit_and_spark_reads_the_same(broker, tmp_path):
    feed = broker.feed(tmp_path, partitions=2)
    broker.send(feed, events(1, -2, 4, 8, 16, 32))
    assert check_commit_points(feed, ("run",)) >= 16
    process(SLUICE, *(on_spark := twin(feed, "spark")).arguments("run", "--engine", "spark"))
    assert_same_tables(feed, on_spark)


def test_no_message_is_lost_or_doubled_under_kills_and_a_broker_restart(broker, tmp_path):
    feed, pick, (size, kills) = broker.feed(tmp_path, 3), random.Random(16), (1_000_000, 20) if LONG else (60_000, 6)

    def message(n):
        return f'{{"id": {n}, "amount": ' + {0: "-1}", 1: ""}.get(n % 40, f"{n}.01}}")

    for step in range(kills):
        broker.send(feed, map(message, range(size * step // kills, size * (step + 1) // kills)))
        command = feed.arguments("watch" if step % 2 else "run")
        with subprocess.Popen([SLUICE, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
            time.sleep(pick.uniform(0.8, 4))
            if step == kills // 2:
                broker.start()
            child.kill()
    feed("run")
    good = [n for n in range(size) if n % 40 > 1]
    assert sorted(feed.table("silver")["id"].to_pylist()) == good
    assert feed.table("quarantine").num_rows == size // 20 and feed.table("bronze").num_rows == size
    assert total(feed) == (len(good), f"{sum(good) + len(good) // 100}.{len(good) % 100:02}")
    assert "died" in str(feed.sql("select status, message from runs"))
    feed("audit verify")


def test_a_topic_that_was_made_again_cannot_order_changes_by_its_offsets(broker, tmp_path):
    feed = broker.feed(tmp_path)
    feed.edit("columns: {", "key: [id]\nchanges: {sequence: kafka_offset}\ncolumns: {kafka_offset: bigint, ")
    broker.send(feed, events(1, 2))
    feed("run")
    broker.admin.delete_topics([feed.topic])[feed.topic].result()
    broker.create(feed.topic, 1)
    broker.send(feed, events(4))
    waiver = ("--waive", "input.gap", "--note", "made again")
    assert "Take `sequence` out" in feed("run", *waiver, expect=1).err
    feed.edit("{sequence: kafka_offset}", "{}")
    feed("run", *waiver)
    assert sorted(map(str, feed.column("current", "amount"))) == ["2.00", "4.00"]
