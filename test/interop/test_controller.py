"""repld as broker and controller, alone and with other repld brokers."""

from __future__ import annotations

import shutil
from pathlib import Path

import pytest

from harness.clients import Admin, consume, produce
from harness.kafka import KafkaCluster
from harness.process import run
from harness.repld import RepldBroker


@pytest.fixture
def cluster(tmp_path: Path) -> KafkaCluster:
    """Only its ids and ports are used: no JVM starts."""
    return KafkaCluster(tmp_path)


def combined(cluster: KafkaCluster, dynamic: bool = False) -> RepldBroker:
    node = RepldBroker(cluster, 1)
    controller = cluster.nodes[0].controller_address
    node.settings["process.roles"] = "broker,controller"
    node.settings["repl.peers"] = None
    node.settings["listeners"] = f"PLAINTEXT://{node.address},CONTROLLER://{controller}"
    if dynamic:
        node.settings["controller.quorum.voters"] = None
        node.settings["controller.quorum.bootstrap.servers"] = controller
    return node


def values(node: RepldBroker, topic: str) -> list[bytes | None]:
    return [value for _, value in consume(node.address, topic)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_topic_outlives_a_stop_and_a_kill(cluster: KafkaCluster, dynamic: bool) -> None:
    node = combined(cluster, dynamic)
    node.start()
    Admin(node.address).create_topic("events")
    produce(node.address, "events", [b"a"])
    for end, value in ((node.stop, b"b"), (node.kill, b"c")):
        end()
        node.start()
        produce(node.address, "events", [value])
    assert values(node, "events") == [b"a", b"b", b"c"]
    node.stop()


def test_another_broker_joins_from_a_snapshot_and_hands_over(cluster: KafkaCluster) -> None:
    node = combined(cluster, dynamic=True)
    node.settings["metadata.log.max.record.bytes.between.snapshots"] = 100
    node.start()
    admin = Admin(node.address)
    admin.create_topic("early")
    node.process.wait_until(lambda: list(node.data.glob("*/*.checkpoint")), "it has a snapshot")
    other = RepldBroker(cluster, 2)
    other.start()
    assert list(other.data.glob("*/*.checkpoint"))
    Admin(other.address).create_topic("both", [[2, 1]])
    produce(other.address, "both", [b"a"])
    other.stop()
    assert admin.wait_for_leader("both", other_than=2) == 1
    assert values(node, "both") == [b"a"]
    node.stop()


def test_a_silent_broker_is_fenced(cluster: KafkaCluster) -> None:
    node, other = combined(cluster), RepldBroker(cluster, 2)
    node.settings["broker.session.timeout.ms"] = 1500
    node.start()
    other.start()
    admin = Admin(node.address)
    admin.create_topic("both", [[2, 1]])
    other.kill()
    assert admin.wait_for_leader("both", other_than=2) == 1


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("controller.quorum.voters", "1@127.0.0.1:1,7@127.0.0.1:2", "has node 7 as a voter"),
        ("cluster.id", None, "there is no meta.properties"),
        ("listeners", "PLAINTEXT://127.0.0.1:0", "controller.listener.names"),
    ],
)
def test_refusals(cluster: KafkaCluster, name: str, value: str | None, message: str) -> None:
    node = combined(cluster)
    node.settings[name] = value
    done = run(node.command(), status=None)
    assert done.returncode != 0
    assert message in done.stderr


@pytest.mark.parametrize("separate", [False, True])
def test_a_lost_metadata_log_sets_no_partition_aside(cluster: KafkaCluster, separate: bool) -> None:
    node = combined(cluster, dynamic=True)
    home = cluster.home / "meta" if separate else node.data
    node.settings["metadata.log.dir"] = home
    node.start()
    Admin(node.address).create_topic("events")
    produce(node.address, "events", [b"a"])
    node.stop()
    lost = home if separate else home / "__cluster_metadata-0"
    assert (node.data / "__cluster_metadata-0").exists() != separate
    lost.rename(cluster.home / "saved")
    for _ in range(2):
        assert "has partitions" in run(node.command(), status=3).stderr
    shutil.rmtree(lost, ignore_errors=True)
    (cluster.home / "saved").rename(lost)
    node.start()
    assert values(node, "events") == [b"a"]
