"""Kafka's command-line tools, and the Python clients' admin interfaces, against a lone repld."""

from __future__ import annotations

import json
import re
from pathlib import Path

import kafka as kafka_python
import pytest
from confluent_kafka import KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka.admin import (  # type: ignore[attr-defined]  # It has no __all__.
    ConfigResource,
    ConfigSource,
    NewPartitions,
    ResourceType,
)

from harness.clients import Admin, consume, produce
from harness.controller_replay import replay_in_kafka
from harness.process import PATIENCE_SECONDS, run
from harness.repld import Repld
from harness.tools import java

TOOLS = {
    "topics": "org.apache.kafka.tools.TopicCommand",
    "configs": "org.apache.kafka.tools.ConfigCommand",
    "reassign": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
    "log-dirs": "org.apache.kafka.tools.LogDirsCommand",
    "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "delete-records": "org.apache.kafka.tools.DeleteRecordsCommand",
    "election": "org.apache.kafka.tools.LeaderElectionCommand",
    "quorum": "org.apache.kafka.tools.MetadataQuorumCommand",
    "features": "org.apache.kafka.tools.FeatureCommand",
    "transactions": "org.apache.kafka.tools.TransactionsCommand",
}


@pytest.fixture
def node(tmp_path: Path) -> Repld:
    return Repld(tmp_path / "data", {"node.id": 1}).start()


def run_tools(node: Repld, *steps: tuple[str, int, str]) -> None:
    """Each step is a command line, its exit status, and a pattern that its output holds."""
    lines = [
        "\t".join([TOOLS[tool], "--bootstrap-server", node.address, *words])
        for tool, *words in (command.split() for command, _, _ in steps)
    ]
    done = run(java("Tools"), stdin="\n".join(lines))
    results = re.findall(r"(.*?)\nexit (\d+)\n", done.stdout, re.DOTALL)
    for (command, status, pattern), (output, exited) in zip(steps, results, strict=True):
        assert int(exited) == status, f"{command}:\n{output}\n{done.stderr[-3000:]}"
        assert re.search(pattern, output, re.DOTALL), f"{command}:\n{output}"


def test_kafkas_tools_manage_a_lone_node_and_a_kill_loses_nothing(
    node: Repld, tmp_path: Path
) -> None:
    produce(node.address, "used", [b"a", b"b", b"c"])
    first = {"topic": "used", "partition": 0}
    plans: dict[str, dict[str, object]] = {
        "stay": {"replicas": [1]},
        "leave": {"replicas": [7]},
        "cut": {"offset": 2},
    }
    for name, plan in plans.items():
        (tmp_path / name).write_text(json.dumps({"version": 1, "partitions": [first | plan]}))
    stay, leave, cut = (tmp_path / name for name in plans)
    run_tools(
        node,
        ("topics --create --topic t --partitions 2 --config retention.ms=77000", 0, "Created"),
        ("topics --create --topic t", 1, "already exists"),
        ("topics --create --topic wide --replication-factor 2", 1, "replication factor"),
        ("topics --create --topic gone", 0, "Created"),
        ("topics --alter --topic t --partitions 5", 0, ""),
        ("topics --delete --topic gone", 0, ""),
        ("configs --alter --topic t --add-config cleanup.policy=[compact,delete]", 0, "Completed"),
        ("configs --alter --topic t --add-config segment.bytes=1", 1, ""),
        ("configs --alter --broker 1 --add-config message.max.bytes=5000", 0, "Completed"),
        ("configs --alter --broker 1 --add-config num.partitions=5", 1, ""),
        ("configs --alter --broker-defaults --add-config log.roll.ms=99000", 0, "Completed"),
        (f"reassign --execute --throttle 1000 --reassignment-json-file {stay}", 0, "Success"),
        (f"reassign --verify --reassignment-json-file {stay}", 0, "is completed.*Clearing"),
        (f"reassign --execute --reassignment-json-file {leave}", 1, "Unknown broker id 7"),
        ("reassign --list", 0, "No partition reassignments"),
        (f"delete-records --offset-json-file {cut}", 0, "low_watermark: 2"),
        ("election --election-type preferred --topic t --partition 0", 0, "already elected"),
        ("quorum describe --status", 0, r"LeaderId:\s+1\n"),
        ("features describe", 0, "metadata.version"),
    )
    node.kill()
    node.start()
    run_tools(
        node,
        ("topics --list", 0, r"\At\nused\n\Z"),
        (
            "topics --describe --topic t --partition-size-limit-per-response 2",
            0,
            r"PartitionCount: 5.*retention.ms=77000(.*Leader: 1\tReplicas: 1\tIsr: 1){5}",
        ),
        ("configs --describe --topic t", 0, "cleanup.policy=compact,delete sensitive=false"),
        ("configs --describe --topic t --all", 0, "DYNAMIC_BROKER_CONFIG:message.max.bytes=5000"),
        ("configs --describe --entity-type topics", 0, "for topic t .*for topic used "),
        ("configs --describe --broker 1", 0, r"are:\n  message.max.bytes=5000 [^\n]*\n\Z"),
        ("configs --describe --broker 1 --all", 0, "STATIC_BROKER_CONFIG:node.id=1"),
        ("configs --describe --broker-defaults", 0, "log.roll.ms=99000"),
        ("log-dirs --describe", 0, r'"partition":"used-0","size":[1-9]'),
        ("get-offsets --topic used", 0, "used:0:3"),
        ("get-offsets --topic used --time earliest", 0, "used:0:2"),
        ("transactions describe-producers --topic used --partition 0", 0, "ProducerId"),
    )
    node.stop()
    replay_in_kafka([node.data / "__cluster_metadata-0"])


def test_kafkas_tools_describe_a_mirror_and_cannot_change_it(node: Repld, tmp_path: Path) -> None:
    produce(node.address, "t", [b"a"])
    mirror = Repld(tmp_path / "mirror").start("--mirror", node.address, "--topic", "t")
    mirror.wait_for("high_watermark", 1, "t")
    run_tools(
        mirror,
        ("topics --describe", 0, r"Topic: t\t.*Leader: 0\tReplicas: 0\tIsr: 0"),
        ("configs --describe --topic t --all", 0, " retention.ms=-1 "),
        ("log-dirs --describe", 0, r'"partition":"t-0","size":[1-9]'),
        ("get-offsets --topic t", 0, "t:0:1"),
        ("topics --delete --topic t", 1, "does not support DELETE_TOPICS"),
    )


def test_confluent_kafka_administers_a_lone_node(node: Repld) -> None:
    admin = Admin(node.address)
    admin.create_topic("t", config={"max.message.bytes": 500})
    admin.result(admin.client.create_partitions([NewPartitions("t", 3)])["t"])
    asked = admin.client.describe_topics(TopicCollection(["t"]), include_authorized_operations=True)
    described = asked["t"].result(PATIENCE_SECONDS)
    assert [partition.leader.id for partition in described.partitions] == [1, 1, 1]
    assert len(described.authorized_operations) == 8
    cluster = admin.client.describe_cluster(include_authorized_operations=True)
    assert len(cluster.result(PATIENCE_SECONDS).authorized_operations) == 7
    topic = ConfigResource(ResourceType.TOPIC, "t")
    configs = admin.result(admin.client.describe_configs([topic])[topic])
    assert configs["max.message.bytes"].source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value
    assert configs["cleanup.policy"].value == "delete"
    admin.result(admin.client.delete_topics(["t"])["t"])
    with pytest.raises(KafkaException, match="UNKNOWN_TOPIC_OR_PART"):
        admin.result(admin.client.delete_topics(["t"])["t"])


def test_librdkafka_learns_which_records_of_a_batch_are_at_fault(node: Repld) -> None:
    Admin(node.address).create_topic("keyed", config={"cleanup.policy": "compact"})
    producer = Producer({"bootstrap.servers": node.address, "linger.ms": 60000})
    producer.list_topics("keyed", PATIENCE_SECONDS)
    errors: list[KafkaError | None] = []
    for key in (b"k", None, b"k", None):
        producer.produce("keyed", b"v", key, 0, on_delivery=lambda error, _: errors.append(error))
    producer.flush(PATIENCE_SECONDS)
    at_fault = [error and error.code() == KafkaError.INVALID_RECORD for error in errors]
    assert at_fault == [False, True, False, True]


def test_kafka_python_administers_a_lone_node_and_creates_on_first_use(node: Repld) -> None:
    admin = kafka_python.KafkaAdminClient(bootstrap_servers=node.address)
    admin.create_topics([kafka_python.admin.NewTopic("t", 2, 1)])
    admin.create_partitions({"t": kafka_python.admin.NewPartitions(3)})
    assert len(admin.describe_topics(["t"])[0]["partitions"]) == 3
    producer = kafka_python.KafkaProducer(bootstrap_servers=node.address)
    producer.send("fresh", b"v").get(PATIENCE_SECONDS)
    producer.close()
    assert [value for _, value in consume(node.address, "fresh")] == [b"v"]
    admin.delete_topics(["t"])
    assert set(admin.list_topics()) - {"__consumer_offsets"} == {"fresh"}
    admin.close()
