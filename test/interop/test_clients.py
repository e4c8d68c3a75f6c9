"""Five Kafka clients produce to repld and consume from it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import confluent_kafka
import kafka as kafka_python
import pytest

from harness.clients import Admin, consume, produce
from harness.kafka import KafkaCluster
from harness.process import PATIENCE_SECONDS, run
from harness.protocol import Client, batch
from harness.repld import Repld
from harness.tools import ROOT, cached, java

# Partition N takes codec N.
CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
VALUES = [f"{number} {'x' * 200}" for number in range(60)]
EXPECTED = [
    f"{partition} {offset} {value}"
    for partition in range(len(CODECS))
    for offset, value in enumerate(VALUES)
]


@pytest.fixture
def node(tmp_path: Path) -> Iterator[Repld]:
    server = Repld(tmp_path / "data").start("--topic", f"t:{len(CODECS)}")
    yield server
    assert server.metrics()["bad_requests_total"] == 0
    server.stop()


def franz(*words: object) -> str:
    source = ROOT / "test/interop/franz"
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(source.iterdir())))
    place = cached(
        f"franz-{digest.hexdigest()[:16]}",
        lambda out: run(["go", "build", "-C", source, "-buildvcs=false", "-o", out / "franz"]),
    )
    return run([place / "franz", *words]).stdout


def with_java(address: str) -> list[str]:
    return run(java("Clients", address, "codecs", "t")).stdout.splitlines()


def with_franz_go(address: str) -> list[str]:
    return franz(address, "codecs", "t").splitlines()


def with_kcat(address: str) -> list[str]:
    kcat = ["kcat", "-b", address, "-t", "t"]
    for partition, codec in enumerate(CODECS):
        run([*kcat, "-P", "-p", partition, "-z", codec], stdin="\n".join(VALUES))
    return run(
        [*kcat, "-C", "-e", "-X", "check.crcs=true", "-f", r"%p %o %s\n"]
    ).stdout.splitlines()


def with_confluent_kafka(address: str) -> list[str]:
    lines = []
    for partition, codec in enumerate(CODECS):
        values = [value.encode() for value in VALUES]
        produce(address, "t", values, partition, {"compression.type": codec})
        for offset, value in consume(address, "t", partition):
            lines.append(f"{partition} {offset} {(value or b'').decode()}")
    return lines


def with_kafka_python(address: str) -> list[str]:
    for partition, codec in enumerate(CODECS):
        producer = kafka_python.KafkaProducer(
            bootstrap_servers=address, compression_type=None if codec == "none" else codec
        )
        sent = [producer.send("t", value.encode(), partition=partition) for value in VALUES]
        assert [result.get(PATIENCE_SECONDS).offset for result in sent] == list(range(len(VALUES)))
        producer.close()
    consumer = kafka_python.KafkaConsumer(bootstrap_servers=address, auto_offset_reset="earliest")
    consumer.assign([kafka_python.TopicPartition("t", index) for index in range(len(CODECS))])
    records = [next(consumer) for _ in EXPECTED]
    consumer.close()
    return [f"{record.partition} {record.offset} {record.value.decode()}" for record in records]


@pytest.mark.parametrize(
    "client", [with_java, with_franz_go, with_kcat, with_confluent_kafka, with_kafka_python]
)
def test_every_codec_is_stored_and_read_back(
    node: Repld, client: Callable[[str], list[str]]
) -> None:
    lines = client(node.address)
    assert sorted(lines, key=lambda line: line[0]) == EXPECTED
    for codec in range(len(CODECS)):
        assert {stored[22] & 7 for stored in node.batches("t", codec)} == {codec}
    if client in (with_java, with_franz_go):
        counters = node.metrics()
        # One full fetch opens the session, and another may close it.
        assert counters["full_fetches_total"] <= 2 <= counters["incremental_fetches_total"]


@pytest.fixture
def filled(node: Repld) -> str:
    with Client(node.port) as client:
        assert client.produce("t", batch([b"a", b"b"])).error == 0
    return node.address


def test_java_reads_with_a_group_id_and_is_refused_groups_and_transactions(filled: str) -> None:
    assert run(java("Clients", filled, "refused", "t")).stdout.splitlines() == [
        "assign and seek: read 2",
        "assign: GroupAuthorizationException",
        "group: GroupAuthorizationException",
        "transaction: TransactionalIdAuthorizationException",
        "start: 1",
    ]


def test_franz_go_is_refused_groups_and_transactions(filled: str) -> None:
    group, transaction = franz(filled, "refused", "t").splitlines()
    assert "GROUP_AUTHORIZATION_FAILED" in group
    assert "TRANSACTIONAL_ID_AUTHORIZATION_FAILED" in transaction


def test_kcat_is_told_that_there_are_no_groups(filled: str) -> None:
    ended = run(["kcat", "-b", filled, "-G", "g", "t"], status=1, timeout=PATIENCE_SECONDS)
    assert "librepl has no consumer groups" in ended.stderr


def test_confluent_kafka_is_refused_groups_and_transactions(filled: str) -> None:
    common: dict[str, Any] = {"bootstrap.servers": filled, "log_level": 0}
    consumer = confluent_kafka.Consumer({**common, "group.id": "g"})
    consumer.subscribe(["t"])
    message = consumer.poll(PATIENCE_SECONDS)
    assert message is not None
    assert "librepl has no consumer groups" in str(message.error())
    consumer.close()
    producer = confluent_kafka.Producer({**common, "transactional.id": "x"})
    with pytest.raises(confluent_kafka.KafkaException, match="librepl has no transactions"):
        producer.init_transactions(PATIENCE_SECONDS)


def test_kafka_python_is_refused_any_group_id_and_transactions(filled: str) -> None:
    common = {"bootstrap_servers": filled, "group_id": "g", "enable_auto_commit": False}
    first = kafka_python.TopicPartition("t", 0)
    manual = kafka_python.KafkaConsumer(**common)
    manual.assign([first])
    manual.seek(first, 1)
    for consumer in (manual, kafka_python.KafkaConsumer("t", **common)):
        with pytest.raises(kafka_python.errors.GroupAuthorizationFailedError):
            consumer.poll(PATIENCE_SECONDS * 1000)
        consumer.close()
    producer = kafka_python.KafkaProducer(bootstrap_servers=filled, transactional_id="x")
    with pytest.raises(kafka_python.errors.TransactionalIdAuthorizationFailedError):
        producer.init_transactions()
    producer.close()


def test_every_version_is_answered_as_kafka_answers_it(kafka: KafkaCluster, tmp_path: Path) -> None:
    Admin(kafka.bootstrap).create_topic("versions")
    # Kafka has producer ids to give only once a producer has asked and retried.
    Admin(kafka.bootstrap).create_topic("warm")
    produce(kafka.bootstrap, "warm", [b"up"])
    ours = Repld(tmp_path / "data").start("--topic", "versions", "--node-id", 1)
    ports = [kafka.nodes[0].port, ours.port]
    lines = run(java("EveryVersion", "versions", *ports)).stdout.splitlines()
    theirs, own = (
        [line.split(" ", 1)[1] for line in lines if line.startswith(f"{port} ")] for port in ports
    )
    shared = [line for line in theirs if not line.startswith("FindCoordinator")]
    assert len(shared) == 69
    assert own == shared + [f"FindCoordinator {version} [30]" for version in range(7)]
