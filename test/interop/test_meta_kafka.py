"""Kafka reads librepl's snapshots, and serves what replctl adopt enters."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from harness.clients import Admin, consume, produce
from harness.kafka import KafkaCluster
from harness.metadata import LOSSES, check_every_level, image, scripted_log
from harness.process import run
from harness.repld import Repld, stored_batches
from harness.tools import java, replctl

VALUES = [b"record %d" % number for number in range(200)]


def test_kafka_loads_every_kind_of_record_at_every_level(tmp_path: Path) -> None:
    log = scripted_log(tmp_path / "log")
    replctl("meta", log, "--write", log)
    check_every_level(next(log.glob("*.checkpoint")), set(LOSSES), tmp_path)


def orders_in(data: Path) -> Any:
    return next(topic for topic in image(data)["topics"] if topic["name"] == "orders")


def restart_from_our_snapshot(source: KafkaCluster) -> None:
    """Leaves the node nothing to boot from but librepl's snapshot of its log."""
    node = source.nodes[0]
    node.stop()
    log = node.data / "__cluster_metadata-0"
    old_files = [file for file in log.iterdir() if file.name[0].isdigit()]
    replctl("meta", log, "--write", log)
    for file in [*old_files, log / "leader-epoch-checkpoint"]:
        file.unlink()
    node.start()


def back_up(source: KafkaCluster, directory: Path) -> None:
    mirror = Repld(directory).start("--mirror", source.bootstrap, "--topic", "orders")
    mirror.wait_for("end_offset", len(VALUES), "orders")
    mirror.stop()


def add_replica(cluster: KafkaCluster, plan: Path) -> None:
    partition = {"topic": "orders", "partition": 0, "replicas": [1, 2]}
    plan.write_text(json.dumps({"version": 1, "partitions": [partition]}))
    tool = "org.apache.kafka.tools.reassign.ReassignPartitionsCommand"
    server = ["--bootstrap-server", cluster.bootstrap]
    run(java(tool, *server, "--reassignment-json-file", plan, "--execute"))


def test_kafka_boots_from_our_snapshot_and_from_an_adopted_mirror(tmp_path: Path) -> None:
    source = KafkaCluster(tmp_path / "source").start()
    Admin(source.bootstrap).create_topic("orders", config={"retention.ms": 123456789})
    produce(source.bootstrap, "orders", VALUES[:100])
    before = orders_in(source.nodes[0].data)
    restart_from_our_snapshot(source)
    assert produce(source.bootstrap, "orders", VALUES[100:])[0] == 100
    after = orders_in(source.nodes[0].data)
    assert after["id"] == before["id"]
    assert after["configs"] == {"retention.ms": "123456789"}
    assert after["partitions"][0]["leader_epoch"] > 0
    back_up(source, tmp_path / "backup")
    source.nodes[0].kill()
    assert "has already run" in replctl("adopt", source.nodes[0].data, status=3).stderr

    # Without adopt's topic settings, this retention would delete every record at once.
    quorum = {"controller.quorum.voters": None, "log.retention.ms": 1}
    restored = KafkaCluster(tmp_path / "restored", settings=quorum)
    first, second = restored.nodes[0], restored.add(2)
    restored.settings["controller.quorum.bootstrap.servers"] = first.controller_address
    first.format("--standalone")
    run(["sh", "-c", 'mv "$0"/*-[0-9]* "$1"/', tmp_path / "backup", first.data])
    assert json.loads(replctl("adopt", "--json", first.data).stdout)["next_producer_id"] > 1
    restored.start()
    admin = Admin(restored.bootstrap)
    admin.wait_for_leader("orders")
    assert produce(restored.bootstrap, "orders", [b"new"]) == [len(VALUES)]
    add_replica(restored, tmp_path / "plan.json")
    admin.wait_for_isr("orders", [1, 2])
    assert consume(restored.bootstrap, "orders") == list(enumerate([*VALUES, b"new"]))
    assert stored_batches(second.data / "orders-0") == stored_batches(first.data / "orders-0")
    assert orders_in(first.data)["id"] == before["id"]
