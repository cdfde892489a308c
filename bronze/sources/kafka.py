"""A Kafka topic as a source. A delivery is a range of one partition's offsets, and none is committed to the broker."""

import contextlib
import json
import logging
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from sluice.bronze.formats.messages import MARK, SCHEMA
from sluice.bronze.sources.base import Offer
from sluice.bronze.sources.staged import Stream, gap, staged
from sluice.lakehouse.contract.loading import expanded
from sluice.lakehouse.contract.matching import Matcher
from sluice.lakehouse.contract.model import Contract, Topic, digest_of
from sluice.lakehouse.errors import SluiceError
from sluice.lakehouse.gates import GateResult
from sluice.lakehouse.run import Run
from sluice.lakehouse.wording import counted

try:
    from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicCollection, TopicPartition
    from confluent_kafka.admin import AdminClient
except ImportError:
    raise SluiceError("Kafka needs an extra. Add it from Sluice's folder with: pip install '.[kafka]'") from None

RANGE_OFFSETS, _RANGE_BYTES = 250_000, 64 * 2**20
_PATIENCE_SECONDS = 20
_PATH = re.compile(r"kafka:(?P<topic>.+)@(?P<id>\w+)/(?P<partition>\d+)/(?P<first>\d+)-(?P<last>-?\d+)")
_SILENT = logging.Logger("kafka", logging.CRITICAL + 1)
# Each of these keeps a message from being skipped or read twice, so no option overrules them.
_OWN = {"enable.auto.commit": False, "auto.offset.reset": "error", "enable.partition.eof": True}
_OWN |= {"isolation.level": "read_committed", "allow.auto.create.topics": False}


@dataclass(frozen=True)
class _Fetch:
    settings: Mapping[str, str]
    topic: str
    topic_id: str
    partition: int
    first: int
    end: int  # the first offset after it
    scratch: str
    marks_a_start: bool  # It is recorded also without messages.


class KafkaTopic(Stream):
    def __init__(self, contract: Contract, spec: Topic) -> None:
        stated = {"bootstrap.servers": spec.brokers, **spec.options}
        self._settings = {name: expanded(contract, value) for name, value in stated.items()}
        self._topic = expanded(contract, spec.topic)

    @property
    def label(self) -> str:
        return f"the topic {self._topic}"

    @cached_property
    def _consumer(self) -> Consumer:
        return _consumer(self._settings)

    def position(self) -> dict[int, tuple[int, int]]:
        """By partition, its first offset and the one after its last."""
        with _explained(self._settings, self._topic):
            about = self._consumer.list_topics(self._topic, _PATIENCE_SECONDS).topics[self._topic]
            if about.error:
                raise KafkaException(about.error)
            partitions = (TopicPartition(self._topic, number) for number in sorted(about.partitions))
            found = {e.partition: self._consumer.get_watermark_offsets(e, _PATIENCE_SECONDS) for e in partitions}
        if not all(found.values()):
            raise _unreachable(self._settings, self._topic, "No answer")
        return found

    def _id(self) -> str:
        """A topic that is made again under its name has other messages at the same offsets."""
        with _explained(self._settings, self._topic):
            client = AdminClient({**self._settings, "logger": _SILENT})
            answers = client.describe_topics(TopicCollection([self._topic]), request_timeout=_PATIENCE_SECONDS)
            return digest_of(str(answers[self._topic].result().topic_id))[:8]

    def offers(self, run: Run) -> list[Offer | SluiceError | GateResult]:
        bounds, topic_id, taken = self.position(), self._id(), dict[tuple[str, int], int]()
        for known in filter(None, (_PATH.fullmatch(each.path) for each in run.ledger.deliveries.values())):
            if known["topic"] == self._topic:
                place = known["id"], int(known["partition"])
                taken[place] = max(taken.get(place, 0), int(known["last"]) + 1)
        is_first = all(other != topic_id for other, _ in taken)
        gaps = [self._made_again(run)] if taken and is_first else []
        tasks = []
        for partition, (low, high) in bounds.items():
            start = low if is_first else taken.get((topic_id, partition), 0)
            if start > high:
                raise SluiceError(
                    f"Partition {partition} of {self._topic} ends at offset {high:,}, and {start:,} were read: "
                    "the broker has lost messages, and will give their offsets to others. Go on with a new topic."
                )
            gaps += [self._lost(run, partition, start, low)] if start < low else []
            marks_a_start = start < low or (is_first and bool(low or taken))
            for first in range(max(start, low), max(high, low + marks_a_start), RANGE_OFFSETS):
                end, own = min(first + RANGE_OFFSETS, high), (self._settings, self._topic, topic_id, partition)
                tasks.append(_Fetch(*own, first, end, run.scratch(), marks_a_start and first == low))
        if any(each.stops for each in gaps) or not tasks:
            return list(gaps)
        run.engine.warm()
        return [*gaps, *(offer for offers in run.engine.each(_fetch, tasks) for offer in offers)]

    def _lost(self, run: Run, partition: int, start: int, low: int) -> GateResult:
        lost = f"{counted(low - start, 'offset')} gone, from {start:,} to {low - 1:,}"
        advice = "Retention removed them before they were read. Deliver their rows as a file, if you can get them."
        return gap(run, f"kafka:{self._topic}/{partition}", lost, advice)

    def _made_again(self, run: Run) -> GateResult:
        contract, changes = run.contract, run.contract.changes
        if changes and Matcher(contract.columns)("kafka_offset") in contract.sources_of(changes.order):
            raise SluiceError(
                f"The topic {self._topic} was made again, so its offsets no longer order the changes. "
                "Take `sequence` out of the contract: changes then count in their order of arrival."
            )
        advice = "Messages of the earlier one may never have been read. With a waiver, this one is read from its start."
        return gap(run, f"kafka:{self._topic}", "another topic under the same name", advice)


def _consumer(settings: Mapping[str, str]) -> Consumer:
    with _explained(settings, "any topic"):
        return Consumer({"group.id": "sluice", "fetch.wait.max.ms": 50, **settings, **_OWN, "logger": _SILENT})


def _fetch(task: _Fetch) -> list[Offer]:
    """The whole range, as several deliveries if its messages are large."""
    offers, first, held, size = list[Offer](), task.first, list[pa.Table](), 0

    def offer(end: int) -> None:
        path = f"kafka:{task.topic}@{task.topic_id}/{task.partition}/{first}-{end - 1}"
        about = json.dumps({"topic": task.topic, "partition": task.partition, "first": first})
        offers.append(staged(path, SCHEMA, held, f"{task.scratch}/{first}.parquet", {MARK: about})[0])

    reached = task.first
    for rows, reached in _batches(task):
        held.append(rows)
        if (size := size + rows.nbytes) > _RANGE_BYTES:
            offer(reached)
            first, held, size = reached, [], 0
    if any(rows.num_rows for rows in held) or (task.marks_a_start and not offers):
        offer(reached)
    return offers


def _batches(task: _Fetch) -> Iterator[tuple[pa.Table, int]]:
    """Each with the offset up to which all is read. Transactions and compaction leave offsets without messages."""
    reached, heard = task.first, time.monotonic()
    with _explained(task.settings, task.topic), contextlib.closing(_consumer(task.settings)) as consumer:
        consumer.assign([TopicPartition(task.topic, task.partition, task.first)])
        while reached < task.end:
            messages, before = list[Message](), reached
            for message in consumer.consume(20_000, 0.02):
                offset, error = message.offset() or 0, message.error()
                if error is None:
                    messages += [message] if offset < task.end else []
                    reached = offset + 1
                elif error.code() == KafkaError._PARTITION_EOF:
                    reached = max(reached, offset)
                elif not error.retriable() and error.code() not in (
                    KafkaError._TRANSPORT,
                    KafkaError._ALL_BROKERS_DOWN,
                ):
                    raise KafkaException(error)
            if reached > before:
                heard = time.monotonic()
                yield _as_rows(messages), min(reached, task.end)
            elif time.monotonic() - heard > _PATIENCE_SECONDS:
                raise _unreachable(task.settings, task.topic, f"No message for {_PATIENCE_SECONDS} seconds")


def _as_rows(messages: list[Message]) -> pa.Table:
    columns = [[each.offset() for each in messages], [each.timestamp()[1] for each in messages]]
    return pa.table([*columns, [each.key() for each in messages], [each.value() for each in messages]], schema=SCHEMA)


@contextlib.contextmanager
def _explained(settings: Mapping[str, str], topic: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _unreachable(settings, topic, error.args[0].str()) from None


def _unreachable(settings: Mapping[str, str], topic: str, cause: str) -> SluiceError:
    return SluiceError(
        f"Cannot read {topic} at {settings['bootstrap.servers']}: {cause.rstrip('.')}. Nothing is lost: check the "
        "brokers, the topic and the options, and run again."
    )
