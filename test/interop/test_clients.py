"""Five Kafka clients produce to repld and consume from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import kafka as kafka_python
import pytest

from harness.clients import Admin, consume, produce
from harness.kafka import KafkaCluster
from harness.process import PATIENCE_SECONDS, run
from harness.protocol import Client, batch, request, string
from harness.repld import Repld
from harness.tools import go_program, java

FIND_COORDINATOR = 10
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
    return run([go_program("franz", "build"), *words]).stdout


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


def test_java_has_groups_and_transactions(filled: str) -> None:
    assert run(java("Clients", filled, "groups", "t")).stdout.splitlines() == [
        "assign and seek: read 2",
        "assign: read 2",
        "group: read 2",
        "transaction: at 2",
        "start: 1",
    ]


def test_franz_go_has_groups_and_transactions(filled: str) -> None:
    lines = franz(filled, "groups", "t").splitlines()
    assert lines == ["group: 2 <nil> <nil>", "transaction: <nil>"]


def test_kcat_resumes_where_its_group_stopped(filled: str) -> None:
    kcat = ["kcat", "-b", filled, "-G", "g", "-X", "auto.offset.reset=earliest", "-e", "t"]
    assert run(kcat).stdout.split() == ["a", "b"]
    produce(filled, "t", [b"c"])
    assert run(kcat).stdout.split() == ["c"]


def test_kafka_python_has_groups_and_transactions(filled: str) -> None:
    producer = kafka_python.KafkaProducer(bootstrap_servers=filled, transactional_id="x")
    producer.init_transactions()
    for value, end in (b"no", producer.abort_transaction), (b"c", producer.commit_transaction):
        producer.begin_transaction()
        producer.send("t", value, partition=0).get(PATIENCE_SECONDS)
        end()
    producer.close()
    consumer = kafka_python.KafkaConsumer(
        "t",
        bootstrap_servers=filled,
        group_id="g",
        auto_offset_reset="earliest",
        isolation_level="read_committed",
    )
    assert [next(consumer).value for _ in range(3)] == [b"a", b"b", b"c"]
    consumer.close()


def test_a_mirror_has_groups_of_its_own_and_no_transactions(filled: str, tmp_path: Path) -> None:
    flags = ("--mirror", filled, "--topic", "t")
    mirror = Repld(tmp_path / "mirror").start(*flags)
    mirror.wait_for("high_watermark", 2, "t")
    group = ["-G", 'a "g"\n\u00e9', "-X", "auto.offset.reset=earliest", "-e", "t"]
    assert run(["kcat", "-b", mirror.address, *group]).stdout.split() == ["a", "b"]
    mirror.kill()
    produce(filled, "t", [b"c"])
    mirror.start(*flags).wait_for("high_watermark", 3, "t")
    lag = 'group_lag{group="a \\"g\\"\\n\u00e9"}'
    mirror.process.wait_until(lambda: mirror.metrics().get(lag) == 1, "the group lags by one")
    assert run(["kcat", "-b", mirror.address, *group]).stdout.split() == ["c"]
    with Client(mirror.port) as client:
        client.send(request(FIND_COORDINATOR, 1, string("x") + b"\1"))
        assert b"read-only mirror" in client.receive()


def test_every_version_is_answered_as_kafka_answers_it(kafka: KafkaCluster, tmp_path: Path) -> None:
    Admin(kafka.bootstrap).create_topic("versions")
    # Kafka has producer ids to give only once a producer has asked and retried.
    Admin(kafka.bootstrap).create_topic("warm")
    produce(kafka.bootstrap, "warm", [b"up"])
    # It also has no coordinator until a while after it is first asked for one.
    run(["kcat", "-b", kafka.bootstrap, "-G", "g", "-e", "warm"])
    ours = Repld(tmp_path / "data").start("--topic", "versions", "--node-id", 1)
    ports = [kafka.nodes[0].port, ours.port]
    lines = run(java("EveryVersion", "versions", *ports)).stdout.splitlines()
    theirs, own = (
        [line.split(" ", 1)[1] for line in lines if line.startswith(f"{port} ")] for port in ports
    )
    assert len(theirs) == 76
    assert own == theirs
