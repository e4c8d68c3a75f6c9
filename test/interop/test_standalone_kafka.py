"""Kafka runs on the directory of a standalone node, and replays the metadata logs of each mode."""

from __future__ import annotations

from pathlib import Path

from harness.clients import Admin, consume, produce
from harness.controller_replay import replay_in_kafka
from harness.kafka import KafkaCluster
from harness.metadata import has_rejoined, image
from harness.repld import Repld
from harness.tools import ROOT, writable_copy

LOG = "__cluster_metadata-0"
RELEASED_LEADER = ROOT / "test/abi/releases/1.0/files/leader"


def test_kafka_takes_an_upgraded_directory_and_expires_nothing(tmp_path: Path) -> None:
    data = writable_copy(RELEASED_LEADER, tmp_path / "data")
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


def log_from_a_snapshot(data: Path) -> Path:
    """Its first segment is gone, and it has records after its last snapshot."""
    eager = {"metadata.log.max.record.bytes.between.snapshots": 1, "metadata.log.segment.ms": 1}
    Repld(data).start().stop()
    node = Repld(data, eager).start("--topic", "early:2")
    first, second, *_ = sorted((data / LOG).glob("*.log"))
    node.process.wait_until(
        lambda: any(path.name > second.stem for path in (data / LOG).glob("*.checkpoint")),
        "a snapshot covers the first segment",
    )
    node.stop()
    Repld(data).start("--topic", "late").stop()
    first.unlink()  # As the log's cleaning would, a minute later.
    return data / LOG


def test_kafka_replays_the_logs_of_every_mode(tmp_path: Path) -> None:
    old = Repld(tmp_path / "old").start("--topic", "t", "--node-id", 1)
    new = Repld(tmp_path / "new").start("--follow", old.address, "--node-id", 2)
    mirror = Repld(tmp_path / "mirror").start("--mirror", old.address, "--topic", "t")
    old.wait_for("in_sync_replicas", 2, "t")
    old.kill()
    before = image(old.data)["offset"]
    old.start().process.wait_until(lambda: has_rejoined(old.data, before), "the follower is back")
    old.wait_for("in_sync_replicas", 2, "t")
    new.wait_for("in_sync_replicas", 2, "t")
    mirror.wait_for("end_offset", 0, "t")
    for node in (mirror, old, new):
        node.stop()
    new.start().stop()
    mirror.start("--take-over").stop()
    upgraded = Repld(writable_copy(RELEASED_LEADER, tmp_path / "upgraded"))
    upgraded.start().stop()
    first, second, copy, adopted, shortened = replay_in_kafka(
        [
            old.data / LOG,
            new.data / LOG,
            mirror.data / "__cluster_metadata-1",
            upgraded.data / LOG,
            log_from_a_snapshot(tmp_path / "shortened"),
        ]
    )
    assert (first["t", 0][0], second["t", 0][0], copy["t", 0][0]) == (1, 2, 0)
    assert min(second["t", 0][1], copy["t", 0][1]) > first["t", 0][1]
    assert list(adopted) == [("t", 0)]
    assert {("early", 1), ("late", 0)} <= set(shortened)
