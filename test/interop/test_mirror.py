"""repld --mirror against a real three-broker Kafka."""

from __future__ import annotations

import shutil
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.cimpl import NewPartitions

from harness.clients import Admin, consume, produce
from harness.kafka import KafkaCluster, KafkaNode
from harness.process import PATIENCE_SECONDS, wait_until
from harness.protocol import Client, Fetched, next_offset
from harness.reader import Reader
from harness.repld import Repld, stored_batches


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> KafkaCluster:
    roles = ["broker,controller", "broker", "broker"]
    settings = {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}
    cluster = KafkaCluster(tmp_path_factory.mktemp("kafka"), roles, settings)
    cluster.heap = "256m"
    return cluster.start()


def mirror_of(cluster: KafkaCluster, data: Path, topic: str) -> Repld:
    return Repld(data).start("--mirror", cluster.bootstrap, "--topic", topic)


def assert_same(mirror: Repld, source: KafkaNode, topic: str, partition: int = 0) -> None:
    directory = source.data / f"{topic}-{partition}"
    mirror.process.wait_until(
        lambda: mirror.batches(topic, partition) == stored_batches(directory) != [],
        f"the mirror holds the batches of {directory}",
    )


def fetch_from_start(node: KafkaNode, topic: str, partition: int = 0) -> Fetched:
    """One broker's own answer. A client library would ask whichever it likes."""
    with Client(node.port) as client:
        return client.fetch(topic, 0, partition)


def transact(producer: Producer, topic: str, label: str, commit: bool) -> None:
    producer.begin_transaction()
    for number in range(50):
        producer.produce(topic, f"{label} {number}".encode(), partition=0)
    assert producer.flush(PATIENCE_SECONDS) == 0
    if commit:
        producer.commit_transaction(PATIENCE_SECONDS)
    else:
        producer.abort_transaction(PATIENCE_SECONDS)


def test_a_compacted_topic_keeps_its_gaps(cluster: KafkaCluster, tmp_path: Path) -> None:
    config = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    Admin(cluster.bootstrap).create_topic("compacted", [[1]], config)
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "compression.type": "lz4"})
    for step in range(4):
        for number in range(25):
            key = b"hot" if number % 5 else f"{step} {number}".encode()
            producer.produce("compacted", bytes(50), key, timestamp=1_700_000_000_000 + 1000 * step)
        assert producer.flush(PATIENCE_SECONDS) == 0
    survivors = 3 * 5 + 1 + 25
    wait_until(lambda: len(consume(cluster.bootstrap, "compacted")) == survivors, "it is compacted")

    mirror = mirror_of(cluster, tmp_path / "mirror", "compacted")
    assert_same(mirror, cluster.nodes[0], "compacted")
    mirror.wait_for("high_watermark", 4 * 25, "compacted")
    served = consume(mirror.address, "compacted")
    assert served == consume(cluster.bootstrap, "compacted")
    assert [offset for offset, _ in served[:3]] == [0, 5, 10]


def test_new_partitions_are_picked_up(cluster: KafkaCluster, tmp_path: Path) -> None:
    admin = Admin(cluster.bootstrap)
    mirror = mirror_of(cluster, tmp_path / "mirror", "growing")
    mirror.process.wait_for_output("waiting for topic growing")
    admin.create_topic("growing", [[2]])
    more = NewPartitions("growing", 2, replica_assignment=[[3]])
    admin.result(admin.client.create_partitions([more])["growing"])
    # librdkafka fails a record at once if the broker that it asks lacks the partition.
    unknown = KafkaError.UNKNOWN_TOPIC_OR_PART
    wait_until(
        lambda: unknown not in [fetch_from_start(one, "growing", 1).error for one in cluster.nodes],
        "every broker knows the new partition",
    )
    for partition in range(2):
        produce(cluster.bootstrap, "growing", [b"a", b"b"], partition)
        assert_same(mirror, cluster.nodes[1 + partition], "growing", partition)


def test_a_recreated_topic_is_a_new_generation(cluster: KafkaCluster, tmp_path: Path) -> None:
    admin = Admin(cluster.bootstrap)
    admin.create_topic("reborn")
    produce(cluster.bootstrap, "reborn", [b"old"])
    mirror = mirror_of(cluster, tmp_path / "mirror", "reborn")
    mirror.wait_for("end_offset", 1, "reborn")
    admin.result(admin.client.delete_topics(["reborn"])["reborn"])
    admin.create_topic("reborn")
    leader = cluster.nodes[0]
    wait_until(lambda: fetch_from_start(leader, "reborn") == (0, 0, []), "the old log is gone")
    produce(cluster.bootstrap, "reborn", [b"new"] * 3)
    mirror.wait_for("high_watermark", 3, "reborn")
    assert consume(mirror.address, "reborn") == list(enumerate([b"new"] * 3))
    (old,) = mirror.data.glob("reborn-0.*-stray")
    assert [b"old" in stored for stored in stored_batches(old)] == [True]


def test_a_mirror_and_readers_outlast_a_leader_kill_and_a_broker_serves_the_copy(
    cluster: KafkaCluster, tmp_path: Path
) -> None:
    admin = Admin(cluster.bootstrap)
    # Broker 1 coordinates the transactions, so that they outlive the others.
    admin.create_topic("__transaction_state", [[1]], {"cleanup.policy": "compact"})
    admin.create_topic("orders", [[2, 3, 1]], {"min.insync.replicas": 2})
    admin.create_topic("restored", [[3]])
    admin.create_topic("other", [[1]])
    mirror = mirror_of(cluster, tmp_path / "mirror", "orders")
    counts = {"read_committed": 200, "read_uncommitted": 400}
    readers = {
        isolation: Reader(cluster.bootstrap, "orders", tmp_path / isolation, 8 * 51, isolation)
        for isolation in counts
    }
    settings = {"transactional.id": "x", "compression.type": "zstd", "log_level": 0}
    producer = Producer({"bootstrap.servers": cluster.bootstrap, **settings})
    producer.init_transactions(PATIENCE_SECONDS)
    for step in range(8):
        if step == 4:
            mirror.wait_for("end_offset", 4 * 51, "orders")
            readers["read_committed"].wait_for_records(100)
            # Until the last transaction has ended, a kill makes Kafka write its marker again.
            transact(producer, "other", "aside", commit=True)
            cluster.nodes[1].kill()
        if step == 6:
            mirror.kill()
            mirror.start("--mirror", cluster.bootstrap, "--topic", "orders")
        transact(producer, "orders", f"step {step}", commit=step % 2 == 0)

    survivor = cluster.nodes[2]
    mirror.wait_for("high_watermark", 8 * 51, "orders")
    assert_same(mirror, survivor, "orders")
    assert len({stored[12:16] for stored in mirror.batches("orders")}) > 1, "two leader epochs"
    assert next_offset(mirror.batches("orders")[-1]) == 8 * 51
    expected = {}
    for isolation, count in counts.items():
        expected[isolation] = consume(survivor.address, "orders", isolation=isolation)
        assert len(expected[isolation]) == count
        assert consume(mirror.address, "orders", isolation=isolation) == expected[isolation]
        assert readers[isolation].wait() == 0
        assert readers[isolation].records() == expected[isolation]

    mirror.stop()
    survivor.stop()
    target = survivor.data / "restored-0"
    for path in target.iterdir():
        if path.name != "partition.metadata":
            path.unlink()
    for segment in (mirror.data / "orders-0").glob("*.log"):
        shutil.copy(segment, target)
    survivor.start()
    admin.wait_for_leader("restored")
    for isolation, records in expected.items():
        assert consume(survivor.address, "restored", isolation=isolation) == records
