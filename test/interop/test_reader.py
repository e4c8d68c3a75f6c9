"""The ordered reader against a real broker, with Kafka's own consumer as the oracle."""

from __future__ import annotations

import time
from pathlib import Path

from confluent_kafka import Producer

from harness.clients import Admin, consume, produce
from harness.kafka import KafkaCluster
from harness.process import PATIENCE_SECONDS, run, wait_until
from harness.reader import READER, Reader
from harness.tools import java

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
BATCH_RECORDS = 20


def new_producer(kafka: KafkaCluster, codec: str, transactional_id: str = "") -> Producer:
    settings = {"bootstrap.servers": kafka.bootstrap, "compression.type": codec, "log_level": 0}
    if transactional_id:
        # The last transactions must stay open until every reader has finished.
        settings |= {"transactional.id": transactional_id, "transaction.timeout.ms": 600_000}
    producer = Producer({**settings, "linger.ms": 1000, "retry.backoff.ms": 20})
    if transactional_id:
        producer.init_transactions(PATIENCE_SECONDS)
    return producer


def send_batch(producer: Producer, topic: str, label: str, keys: int = BATCH_RECORDS) -> None:
    producer.list_topics(topic, PATIENCE_SECONDS)
    for number in range(BATCH_RECORDS):
        producer.produce(
            topic,
            value=None if number == 3 else f"{label}-{number}-".encode() * number,
            key=f"key-{number % keys}",
            headers=[("h", b"v"), ("null", None)] if number % 4 == 0 else [],
            partition=0,
        )
    assert producer.flush(PATIENCE_SECONDS) == 0


def write_mixed_codecs(kafka: KafkaCluster) -> None:
    producers = {codec: new_producer(kafka, codec) for codec in CODECS}
    for codec in CODECS * 2:
        send_batch(producers[codec], "mixed", codec)


def write_transactions(kafka: KafkaCluster) -> list[Producer]:
    """Interleaves commits, aborts and plain data, and leaves the last transactions open."""
    first, second = new_producer(kafka, "lz4", "first"), new_producer(kafka, "gzip", "second")
    plain = new_producer(kafka, "none")
    for turn in range(3):
        for producer in first, second:
            producer.begin_transaction()
        for producer, label in (first, "first"), (second, "second"), (plain, "plain"), (first, "1"):
            send_batch(producer, "txns", label)
        aborting, committing = (first, second) if turn % 2 else (second, first)
        aborting.abort_transaction(PATIENCE_SECONDS)
        committing.commit_transaction(PATIENCE_SECONDS)
    # Each first write of a transaction waits for the markers of that producer's last one.
    for producer in first, second:
        producer.begin_transaction()
        send_batch(producer, "txns", "open")
    send_batch(plain, "txns", "behind the open one")
    return [first, second]


def write_compacted(kafka: KafkaCluster) -> None:
    producer = new_producer(kafka, "zstd")
    send_batch(producer, "compacted", "old")

    # A record that bears a later time rolls the segment, and the cleaner takes only closed ones.
    send_batch(producer, "compacted", "new", keys=7)
    producer.produce("compacted", b"last", b"last", timestamp=int(time.time() * 1000) + 120_000)
    assert producer.flush(PATIENCE_SECONDS) == 0
    wait_until(lambda: consume(kafka.bootstrap, "compacted")[0][0] > 0, "the cleaner has run")


def test_returns_what_the_java_consumer_returns(kafka: KafkaCluster) -> None:
    admin = Admin(kafka.bootstrap)
    admin.create_topic("mixed")
    admin.create_topic("txns")
    eager = {"cleanup.policy": "compact", "segment.ms": 60_000, "min.cleanable.dirty.ratio": 0}
    admin.create_topic("compacted", config=eager)
    write_compacted(kafka)
    write_mixed_codecs(kafka)
    open_transactions = write_transactions(kafka)
    ranges = [
        *(f"mixed:0:{offset}" for offset in [-2, -1, *range(7, 200, BATCH_RECORDS), 199]),
        *(f"txns:0:{offset}" for offset in [-2, -1, *range(5, 246, 17), 80, 81]),
        *(f"compacted:0:{offset}" for offset in [-2, 3, 12, 25]),
    ]

    def read(isolation: str) -> list[str]:
        command = [READER, kafka.bootstrap, isolation, *ranges]
        return run(command, timeout=PATIENCE_SECONDS).stdout.splitlines()

    expected = run(java("ReadPartitions", kafka.bootstrap, *ranges)).stdout.splitlines()
    uncommitted, committed = read("read_uncommitted"), read("read_committed")
    assert uncommitted + committed == expected
    assert len(uncommitted) > len(committed) + 1000 > 2000
    for producer in open_transactions:
        producer.abort_transaction(PATIENCE_SECONDS)


def test_goes_on_in_order_after_the_broker_is_killed(kafka: KafkaCluster, tmp_path: Path) -> None:
    Admin(kafka.bootstrap).create_topic("restarted", config={"flush.messages": 1})
    reader = Reader(kafka.bootstrap, "restarted", tmp_path / "reader.log", 200)
    produce(kafka.bootstrap, "restarted", [b"before"] * 100)
    reader.wait_for_records(100)
    kafka.nodes[0].kill()
    kafka.settings |= {"broker.heartbeat.interval.ms": 500, "broker.session.timeout.ms": 3000}
    kafka.nodes[0].start()
    produce(kafka.bootstrap, "restarted", [b"after"] * 100)
    assert reader.wait() == 0
    assert reader.records() == list(enumerate([b"before"] * 100 + [b"after"] * 100))
