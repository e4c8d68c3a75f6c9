"""repld in the place of a Kafka node that is broker and controller."""

from __future__ import annotations

from pathlib import Path

from confluent_kafka.admin import (  # type: ignore[attr-defined]  # It has no __all__.
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from harness.clients import Admin, consume, produce
from harness.kafka import KafkaCluster, KafkaNode
from harness.process import PATIENCE_SECONDS, Process, run
from harness.tools import REPLD, java

SNAPSHOT_BYTES = "metadata.log.max.record.bytes.between.snapshots"
LIMIT = "max.message.bytes"


def start_repld(node: KafkaNode, *flags: object) -> Process:
    """With the very file that Kafka runs on."""
    node.starts += 1
    log = node.home / f"run-{node.starts}.log"
    process = Process([REPLD, "--config", node.config(), "--peers", "127.0.0.1", *flags], log)
    process.wait_for_output(r" serves .* on ")
    return process


def make_dynamic(cluster: KafkaCluster) -> None:
    cluster.settings["controller.quorum.voters"] = None
    cluster.settings["controller.quorum.bootstrap.servers"] = cluster.nodes[0].controller_address


def set_limit(admin: Admin, topic: str, limit: int) -> None:
    entry = ConfigEntry(LIMIT, str(limit), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
    admin.result(admin.client.incremental_alter_configs([resource])[resource])


def limit_of(admin: Admin, topic: str) -> int:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    configs = admin.result(admin.client.describe_configs([resource])[resource])
    return int(configs[LIMIT].value)


def values(address: str, topic: str) -> list[bytes | None]:
    return [value for _, value in consume(address, topic)]


def stop_kafka(node: KafkaNode) -> None:
    node.stop()
    assert "fatal fault" not in node.process.output().lower()


def test_kafka_and_repld_take_turns_on_one_directory(tmp_path: Path) -> None:
    cluster = KafkaCluster(tmp_path)
    node = cluster.nodes[0]
    node.settings |= {"metadata.log.dir": node.home / "meta", SNAPSHOT_BYTES: 500}
    node.start()
    admin = Admin(node.address)
    admin.create_topic("kafkas", config={LIMIT: 11111})
    admin.create_topic("doomed")
    produce(node.address, "kafkas", [b"a"])
    stop_kafka(node)
    kafkas_snapshots = set(node.home.glob("meta/*/*.checkpoint"))

    repld = start_repld(node)
    admin = Admin(node.address)
    assert limit_of(admin, "kafkas") == 11111
    set_limit(admin, "kafkas", 22222)
    admin.create_topic("ours", [[1]] * 8, {LIMIT: 33333})
    admin.result(admin.client.delete_topics(["doomed"])["doomed"])
    produce(node.address, "kafkas", [b"b"])
    produce(node.address, "ours", [b"c"])
    repld.wait_until(
        lambda: set(node.home.glob("meta/*/*.checkpoint")) - kafkas_snapshots, "it has a snapshot"
    )
    assert repld.stop() == 0

    node.start()
    admin = Admin(node.address)
    assert set(admin.client.list_topics(timeout=PATIENCE_SECONDS).topics) == {"kafkas", "ours"}
    assert [limit_of(admin, topic) for topic in ("kafkas", "ours")] == [22222, 33333]
    produce(node.address, "kafkas", [b"d"])
    assert values(node.address, "kafkas") == [b"a", b"b", b"d"]
    assert values(node.address, "ours") == [b"c"]
    node.kill()

    start_repld(node)
    assert values(node.address, "kafkas") == [b"a", b"b", b"d"]


def test_a_java_broker_lives_under_our_controller(tmp_path: Path) -> None:
    """On a directory that Kafka formatted as a dynamic quorum, and runs only after us."""
    cluster = KafkaCluster(tmp_path, settings={"broker.heartbeat.interval.ms": 200})
    make_dynamic(cluster)
    node, broker = cluster.nodes[0], cluster.add(2)
    node.settings[SNAPSHOT_BYTES] = 100
    node.format("--standalone")
    repld = start_repld(node)
    Admin(node.address).create_topic("early")
    repld.wait_until(lambda: len(list(node.data.glob("*/*.checkpoint"))) > 1, "it has a snapshot")

    broker.start()
    admin = Admin(broker.address)
    admin.create_topic("javas", [[2, 1]])
    admin.create_topic("ours", [[1, 2]])
    assert admin.wait_for_leader("javas") == 2
    for topic in ("javas", "ours"):
        produce(broker.address, topic, [b"a"])
    tool = "org.apache.kafka.tools.MetadataQuorumCommand"
    report = run(java(tool, "--bootstrap-server", broker.address, "describe", "--status")).stdout
    assert node.controller_address in report
    assert '"id": 2' in report

    # The Java broker finds the controller's next epoch, and lets our broker back into its ISR.
    assert repld.stop() == 0
    repld = start_repld(node)
    admin = Admin(node.address)
    assert admin.wait_for_leader("ours", other_than=1) == 2
    for topic in ("javas", "ours"):
        admin.wait_for_isr(topic, [1, 2])
        produce(broker.address, topic, [b"b"])

    stop_kafka(broker)
    assert "has asked us to exit controlled shutdown" in broker.process.output()
    assert admin.wait_for_leader("javas", other_than=2) == 1
    assert values(node.address, "javas") == [b"a", b"b"]
    repld.kill()

    node.start()
    assert values(node.address, "ours") == [b"a", b"b"]
    stop_kafka(node)


def test_kafka_replays_a_log_that_repld_began(tmp_path: Path) -> None:
    cluster = KafkaCluster(tmp_path)
    make_dynamic(cluster)
    node = cluster.nodes[0]
    repld = start_repld(node, "--set", f"cluster.id={cluster.cluster_id}")
    Admin(node.address).create_topic("ours")
    produce(node.address, "ours", [b"a"])
    assert repld.stop() == 0
    (node.data / "__cluster_metadata-1").mkdir()  # Where a private log goes.
    (node.data / "__cluster_metadata-1" / f"{0:020}.log").write_bytes(b"not for Kafka")

    node.start()
    assert values(node.address, "ours") == [b"a"]
    stop_kafka(node)
    assert (node.data / "__cluster_metadata-1" / f"{0:020}.log").read_bytes() == b"not for Kafka"
