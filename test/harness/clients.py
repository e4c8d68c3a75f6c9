"""Topics and records through confluent-kafka, which starts far quicker than a JVM."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from harness.process import PATIENCE_SECONDS, wait_until


class Admin:
    def __init__(self, bootstrap: str, config: Mapping[str, Any] | None = None) -> None:
        self.client = AdminClient(
            {"bootstrap.servers": bootstrap, "log_level": 0, **(config or {})}
        )

    def create_topic(
        self,
        name: str,
        replicas: Sequence[Sequence[int]] = ((1,),),
        config: Mapping[str, object] | None = None,
    ) -> None:
        """Creates one partition for each list of broker ids, and waits for their leaders."""
        topic = NewTopic(
            name,
            len(replicas),
            replica_assignment=[list(ids) for ids in replicas],
            config={key: str(value) for key, value in (config or {}).items()},
        )
        self.result(self.client.create_topics([topic])[name])
        for index in range(len(replicas)):
            self.wait_for_leader(name, index)

    def wait(self, request: futures.Future[Any]) -> None:
        """Waits for an admin request to end, well or badly.

        librdkafka holds it for the controller of the last Metadata, and does not ask again. Kafka
        names any unfenced broker there, even one that cannot be reached, and none while it starts.
        """

        def has_ended() -> bool:
            if futures.wait([request], timeout=1).done:
                return True
            with suppress(KafkaException):
                self.client.list_topics(timeout=5)
            return False

        wait_until(has_ended, "an admin request has ended")

    def result(self, request: futures.Future[Any]) -> Any:
        self.wait(request)
        return request.result()

    def partition(self, topic: str, index: int = 0) -> Any:
        """Its `leader`, `replicas` and `isrs`, or None while the brokers cannot tell."""
        try:
            return self.client.list_topics(topic, 5).topics[topic].partitions.get(index)
        except KafkaException:
            return None

    def wait_for_leader(self, topic: str, index: int = 0, other_than: int = -1) -> int:
        def elected() -> Any:
            state = self.partition(topic, index)
            return state if state and state.leader not in (-1, other_than) else None

        return int(wait_until(elected, f"{topic}-{index} has a new leader").leader)

    def wait_for_isr(self, topic: str, members: Iterable[int], index: int = 0) -> None:
        wanted = set(members)
        wait_until(
            lambda: (state := self.partition(topic, index)) and set(state.isrs) == wanted,
            f"the ISR of {topic}-{index} is {wanted}",
        )


def produce(
    bootstrap: str,
    topic: str,
    values: Iterable[bytes],
    partition: int = 0,
    config: Mapping[str, Any] | None = None,
) -> list[int]:
    """Sends the values in order and returns their offsets."""
    reports: list[tuple[KafkaError | None, Message]] = []
    settings = {"bootstrap.servers": bootstrap, "enable.idempotence": True, "log_level": 0}
    producer = Producer({**settings, "queue.buffering.max.messages": 0, **(config or {})})
    for value in values:
        producer.produce(
            topic, value, partition=partition, on_delivery=lambda *report: reports.append(report)
        )
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert [error for error, _ in reports if error] == []
    return [message.offset() or 0 for _, message in reports]


def _ask_coordinator(call: Callable[[], Any], what: str) -> Any:
    """Outside a group's session, librdkafka soon gives up on a coordinator that is starting."""
    passing = (
        KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
        KafkaError.COORDINATOR_NOT_AVAILABLE,
        KafkaError.NOT_COORDINATOR,
        KafkaError._WAIT_COORD,
    )

    def answers() -> list[Any]:
        try:
            return [call()]
        except KafkaException as error:
            if error.args[0].code() not in passing:
                raise
            return []

    return wait_until(answers, what)[0]


def commit_offsets(consumer: Consumer, *offsets: TopicPartition) -> None:
    _ask_coordinator(
        lambda: consumer.commit(offsets=list(offsets), asynchronous=False),
        "the offsets are committed",
    )


def fetch_offset(consumer: Consumer, topic: str, partition: int = 0) -> int:
    """What the consumer's group has committed. It is negative if there is nothing."""
    (stored,) = _ask_coordinator(
        lambda: consumer.committed([TopicPartition(topic, partition)], PATIENCE_SECONDS),
        "the coordinator tells the offset",
    )
    return int(stored.offset)


def consume(
    bootstrap: str,
    topic: str,
    partition: int = 0,
    isolation: str = "read_uncommitted",
    config: Mapping[str, Any] | None = None,
) -> list[tuple[int, bytes | None]]:
    """The offset and value of every record from the log's start to its present end."""
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "unused",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": isolation,
            "check.crcs": True,
            "fetch.wait.max.ms": 50,
            "log_level": 0,
            **(config or {}),
        }
    )
    earliest = -2
    consumer.assign([TopicPartition(topic, partition, earliest)])
    records: list[tuple[int, bytes | None]] = []
    try:
        while (message := consumer.poll(PATIENCE_SECONDS)) is not None:
            error = message.error()
            if error is None:
                records.append((message.offset() or 0, message.value()))
            elif error.code() == KafkaError._PARTITION_EOF:
                return records
            # librdkafka looks for a coordinator even so, and a hosted node has none.
            elif error.code() != KafkaError.POLICY_VIOLATION:
                raise KafkaException(error)
        raise TimeoutError(f"gave up reading {topic}-{partition} after {len(records)} records")
    finally:
        consumer.close()


@contextmanager
def steady_load(
    bootstrap: str, topic: str, config: Mapping[str, Any] | None = None
) -> Iterator[list[int]]:
    """Produces the numbers from 0 on, and lists the offset of each as it is acknowledged."""
    offsets: list[int] = []
    errors: list[KafkaError] = []
    ending = threading.Event()
    quick = {"retry.backoff.ms": 20, "reconnect.backoff.max.ms": 200, "log_level": 0}
    producer = Producer(
        {"bootstrap.servers": bootstrap, "enable.idempotence": True, **quick, **(config or {})}
    )

    def report(error: KafkaError | None, message: Message) -> None:
        errors.extend([error] if error else [])
        offsets.append(message.offset() or 0)

    def send() -> None:
        for number in itertools.count():
            producer.produce(topic, str(number).encode(), partition=0, on_delivery=report)
            producer.poll(0)
            if ending.wait(0.002):
                return

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield offsets
    finally:
        ending.set()
        sender.join()
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert errors == []
