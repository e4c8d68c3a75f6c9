"""A cluster comes back from its mirror's bucket alone, under Kafka and under repld."""

from __future__ import annotations

import shutil
import threading
import time
from base64 import b64encode
from collections.abc import Mapping
from hashlib import md5
from pathlib import Path
from typing import Any

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]  # It has no __all__.
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)

from harness.clients import Admin, commit_offsets, consume, produce
from harness.kafka import QUICK, KafkaCluster, write_properties
from harness.process import PATIENCE_SECONDS, Process, free_port, run, wait_until
from harness.repld import Repld
from harness.s3 import Minio
from harness.tools import REPLCTL, ROOT, json_lines, maven_jars, replctl

SECURED: Mapping[str, object] = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}
SETTINGS = {
    "orders": {"retention.ms": "987654321", "max.message.bytes": "2000000"},
    "state": {"cleanup.policy": "compact", "min.compaction.lag.ms": "3600000"},
    "empty": {"message.timestamp.type": "LogAppendTime"},
}
LITERAL, PREFIXED = ResourcePatternType.LITERAL, ResourcePatternType.PREFIXED
ALLOW, DENY = AclPermissionType.ALLOW, AclPermissionType.DENY
ACLS = [
    AclBinding(ResourceType.TOPIC, "orders", LITERAL, "User:ann", "*", AclOperation.READ, ALLOW),
    AclBinding(ResourceType.GROUP, "b", PREFIXED, "User:bo", "10.0.0.1", AclOperation.ALL, DENY),
]


def settings_of(admin: Admin, topic: str) -> dict[str, str]:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    entries = admin.result(admin.client.describe_configs([resource])[resource])
    return {name: entries[name].value for name in SETTINGS[topic]}


def acls_of(admin: Admin) -> list[Any]:
    nothing: Any = None
    any_acl = AclBindingFilter(
        ResourceType.ANY,
        nothing,
        ResourcePatternType.ANY,
        nothing,
        nothing,
        AclOperation.ANY,
        AclPermissionType.ANY,
    )
    return sorted(admin.result(admin.client.describe_acls(any_acl)))


def member(bootstrap: str) -> Consumer:
    settings = {"group.id": "billing", "enable.auto.commit": False, "auto.offset.reset": "latest"}
    return Consumer({"bootstrap.servers": bootstrap, "log_level": 0, **settings})


def commit(bootstrap: str, offsets: list[TopicPartition]) -> None:
    consumer = member(bootstrap)
    commit_offsets(consumer, *offsets)
    consumer.close()


def committed(bootstrap: str, topic: str, partition: int) -> int:
    consumer = member(bootstrap)
    starting = (
        KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
        KafkaError.COORDINATOR_NOT_AVAILABLE,
        KafkaError.NOT_COORDINATOR,
    )

    def ask() -> list[TopicPartition]:
        try:
            return consumer.committed([TopicPartition(topic, partition)], PATIENCE_SECONDS)
        except KafkaException as error:
            if error.args[0].code() not in starting:
                raise
            return []

    found = wait_until(ask, "the coordinator answers")
    consumer.close()
    return found[0].offset


def transact(producer: Producer, label: str) -> None:
    producer.begin_transaction()
    for number in range(30):
        producer.produce("orders", f"{label} {number}".encode(), partition=number % 3)
    assert producer.flush(PATIENCE_SECONDS) == 0


class Load(threading.Thread):
    """Writes to the topic "load" until it is stopped, and notes each acknowledgment."""

    def __init__(self, bootstrap: str) -> None:
        super().__init__(daemon=True)
        self.producer = Producer({"bootstrap.servers": bootstrap, "log_level": 0})
        self.acknowledged: list[tuple[float, int, bytes]] = []
        self.stopped = threading.Event()

    def note(self, error: Any, message: Any) -> None:
        if not error:
            self.acknowledged.append((time.time(), message.offset(), message.value()))

    def run(self) -> None:
        number = 0
        while not self.stopped.wait(0.02):
            for _ in range(20):
                number += 1
                self.producer.produce("load", b"%01000d" % number, on_delivery=self.note)
            self.producer.poll(0)


def fill(source: KafkaCluster) -> Producer:
    """Leaves a transaction open, which lasts as long as the producer that it returns."""
    admin = Admin(source.bootstrap)
    ids = [node.node_id for node in source.nodes]
    for name, settings in SETTINGS.items():
        admin.create_topic(name, [ids[n:] + ids[:n] for n in range(3)], settings)
    admin.create_topic("load", [ids])
    for made in admin.client.create_acls(ACLS).values():
        admin.result(made)
    plain = Producer({"bootstrap.servers": source.bootstrap, "log_level": 0})
    for number in range(300):
        plain.produce("state", b"%d" % number, b"key %d" % (number % 200), partition=0)
    assert plain.flush(PATIENCE_SECONDS) == 0
    settings = {"transactional.id": "x", "transaction.timeout.ms": "600000", "log_level": "0"}
    producer = Producer({"bootstrap.servers": source.bootstrap, **settings})
    producer.init_transactions(PATIENCE_SECONDS)
    for label in ("first", "aborted", "second"):
        transact(producer, label)
        end = producer.abort_transaction if label == "aborted" else producer.commit_transaction
        end(PATIENCE_SECONDS)
    transact(producer, "undecided")
    commit(source.bootstrap, [TopicPartition("orders", 0, 4), TopicPartition("orders", 1, 9999)])
    return producer


def check(bootstrap: str, expected: Mapping[tuple[str, int], Any], old: list[Any]) -> None:
    admin = Admin(bootstrap)
    for topic, settings in SETTINGS.items():
        admin.wait_for_leader(topic, 2)
        assert settings_of(admin, topic) == settings
    assert acls_of(admin) == sorted(ACLS)
    for (topic, partition), records in expected.items():
        assert consume(bootstrap, topic, partition, "read_committed") == records
    assert consume(bootstrap, "load")[: len(old)] == old
    end = produce(bootstrap, "orders", [b"new"], 1)[0]
    assert committed(bootstrap, "orders", 1) == end
    assert consume(bootstrap, "orders", 1, "read_committed")[-1] == (end, b"new")
    consumer = member(bootstrap)
    consumer.subscribe(["orders"])
    first_of: dict[int | None, int | None] = {}
    while len(first_of) < 2:
        message = consumer.poll(PATIENCE_SECONDS)
        assert message is not None and message.error() is None
        first_of.setdefault(message.partition(), message.offset())
    consumer.close()
    assert first_of == {0: 4, 1: end}


def make_locked_bucket(store: Minio, name: str) -> None:
    """Under a default retention, S3 also refuses a put that has no checksum."""
    store.make_bucket(name, "x-amz-bucket-object-lock-enabled: true")
    rule = (
        "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>"
        "<DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention>"
        "</Rule></ObjectLockConfiguration>"
    )
    checksum = f"Content-MD5: {b64encode(md5(rule.encode()).digest()).decode()}"
    headers = [checksum, "Content-Type: application/xml"]
    assert store.request("PUT", f"{name}?object-lock=", *headers, body=rule) == 200


def test_a_cluster_comes_back_from_its_bucket(tmp_path: Path, full: bool) -> None:
    """In full there are three brokers, the default interval, and its bound of ten seconds."""
    store = Minio(tmp_path)
    roles = ["broker,controller", *(["broker", "broker"] if full else [])]
    source = KafkaCluster(tmp_path / "source", roles, SECURED).start()
    make_locked_bucket(store, "backup")
    own = {"segment.bytes": 1 << 20, **({} if full else {"repl.tier.tail.interval.ms": 500})}
    mirror = Repld(tmp_path / "mirror", own)
    mirror.start("--mirror", source.bootstrap, "--tier", "s3://backup/a", env=store.env)
    producer = fill(source)
    load = Load(source.bootstrap)
    load.start()
    shapes = [(topic, partition) for topic in SETTINGS for partition in range(3)]
    expected = {shape: consume(source.bootstrap, *shape, "read_committed") for shape in shapes}
    assert [len(expected["orders", partition]) for partition in range(3)] == [20] * 3

    def ctl(*words: object) -> str:
        return run([REPLCTL, "tier", *words], env=store.env).stdout

    def is_described() -> bool:
        summary = json_lines(ctl("verify", "--json", "s3://backup/a"))[-1]
        counts = [summary[name] for name in ("topics", "incomplete_topics", "groups", "acls")]
        return counts == [4, 0, 1, 2]

    least = 25_000 if full else 1500
    mirror.process.wait_until(
        lambda: (mirror.gauge("uploaded_offset", "load") or 0) > least, "load"
    )
    # Each partition is fetched at its own pace. These have four transactions, and three markers.
    for partition in range(3):
        mirror.wait_for("uploaded_offset", 43, "orders", partition)
    mirror.wait_for("uploaded_offset", 300, "state")
    wait_until(is_described, "the bucket describes the cluster")
    uploaded = mirror.gauge("uploaded_offset", "load") or 0
    assert mirror.metrics()["upload_errors_total"] == 0
    disaster = time.time()
    mirror.kill()
    for node in source.nodes:
        node.kill()
    load.stopped.set()
    load.join()
    load.producer.purge()
    del producer
    shutil.rmtree(mirror.data)
    shutil.rmtree(source.home)
    old = [
        (offset, value)
        for when, offset, value in load.acknowledged
        if offset < uploaded or (full and when < disaster - 10)
    ]

    ctl("restore", "s3://backup/a", tmp_path / "restored")
    shutil.copytree(tmp_path / "restored", tmp_path / "for-kafka")
    kafka = KafkaCluster(tmp_path / "kafka", settings={**SECURED, "controller.quorum.voters": None})
    node = kafka.nodes[0]
    kafka.settings["controller.quorum.bootstrap.servers"] = node.controller_address
    node.format("--standalone")
    run(["sh", "-c", 'mv "$0"/*-[0-9]* "$1"/', tmp_path / "for-kafka", node.data])
    replctl("adopt", node.data)
    node.launch()
    check(Repld(tmp_path / "restored", SECURED).start().address, expected, old)
    node.wait_until_started()
    check(kafka.bootstrap, expected, old)
    offsets = ConfigResource(ResourceType.TOPIC, "__consumer_offsets")
    admin = Admin(kafka.bootstrap)
    described = admin.result(admin.client.describe_configs([offsets])[offsets])
    assert described["cleanup.policy"].value == "compact"


class OldKafka:
    """One broker of Kafka 2.8, and its ZooKeeper."""

    broker: Process

    def __init__(self, home: Path) -> None:
        home.mkdir()
        self.home = home
        self.address = f"127.0.0.1:{free_port()}"
        self.keeper_port = free_port()
        keeper = {
            "dataDir": home / "zookeeper",
            "clientPortAddress": "127.0.0.1",
            "clientPort": self.keeper_port,
            "admin.enableServer": "false",
        }
        self.run("org.apache.zookeeper.server.ZooKeeperServerMain", "zookeeper", keeper)

    def run(self, main: str, name: str, settings: Mapping[str, object]) -> Process:
        jars = maven_jars("kafka-2.8.2", ROOT / "test/interop/pom-2.8.xml")
        flags = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", jars]
        file = write_properties(self.home / f"{name}.properties", settings)
        return Process(["java", *flags, main, file], self.home / f"{name}.log")

    def start(self, protocol: str) -> None:
        own = {
            "broker.id": 1,
            "listeners": f"PLAINTEXT://{self.address}",
            "log.dirs": self.home / "data",
            "zookeeper.connect": f"127.0.0.1:{self.keeper_port}",
            "zookeeper.connection.timeout.ms": int(PATIENCE_SECONDS * 1000),
            "inter.broker.protocol.version": protocol,
        }
        self.broker = self.run("kafka.Kafka", f"kafka-{protocol}", {**QUICK, **own})
        self.broker.wait_for_output(r"\[KafkaServer id=1\] started")

    def has_id(self, topic: str) -> bool:
        admin = Admin(self.address)
        admin.wait_for_leader(topic)
        found = admin.client.describe_topics(TopicCollection([topic]))[topic]
        return bool(admin.result(found).topic_id.get_most_significant_bits())


def test_kafka_2_8_is_backed_up_without_topic_ids_and_then_with_them(tmp_path: Path) -> None:
    source = OldKafka(tmp_path / "source")
    source.start("2.7")
    Admin(source.address).create_topic("orders", [[1], [1]], SETTINGS["orders"])
    produce(source.address, "orders", [b"a", b"b"])
    url = f"file:{tmp_path / 'tier'}"
    mirror = Repld(tmp_path / "mirror", {"repl.tier.tail.interval.ms": 200})
    mirror.start("--mirror", source.address, "--tier", url)
    mirror.wait_for("uploaded_offset", 2, "orders")
    assert not source.has_id("orders")

    source.broker.stop()
    source.start("2.8")
    wait_until(lambda: source.has_id("orders"), "the topic has an id")
    produce(source.address, "orders", [b"c"])
    commit(source.address, [TopicPartition("orders", 0, 2)])
    mirror.wait_for("uploaded_offset", 3, "orders")
    wait_until(
        lambda: json_lines(replctl("tier", "verify", "--json", url).stdout)[-1]["groups"],
        "the group is in the tier",
    )
    mirror.stop()
    assert "made anew" not in mirror.process.output()
    replctl("tier", "restore", url, tmp_path / "restored")
    restored = Repld(tmp_path / "restored").start()
    assert consume(restored.address, "orders") == [(0, b"a"), (1, b"b"), (2, b"c")]
    assert settings_of(Admin(restored.address), "orders") == SETTINGS["orders"]
    assert committed(restored.address, "orders", 0) == 2
