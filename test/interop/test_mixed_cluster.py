"""repld and a Java broker in one cluster, under a controller with a dynamic quorum."""

from __future__ import annotations

import signal
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest
from confluent_kafka import Consumer, ElectionType, Producer, TopicPartition

from harness.clients import Admin, consume, produce, steady_load
from harness.kafka import KafkaCluster, KafkaNode
from harness.process import PATIENCE_SECONDS, run, wait_until
from harness.protocol import crc32c
from harness.reader import Reader
from harness.repld import Repld, RepldBroker, stored_batches
from harness.tools import java

JAVA, REPLD = 2, 3
CRC_AT, PRODUCER_EPOCH_AT = 17, 51
SETTINGS = {
    "auto.leader.rebalance.enable": "false",
    "broker.heartbeat.interval.ms": 200,
    "broker.session.timeout.ms": 3000,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "replica.fetch.backoff.ms": 100,
    "replica.fetch.wait.max.ms": 100,
}


class Mixed(NamedTuple):
    kafka: KafkaNode
    repld: RepldBroker

    @property
    def bootstrap(self) -> str:
        return f"{self.kafka.address},{self.repld.address}"

    def wait_until_equal(self, topic: str, index: int = 0) -> None:
        Admin(self.bootstrap).wait_for_isr(topic, [JAVA, REPLD], index)
        directory = self.kafka.data / f"{topic}-{index}"
        wait_until(
            lambda: stored_batches(directory) == self.repld.batches(topic, index) != [],
            f"both replicas of {topic}-{index} hold the same batches",
        )


@pytest.fixture(scope="module")
def running(tmp_path_factory: pytest.TempPathFactory) -> Mixed:
    cluster = KafkaCluster(tmp_path_factory.mktemp("mixed"), ["controller", "broker"], SETTINGS)
    dynamic = {
        "controller.quorum.voters": None,
        "controller.quorum.bootstrap.servers": cluster.nodes[0].controller_address,
    }
    cluster.settings |= dynamic
    cluster.nodes[0].format("--standalone")
    cluster.start()
    for topic in "__consumer_offsets", "__transaction_state":
        Admin(cluster.bootstrap).create_topic(topic, [[JAVA]] * 2, {"cleanup.policy": "compact"})
    repld = RepldBroker(cluster, REPLD)
    repld.settings |= dynamic
    return Mixed(cluster.nodes[1], repld)


@pytest.fixture
def mixed(running: Mixed) -> Iterator[Mixed]:
    running.repld.start()
    yield running
    running.repld.stop()


def elect(address: str, kind: ElectionType, topic: str, leader: int) -> None:
    admin = Admin(address)

    def elected() -> bool:
        admin.wait(admin.client.elect_leaders(kind, [TopicPartition(topic, 0)]))
        return bool((state := admin.partition(topic)) and state.leader == leader)

    wait_until(elected, f"broker {leader} leads {topic}")


def values(address: str, topic: str, index: int = 0, level: str = "read_uncommitted") -> list[str]:
    return [(value or b"").decode() for _, value in consume(address, topic, index, level)]


def test_a_group_and_transactions_work_on_a_repld_leader(mixed: Mixed) -> None:
    through_repld = mixed.repld.address
    Admin(through_repld).create_topic("txns", [[REPLD, JAVA]] * 2)
    run(java("Transactions", through_repld, "txns", 10), timeout=PATIENCE_SECONDS)

    # Unlike Java's producer, this one adds its partitions itself, and the leader only verifies.
    producer = Producer(
        {"bootstrap.servers": through_repld, "transactional.id": "r\u00e9d", "log_level": 0}
    )
    producer.init_transactions(PATIENCE_SECONDS)
    for number, end in enumerate([producer.abort_transaction, producer.commit_transaction]):
        producer.begin_transaction()
        for index in range(2):
            producer.produce("txns", f"rdkafka-{number}".encode(), partition=index)
        assert producer.flush(PATIENCE_SECONDS) == 0
        end(PATIENCE_SECONDS)

    committed = [f"java-{number}" for number in range(0, 10, 2) for _ in range(3)] + ["rdkafka-1"]
    for index in range(2):
        mixed.repld.wait_for("high_watermark", 32 + 12, "txns", index)
        assert values(through_repld, "txns", index, "read_committed") == committed
        assert len(values(through_repld, "txns", index)) == 32
        mixed.wait_until_equal("txns", index)
    batches = mixed.repld.batches("txns")
    epochs = {struct.unpack_from(">h", batch, PRODUCER_EPOCH_AT)[0] for batch in batches}
    assert len(epochs) > 10, "under transaction.version 2 each transaction has its own epoch"

    group = {"group.id": "readers", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": through_repld, "log_level": 0, **group})
    consumer.subscribe(["txns"])
    messages = consumer.consume(2 * len(committed), PATIENCE_SECONDS)
    assert sorted((message.value() or b"").decode() for message in messages) == sorted(
        committed * 2
    )
    consumer.commit(asynchronous=False)
    stored = consumer.committed([TopicPartition("txns", index) for index in range(2)], 60)
    consumer.close()
    assert all(partition.offset >= 32 + 11 for partition in stored)

    tools = "org.apache.kafka.tools"
    server = ["--bootstrap-server", through_repld]
    assert "readers" in run(java(f"{tools}.GroupsCommand", *server, "--list")).stdout
    assert "Complete" in run(java(f"{tools}.TransactionsCommand", *server, "list")).stdout


def test_leadership_moves_both_ways_under_load(mixed: Mixed, tmp_path: Path, full: bool) -> None:
    admin = Admin(mixed.kafka.address)
    admin.create_topic("moving", [[REPLD, JAVA]])
    reader = Reader(mixed.bootstrap, "moving", tmp_path / "reader.log")
    with steady_load(mixed.bootstrap, "moving") as offsets:

        def wait_for_traffic() -> None:
            goal = len(offsets) + 100
            wait_until(lambda: len(offsets) > goal, "more records are acknowledged")

        for _ in range(10 if full else 2):
            wait_for_traffic()
            mixed.repld.stop()
            assert admin.wait_for_leader("moving", other_than=REPLD) == JAVA
            wait_for_traffic()
            mixed.repld.start()
            admin.wait_for_isr("moving", [JAVA, REPLD])
            elect(mixed.repld.address, ElectionType.PREFERRED, "moving", REPLD)
        wait_for_traffic()
    mixed.wait_until_equal("moving")
    expected = [(offset, str(number).encode()) for number, offset in enumerate(offsets)]
    assert consume(mixed.bootstrap, "moving") == expected
    assert reader.wait_for_records(len(expected)) == expected


def write_keys(address: str, topic: str, keys: str, second: int) -> None:
    """One batch, with a record for each letter."""
    producer = Producer({"bootstrap.servers": address, "linger.ms": 1000})
    producer.list_topics(topic, PATIENCE_SECONDS)
    for key in keys:
        value = f"{key}{second}".encode()
        producer.produce(topic, value, key.encode(), 0, timestamp=1_700_000_000_000 + 1000 * second)
    assert producer.flush(PATIENCE_SECONDS) == 0


@pytest.mark.parametrize("overwritten", ["b", "abc"])
def test_copies_resume_where_kafka_has_compacted_their_last_batch(
    mixed: Mixed, tmp_path: Path, overwritten: str
) -> None:
    topic, address = f"compacted-{overwritten}", mixed.kafka.address
    config = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    Admin(address).create_topic(topic, [[JAVA, REPLD]], config)
    write_keys(address, topic, "abc", 0)
    flags = ("--mirror", address, "--topic", topic)
    mirror = Repld(tmp_path / "mirror").start(*flags)
    for copy in (mirror, mixed.repld):
        copy.wait_for("end_offset", 3, topic)
        copy.stop()
    write_keys(address, topic, overwritten, 1)
    write_keys(address, topic, "z", 2)
    wait_until(lambda: "b0" not in values(address, topic), "Kafka has compacted the first batch")
    for copy in (mirror.start(*flags), mixed.repld.start()):
        copy.wait_for("end_offset", 4 + len(overwritten), topic)
        assert copy.metrics()["truncations_total"] == 0
    assert values(mirror.address, topic)[:3] == ["a0", "b0", "c0"]


def test_copies_notice_that_kafka_has_another_batch_in_the_same_epoch(
    mixed: Mixed, tmp_path: Path
) -> None:
    topic, address = "rewritten", mixed.kafka.address
    Admin(address).create_topic(topic, [[JAVA, REPLD]])
    for second in range(3):
        write_keys(address, topic, "a", second)
    flags = ("--mirror", address, "--topic", topic)
    mirror = Repld(tmp_path / "mirror").start(*flags)
    for copy in (mirror, mixed.repld):
        copy.wait_for("end_offset", 3, topic)
        copy.stop()
    *earlier, last = mirror.batches(topic)
    body = last[CRC_AT + 4 :].replace(b"a2", b"a9")
    with next(mixed.kafka.data.glob(f"{topic}-0/*.log")).open("r+b") as segment:
        segment.seek(sum(map(len, earlier)) + CRC_AT)
        segment.write(struct.pack(">I", crc32c(body)) + body)

    mirror.start(*flags).process.wait_for_output("other records at offset 2")
    assert mirror.batches(topic) == [*earlier, last]
    mixed.repld.start()
    mixed.wait_until_equal(topic)
    (kept,) = mixed.repld.data.glob(f"{topic}-0/repl.removed.cut.*")
    assert kept.read_bytes() == last


def paused_readers(mixed: Mixed, topic: str, home: Path) -> list[Reader]:
    """One that fails on a truncation and one that goes back, both at offset 12."""
    readers = [
        Reader(mixed.bootstrap, topic, home / f"{topic}-{mode}", 14, mode)
        for mode in ("read_uncommitted", "read_uncommitted,reset")
    ]
    for reader in readers:
        reader.wait_for_records(12)
        reader.send(signal.SIGSTOP)
    return readers


def test_replicas_and_readers_of_each_kind_notice_an_unclean_election(
    mixed: Mixed, tmp_path: Path
) -> None:
    """The new log grows past the old end, so only its epochs show that it differs."""
    kafka, repld = mixed
    shared, lost, kept = [b"shared"] * 5, [b"lost"] * 7, [b"kept"] * 9
    topics = ["java-loses", "repld-loses"]
    for topic in topics:
        Admin(kafka.address).create_topic(topic, [[JAVA, REPLD]])
        produce(kafka.address, topic, shared)
        mixed.wait_until_equal(topic)
    repld.stop()
    produce(kafka.address, "java-loses", lost)
    readers = [paused_readers(mixed, "java-loses", tmp_path)]
    kafka.stop()

    repld.start()
    for topic in topics:
        elect(repld.address, ElectionType.UNCLEAN, topic, REPLD)
    produce(repld.address, "java-loses", kept)
    produce(repld.address, "repld-loses", lost)
    readers.append(paused_readers(mixed, "repld-loses", tmp_path))
    repld.stop()

    kafka.start()
    elect(kafka.address, ElectionType.UNCLEAN, "repld-loses", JAVA)
    produce(kafka.address, "repld-loses", kept)
    repld.start()
    assert Admin(kafka.address).wait_for_leader("java-loses") == REPLD
    before, after = list(enumerate(shared + lost)), list(enumerate(shared + kept))
    for topic, (failing, resetting) in zip(topics, readers, strict=True):
        mixed.wait_until_equal(topic)
        assert consume(mixed.bootstrap, topic) == after
        for reader in failing, resetting:
            reader.send(signal.SIGCONT)
        assert (failing.wait(), failing.records()) == (1, before)
        assert "offset 5: the log was truncated here" in failing.output()
        assert (resetting.wait(), resetting.records()) == (0, before + after[5:])
