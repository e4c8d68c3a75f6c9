"""Kafka runs on the directory of a standalone node, and replays the logs of a pair."""

from __future__ import annotations

from pathlib import Path

from harness.clients import Admin, consume, produce
from harness.controller_replay import replay_in_kafka
from harness.kafka import KafkaCluster
from harness.repld import Repld
from harness.tools import ROOT, writable_copy

LOG = "__cluster_metadata-0"


def test_kafka_takes_an_upgraded_directory_and_expires_nothing(tmp_path: Path) -> None:
    data = writable_copy(ROOT / "test/abi/releases/1.0/files/leader", tmp_path / "data")
    node = Repld(data).start()
    produce(node.address, "t", [b"upgraded"])
    before = consume(node.address, "t")
    node.stop()

    eager = {
        "log.retention.ms": 1,
        "log.retention.check.interval.ms": 50,
        "log.initial.task.delay.ms": 0,
    }
    cluster = KafkaCluster(tmp_path / "kafka", roles=(), settings=eager)
    kafka = cluster.add(0, "broker,controller")
    kafka.data = data
    kafka.start()
    admin = Admin(cluster.bootstrap)
    admin.wait_for_leader("t")
    assert produce(cluster.bootstrap, "t", [b"Kafka's"]) == [len(before)]
    # Once this one has expired, retention has had its turn.
    admin.create_topic("brief", [[0]], {"retention.ms": 1})
    produce(cluster.bootstrap, "brief", [b"gone"])
    kafka.process.wait_until(lambda: not consume(cluster.bootstrap, "brief"), "it expires")
    after = [*before, (len(before), b"Kafka's")]
    assert consume(cluster.bootstrap, "t") == after
    kafka.stop()
    assert consume(node.start().address, "t") == after


def test_kafka_replays_the_logs_of_a_leader_and_its_successor(tmp_path: Path) -> None:
    old = Repld(tmp_path / "old").start("--topic", "t", "--node-id", 1)
    new = Repld(tmp_path / "new").start("--follow", old.address, "--node-id", 2)
    old.wait_for("in_sync_replicas", 2, "t")
    old.kill()
    old.start().wait_for("in_sync_replicas", 2, "t")
    new.wait_for("in_sync_replicas", 2, "t")
    old.stop()
    new.stop()
    new.start().stop()
    first, second = replay_in_kafka([old.data / LOG, new.data / LOG])
    assert (first["t", 0][0], second["t", 0][0]) == (1, 2)
    assert second["t", 0][1] > first["t", 0][1]
