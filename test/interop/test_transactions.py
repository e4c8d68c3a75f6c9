"""Transactions and group offsets through kills, moves of their coordinators, and Kafka's turns."""

from __future__ import annotations

import random
import re
import struct
import sys
from pathlib import Path

from confluent_kafka import Consumer, ElectionType, Producer, TopicPartition
from confluent_kafka.admin import ConfigResource  # type: ignore[attr-defined]  # It has no __all__.

from harness.clients import Admin, commit_offsets, consume, fetch_offset, produce
from harness.kafka import KafkaCluster, KafkaNode
from harness.process import PATIENCE_SECONDS, Process, run, wait_until
from harness.protocol import Client, request
from harness.repld import Repld, RepldBroker
from harness.tools import REPLD, dump, java

INTERNAL_TOPICS = ("__consumer_offsets", "__transaction_state")
ALTER_PARTITION_REASSIGNMENTS, DESCRIBE_TRANSACTIONS = 45, 65
RETRIED_ERRORS = (14, 15, 16, 51)
INPUT = [str(number).encode() for number in range(50_000)]


def committed_values(address: str, topic: str, index: int = 0) -> list[bytes | None]:
    return [value for _, value in consume(address, topic, index, "read_committed")]


def group_member(address: str, group: str) -> Consumer:
    return Consumer({"bootstrap.servers": address, "group.id": group, "log_level": 0})


def committed_offset(address: str, group: str, topic: str, index: int = 0) -> int:
    """It waits for any transaction that is still ending."""
    consumer = group_member(address, group)
    stored = fetch_offset(consumer, topic, index)
    consumer.close()
    return max(stored, 0)


def transactional(address: str, name: str) -> Producer:
    quick = {"reconnect.backoff.max.ms": 100, "transaction.timeout.ms": 600_000, "log_level": 0}
    steady = {"metadata.recovery.strategy": "none"}  # See copy_job.py.
    producer = Producer({"bootstrap.servers": address, "transactional.id": name, **quick, **steady})
    producer.init_transactions(PATIENCE_SECONDS)
    return producer


class CopyJobs:
    """Two clients that copy topic "input", each to the topic of its name."""

    def __init__(self, address: str, replicas: list[list[int]], home: Path) -> None:
        self.address = address
        script = Path(__file__).with_name("copy_job.py")
        commands = {"java": java("CopyJob"), "rdkafka": [sys.executable, script]}
        for topic in ("input", *commands):
            Admin(address).create_topic(topic, replicas)
        for index in range(2):
            produce(address, "input", INPUT, index, {"batch.num.messages": 5000, "linger.ms": 500})
        self.jobs = {
            name: Process([*command, address, name], home / f"{name}.log")
            for name, command in commands.items()
        }

    def wait_for_commits(self) -> None:
        def wait(job: Process, goal: int) -> None:
            job.wait_until(lambda: job.output().count("committed") >= goal, "the job goes on")

        for job, goal in [(job, job.output().count("committed") + 6) for job in self.jobs.values()]:
            wait(job, goal)

    def check_exactly_once(self) -> None:
        self.wait_for_commits()
        for job in self.jobs.values():
            job.kill()
        for name, job in self.jobs.items():
            transactional(self.address, name)
            counts = [committed_offset(self.address, name, "input", index) for index in range(2)]
            assert sum(counts) >= job.output().count("committed")
            for index, count in enumerate(counts):
                assert committed_values(self.address, name, index) == INPUT[:count]
            assert sum(len(consume(self.address, name, index)) for index in range(2)) > sum(counts)


def test_jobs_stay_exactly_once_through_kills(tmp_path: Path, full: bool) -> None:
    node = Repld(tmp_path / "data").start("--node-id", 1)
    jobs = CopyJobs(node.address, [[1], [1]], tmp_path)
    for _ in range(20 if full else 3):
        jobs.wait_for_commits()
        node.kill()
        node.start()
    jobs.check_exactly_once()
    copied = sum(committed_offset(node.address, "java", "input", index) for index in range(2))
    counters = node.metrics()
    assert (counters["transactional_ids"], counters["open_transactions"]) == (2, 0)
    assert 0 < counters['group_lag{group="java"}'] <= 2 * len(INPUT) - copied


def lead_with(address: str, topic: str, replicas: list[int]) -> None:
    """Puts the replicas of partition 0 in this order, and has the first elected."""
    ids = struct.pack(f">B{len(replicas)}i", len(replicas) + 1, *replicas)
    entry = bytes([len(topic) + 1]) + topic.encode() + struct.pack(">Bi", 2, 0) + ids
    body = struct.pack(">BiB", 0, 10_000, 2) + entry + bytes(3)
    with Client(int(address.rpartition(":")[2])) as client:
        client.send(request(ALTER_PARTITION_REASSIGNMENTS, 0, body))
        client.receive()
    admin = Admin(address)

    def is_elected() -> bool:
        admin.wait(admin.client.elect_leaders(ElectionType.PREFERRED, [TopicPartition(topic, 0)]))
        return bool((state := admin.partition(topic)) and state.leader == replicas[0])

    wait_until(is_elected, f"broker {replicas[0]} leads {topic}")


def wait_until_coordinating(node: Repld, count: int) -> None:
    node.process.wait_until(
        lambda: (now := node.metrics())["groups"] == now["transactional_ids"] == count,
        f"it has {count} groups and transactional ids",
    )


def test_jobs_stay_exactly_once_as_their_coordinators_move(tmp_path: Path, full: bool) -> None:
    internal = {
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 2,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 2,
    }
    quick = {"replica.fetch.wait.max.ms": 50, "replica.fetch.backoff.ms": 50}
    cluster = KafkaCluster(tmp_path, settings=internal | quick).start()
    kafka, repld = cluster.nodes[0], RepldBroker(cluster, 2)
    repld.settings |= internal
    repld.start()
    # Each broker leads half of the data, so markers and additions go both ways.
    jobs = CopyJobs(repld.address, [[1, 2], [2, 1]], tmp_path)
    for move in range(20 if full else 3):
        jobs.wait_for_commits()
        for topic in INTERNAL_TOPICS:
            lead_with(kafka.address, topic, [1, 2] if move % 2 else [2, 1])
            jobs.wait_for_commits()
        wait_until_coordinating(repld, 0 if move % 2 else 2)
    jobs.check_exactly_once()
    assert "has no coordinator" not in repld.process.output()
    assert not re.search(r"ERROR.*[cC]oordinator", kafka.process.output())


class Asker:
    """Raw requests about one transactional id. It asks again while told to, as clients do."""

    def __init__(self, client: Client, name: str) -> None:
        self.client = client
        self.name = bytes([len(name) + 1]) + name.encode()

    def _call(self, key: int, version: int, body: bytes, layout: str) -> tuple[int, ...]:
        def settled() -> tuple[int, ...] | None:
            self.client.send(request(key, version, b"\0" + self.name + body + b"\0"))
            answer = struct.unpack(layout, self.client.receive()[-struct.calcsize(layout) :])
            return None if answer[0] in RETRIED_ERRORS else answer

        return wait_until(settled, "the coordinator has an answer")

    def init(self, producer: int, epoch: int, timeout_ms: int = 60_000) -> tuple[int, ...]:
        return self._call(22, 5, struct.pack(">iqh", timeout_ms, producer, epoch), ">hqhx")

    def add(self, producer: int, epoch: int) -> tuple[int, ...]:
        topics = b"\2\2t\2" + bytes(5)
        return self._call(24, 3, struct.pack(">qh", producer, epoch) + topics, ">hxxx")

    def end(self, version: int, producer: int, epoch: int, commit: bool) -> tuple[int, ...]:
        body = struct.pack(">qh?", producer, epoch, commit)
        answer = self._call(26, version, body, ">hqhx" if version == 5 else ">hx")
        # The markers follow the answer, and until they are in, some requests get other errors.
        wait_until(lambda: not self._is_ending(), "the transaction has ended")
        return answer

    def _is_ending(self) -> bool:
        self.client.send(request(DESCRIBE_TRANSACTIONS, 0, b"\0\2" + self.name + b"\0"))
        return b"Prepare" in self.client.receive()


def seeded_answers(port: int, seed: int) -> list[str]:
    """The errors and epochs that a mix of right, repeated and stale requests gets."""
    choose = random.Random(seed).choice
    with Client(port) as client:
        asker = Asker(client, f"seed-{seed}")
        _, producer, epoch = asker.init(-1, -1)
        lines = [f"long timeout: {asker.init(-1, -1, 10**9)[0]}"]
        for _ in range(40):
            kind = choose(["new", "add", "add", "add", "commit", "commit", "abort"])
            shift, other = choose([0, 0, 0, 0, -1, 1]), choose([0] * 9 + [1])
            who = (producer + other, max(epoch + shift, 0))
            if kind == "new":
                answer = asker.init(-1, -1)
            elif kind == "add":
                answer = asker.add(*who)
            else:
                answer = asker.end(4 + seed % 2, *who, kind == "commit")
            if len(answer) > 1 and not answer[0]:
                epoch = answer[2]
            lines.append(f"{kind} {other} {shift}: error {answer[0]}, epoch {epoch}")
    return lines


def test_seeded_requests_get_kafkas_answers(
    kafka: KafkaCluster, tmp_path: Path, full: bool
) -> None:
    ours = Repld(tmp_path / "data").start("--node-id", 1)
    for address in kafka.bootstrap, ours.address:
        Admin(address).create_topic("t")
        transactional(address, "first")
    for seed in range(20 if full else 4):
        assert seeded_answers(ours.port, seed) == seeded_answers(kafka.nodes[0].port, seed)


def start_repld(node: KafkaNode) -> Process:
    process = Process([REPLD, "--config", node.config()], node.home / "repld.log")
    process.wait_for_output(r" serves .* on ")
    return process


def test_one_directory_goes_from_kafka_to_repld_and_back_with_a_transaction_open(
    kafka: KafkaCluster,
) -> None:
    """It is the last to use the module's Kafka."""
    node = kafka.nodes[0]
    address = node.address
    producer = transactional(address, "across")
    topics: list[str] = []

    def begin(topic: str) -> None:
        """Leaves a topic, a setting, a committed offset, and a transaction with another."""
        Admin(address).create_topic(topic, config={"max.message.bytes": 1000 + len(topics)})
        topics.append(topic)
        consumer = group_member(address, "g")
        commit_offsets(consumer, TopicPartition(topic, 0, 5))
        consumer.close()
        other = group_member(address, "in-transaction")
        producer.begin_transaction()
        producer.produce(topic, b"before", partition=0)
        position = [TopicPartition(topic, 0, 7)]
        producer.send_offsets_to_transaction(position, other.consumer_group_metadata())
        other.close()
        assert producer.flush(PATIENCE_SECONDS) == 0

    def finish() -> None:
        assert committed_values(address, topics[-1]) == []
        producer.produce(topics[-1], b"after", partition=0)
        producer.commit_transaction(PATIENCE_SECONDS)
        for number, topic in enumerate(topics):
            assert committed_offset(address, "g", topic) == 5
            assert committed_offset(address, "in-transaction", topic) == 7
            resource, admin = ConfigResource("topic", topic), Admin(address)
            configs = admin.result(admin.client.describe_configs([resource])[resource])
            assert configs["max.message.bytes"].value == str(1000 + number)
            wait_until(lambda: committed_values(address, topics[-1]), "the marker is written")
            assert committed_values(address, topic) == [b"before", b"after"]

    begin("kafkas")
    node.stop()
    repld = start_repld(node)
    finish()
    begin("ours")
    assert repld.stop() == 0
    node.start()
    finish()

    decoded = [line["decoded"] for line in dump(node.data / "__transaction_state-0")]
    decoded = [entry for entry in decoded if entry["key"]["transactional_id"] == "across"]
    steps = ["Ongoing", "Ongoing", "PrepareCommit", "CompleteCommit"]
    assert [entry["value"]["state"] for entry in decoded][:8] == ["Empty", *steps, *steps[:3]]
    decoded = [line["decoded"] for line in dump(node.data / "__consumer_offsets-0")]
    assert [(entry["key"]["topic"], entry["value"]["offset"]) for entry in decoded] == [
        (topic, offset) for topic in topics for offset in (5, 7)
    ]


def test_kafkas_tool_finds_and_aborts_a_hanging_transaction(tmp_path: Path) -> None:
    node = Repld(tmp_path / "data", {"repl.peers": ""}).start("--topic", "t", "--node-id", 1)
    lost = transactional(node.address, "lost")
    lost.begin_transaction()
    lost.produce("t", b"hangs", timestamp=1000)
    assert lost.flush(PATIENCE_SECONDS) == 0
    admin = Admin(node.address)
    admin.result(admin.client.delete_topics(["__transaction_state"])["__transaction_state"])
    live = transactional(node.address, "live")
    live.begin_transaction()
    live.produce("t", b"goes on", timestamp=1000)
    assert live.flush(PATIENCE_SECONDS) == 0

    tool = ["org.apache.kafka.tools.TransactionsCommand", "--bootstrap-server", node.address]
    commands = [
        "list --transactional-id-pattern l.*",
        "describe --transactional-id live",
        "find-hanging --broker-id 1",
        "abort --topic t --partition 0 --start-offset 0",
    ]
    script = "\n".join("\t".join([*tool, *command.split()]) for command in commands)
    outputs = run(java("Tools"), stdin=script).stdout.split("\nexit 0\n")
    listed, described, hanging, _, _ = (output.strip().splitlines()[1:] for output in outputs)
    assert [line.split()[::3] for line in listed] == [["live", "Ongoing"]]
    assert described[0].split()[-1] == "t-0"
    assert [line.split()[5] for line in hanging] == ["0"]
    live.commit_transaction(PATIENCE_SECONDS)
    node.wait_for("high_watermark", 4, "t")
    assert committed_values(node.address, "t") == [b"goes on"]
