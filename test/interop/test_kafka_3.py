"""repld as a broker in a cluster of Kafka 3. FULL=1 adds 3.4, which has no directory ids."""

from __future__ import annotations

import os
import time

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from harness.clients import Admin, commit_offsets, consume, fetch_offset, produce
from harness.kafka import KafkaCluster, KafkaNode
from harness.process import PATIENCE_SECONDS
from harness.repld import RepldBroker
from harness.tools import kafka_3_jars

JAVA, REPLD = 1, 2
HOUR_MS = 3_600_000
# By their hashes, the first of each pair belongs to partition 0 and the second to partition 1.
NAMES = ("b", "a")
SETTINGS = {"offsets.topic.num.partitions": 2, "transaction.state.log.num.partitions": 2}
Mixed = tuple[KafkaNode, RepldBroker]


@pytest.fixture(scope="module", params=["3.9.1", "3.4.1"][: 2 if os.environ.get("FULL") else 1])
def mixed(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Mixed:
    cluster = KafkaCluster(tmp_path_factory.mktemp("kafka"), settings=SETTINGS)
    cluster.jars = kafka_3_jars(request.param)
    kafka = cluster.start().nodes[0]
    repld = RepldBroker(cluster, REPLD)
    repld.settings |= SETTINGS
    repld.data.mkdir()
    identity = f"version=1\nnode.id={REPLD}\ncluster.id={cluster.cluster_id}\n"
    (repld.data / "meta.properties").write_text(identity)
    repld.start()
    for topic in "__consumer_offsets", "__transaction_state":
        replicas = [[JAVA, REPLD], [REPLD, JAVA]]
        Admin(kafka.address).create_topic(topic, replicas, {"cleanup.policy": "compact"})
    return kafka, repld


def verdicts(address: str, topic: str, shift_ms: int) -> list[int]:
    """What each partition's leader says to a record whose time is so far from now."""
    codes: list[int] = []
    producer = Producer({"bootstrap.servers": address, "log_level": 0})
    producer.list_topics(topic, PATIENCE_SECONDS)
    for index in range(2):
        producer.produce(
            topic,
            b"x",
            partition=index,
            timestamp=int(time.time() * 1000) + shift_ms,
            on_delivery=lambda error, _: codes.append(error.code() if error else 0),
        )
    assert producer.flush(PATIENCE_SECONDS) == 0
    return codes


def test_both_leaders_have_the_same_limits_on_time(mixed: Mixed) -> None:
    address = mixed[0].address
    Admin(address).create_topic("open", [[JAVA], [REPLD]])
    assert verdicts(address, "open", 2 * HOUR_MS) == [0, 0]
    limit = {"message.timestamp.difference.max.ms": 3 * HOUR_MS}
    Admin(address).create_topic("limited", [[JAVA], [REPLD]], limit)
    for hours, code in (2, 0), (-2, 0), (4, KafkaError.INVALID_TIMESTAMP):
        assert verdicts(address, "limited", hours * HOUR_MS) == [code, code]
    assert verdicts(address, "limited", -4 * HOUR_MS) == [KafkaError.INVALID_TIMESTAMP] * 2


def transact(address: str, name: str) -> None:
    producer = Producer({"bootstrap.servers": address, "transactional.id": name, "log_level": 0})
    producer.init_transactions(PATIENCE_SECONDS)
    for end, value in (producer.abort_transaction, "lost"), (producer.commit_transaction, name):
        producer.begin_transaction()
        for index in range(2):
            producer.produce("txns", value.encode(), partition=index)
        assert producer.flush(PATIENCE_SECONDS) == 0
        end(PATIENCE_SECONDS)


def test_either_coordinates_and_kafka_takes_over_from_repld(mixed: Mixed) -> None:
    kafka, repld = mixed
    admin = Admin(kafka.address)
    admin.create_topic("txns", [[JAVA, REPLD], [REPLD, JAVA]])
    produce(kafka.address, "txns", [b"first"])
    groups = [Consumer({"bootstrap.servers": kafka.address, "group.id": name}) for name in NAMES]
    for name, group in zip(NAMES, groups, strict=True):
        transact(kafka.address, name)
        commit_offsets(group, TopicPartition("txns", 0, 1))
        group.close()
    counts = repld.metrics()
    assert (counts["transactional_ids"], counts["group_offsets"]) == (1, 1)
    repld.wait_for("high_watermark", 8, "txns", 1)
    repld.stop()
    transact(kafka.address, NAMES[1])
    values = [value for _, value in consume(kafka.address, "txns", 1, "read_committed")]
    assert values[:2] == [name.encode() for name in NAMES]
    assert b"lost" not in values
    group = Consumer({"bootstrap.servers": kafka.address, "group.id": NAMES[1], "log_level": 0})
    assert fetch_offset(group, "txns") == 1
    group.close()
    kafka.kill()
