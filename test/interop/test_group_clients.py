"""Consumers with their default settings, in groups on a lone repld."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import confluent_kafka
import kafka as kafka_python
import pytest

from harness.clients import Admin
from harness.process import run, wait_until
from harness.repld import Repld
from harness.tools import java

PARTITIONS = 4
VALUES = sorted(f"record {n}".encode() for n in range(20))
QUICK = {"group.consumer.heartbeat.interval.ms": 100, "group.consumer.assignment.interval.ms": 0}


def fill(address: str) -> None:
    producer = confluent_kafka.Producer({"bootstrap.servers": address})
    for number, value in enumerate(VALUES):
        producer.produce("t", value, partition=number % PARTITIONS)
    assert producer.flush(60) == 0


@pytest.fixture(scope="module")
def node(tmp_path_factory: pytest.TempPathFactory) -> Repld:
    started = Repld(tmp_path_factory.mktemp("groups") / "data", QUICK).start()
    Admin(started.address).create_topic("t", [[0]] * PARTITIONS)
    fill(started.address)
    return started


class Member:
    def __init__(self, node: Repld, group: str, protocol: str, topic: str = "t") -> None:
        settings: dict[str, Any] = {
            "bootstrap.servers": node.address,
            "group.id": group,
            "group.protocol": protocol,
            "auto.offset.reset": "earliest",
        }
        if protocol == "classic":
            settings["heartbeat.interval.ms"] = 100
        self.consumer = confluent_kafka.Consumer(settings)
        self.consumer.subscribe([topic])
        self.values: list[bytes] = []

    def poll(self) -> list[int]:
        for message in self.consumer.consume(100, 0.02):
            assert message.error() is None, message.error()
            self.values.append(message.value() or b"")
        return [held.partition for held in self.consumer.assignment()]


def share(*members: Member) -> None:
    def is_even() -> bool:
        held = [member.poll() for member in members]
        return sorted(p for part in held for p in part) == list(range(PARTITIONS)) and all(held)

    wait_until(is_even, "each member has a share, and each partition one owner")


def committed(node: Repld, group: str) -> list[int]:
    reader = confluent_kafka.Consumer({"bootstrap.servers": node.address, "group.id": group})
    asked = [confluent_kafka.TopicPartition("t", index) for index in range(PARTITIONS)]
    offsets = [answer.offset for answer in reader.committed(asked, 60)]
    reader.close()
    return offsets


@pytest.mark.parametrize(
    ("first", "second", "topic"),
    [
        ("classic", "classic", "t"),
        ("consumer", "consumer", "^t+"),
        ("classic", "consumer", "t"),
        ("consumer", "classic", "t"),
    ],
)
def test_members_of_either_protocol_share_a_topic_and_hand_it_over(
    node: Repld, first: str, second: str, topic: str
) -> None:
    group = f"{first}-{second}"
    a = Member(node, group, first, topic)
    wait_until(lambda: a.poll() and len(a.values) == len(VALUES), "it has read everything")
    # With no offsets named, this would fail if the automatic commit had come first.
    a.consumer.commit(offsets=a.consumer.position(a.consumer.assignment()), asynchronous=False)
    b = Member(node, group, second, topic)
    share(a, b)
    leaver, stayer = (a, b) if first == "consumer" else (b, a)
    leaver.consumer.close()
    share(stayer)
    stayer.consumer.close()
    assert sorted(a.values + b.values) == VALUES
    assert committed(node, group) == [len(VALUES) // PARTITIONS] * PARTITIONS


def test_kafka_python_reads_in_a_group_and_commits(node: Repld) -> None:
    consumer = kafka_python.KafkaConsumer(
        "t", bootstrap_servers=node.address, group_id="python", auto_offset_reset="earliest"
    )
    values: list[bytes] = []

    def has_all() -> bool:
        batches: Iterable[Any] = consumer.poll(100).values()
        values.extend(record.value for batch in batches for record in batch)
        return len(values) == len(VALUES)

    wait_until(has_all, "it has read everything")
    consumer.close()
    assert sorted(values) == VALUES
    assert sum(committed(node, "python")) == len(VALUES)


def test_the_console_consumer_and_the_group_tool_work(node: Repld) -> None:
    def line(tool: str, words: str) -> str:
        main = f"org.apache.kafka.tools.consumer.{tool}"
        return "\t".join([main, "--bootstrap-server", node.address, *words.split()])

    read = f"--topic t --from-beginning --max-messages {len(VALUES)} --group java-"
    tool = "group.ConsumerGroupCommand"
    script = [
        line("ConsoleConsumer", read + "classic"),
        line("ConsoleConsumer", read + "consumer --command-property group.protocol=consumer"),
        line(tool, "--group java-consumer --topic t --reset-offsets --to-offset 2 --execute"),
        line(tool, "--describe --all-groups"),
        line(tool, "--delete --group java-consumer"),
        line(tool, "--list"),
    ]
    done = run(java("Tools"), stdin="\n".join(script))
    classic, consumer, _, described, _, listed, _ = done.stdout.split("\nexit 0\n")
    assert sorted(classic.encode().splitlines()) == VALUES
    assert sorted(consumer.encode().splitlines()) == VALUES
    rows = {tuple(row.split()[:6]) for row in described.splitlines()}
    for index in map(str, range(PARTITIONS)):
        assert ("java-classic", "t", index, "5", "5", "0") in rows
        assert ("java-consumer", "t", index, "2", "5", "3") in rows
    assert "java-classic" in listed
    assert "java-consumer" not in listed
