"""One broker of a cluster with SASL_SSL, ACLs, two listeners and two disks goes from Kafka to repld
and back, under load and on one properties file, by the commands of librepl-howto-replace(7)."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from confluent_kafka import ElectionType, KafkaError, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from harness.clients import Admin, consume, steady_load
from harness.howto import steps
from harness.kafka import KafkaCluster, KafkaNode
from harness.process import PATIENCE_SECONDS, Process, free_port, run, wait_until
from harness.repld import stored_batches
from harness.tls import PASSWORD, Authority, to_pkcs12

STEADY, SWAPPED = 1, 2
TOPICS = ("orders", "payments")
LOGIN = (
    "org.apache.kafka.common.security.plain.PlainLoginModule required "
    'username="broker" password="broker-secret" user_broker="broker-secret" '
    'user_alice="alice-secret" user_bob="bob-secret";'
)
LISTENERS = ("CLIENTS", "PEERS", "CONTROLLER")


class Scene:
    def __init__(self, home: Path) -> None:
        self.authority = Authority(home)
        settings = {
            **self.authority.settings(),
            **{f"listener.name.{name.lower()}.plain.sasl.jaas.config": LOGIN for name in LISTENERS},
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": to_pkcs12(self.authority.issue("node"), home / "node.p12"),
            "ssl.keystore.password": PASSWORD,
            "listener.security.protocol.map": ",".join(f"{name}:SASL_SSL" for name in LISTENERS),
            "inter.broker.listener.name": "PEERS",
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "sasl.mechanism.controller.protocol": "PLAIN",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:broker",
            "auto.leader.rebalance.enable": "false",
            "broker.heartbeat.interval.ms": 200,
            "replica.fetch.backoff.ms": 100,
            "replica.fetch.wait.max.ms": 100,
            "replica.high.watermark.checkpoint.interval.ms": 500,
        }
        cluster = KafkaCluster(home, ["broker,controller", "broker"], settings)
        self.steady, self.swapped = cluster.nodes
        for node in cluster.nodes:
            listeners = f"CLIENTS://{node.address},PEERS://127.0.0.1:{free_port()}"
            own = f",CONTROLLER://{node.controller_address}" if node is self.steady else ""
            node.settings["listeners"] = listeners + own
        self.second_disk = self.swapped.home / "second disk"
        self.swapped.settings["log.dirs"] = f"{self.swapped.data}, {self.second_disk}"
        self.bootstrap = cluster.start().bootstrap
        self.admin = Admin(self.steady.address, self.client("broker"))

    def client(self, user: str) -> dict[str, str]:
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.authority.certificate),
            "sasl.mechanism": "PLAIN",
            "sasl.username": user,
            "sasl.password": f"{user}-secret",
        }

    def make_topic(self, topic: str) -> None:
        """Only alice may use it."""
        self.admin.create_topic(topic, [[SWAPPED, STEADY]])
        resource = (ResourceType.TOPIC, topic, ResourcePatternType.LITERAL)
        rule = AclBinding(*resource, "User:alice", "*", AclOperation.ALL, AclPermissionType.ALLOW)
        self.admin.result(self.admin.client.create_acls([rule])[rule])
        wait_until(
            lambda: not any(self.refusal(n, "alice", topic) for n in (self.steady, self.swapped)),
            f"both brokers let alice use {topic}",
        )

    def refusal(self, node: KafkaNode, user: str, topic: str) -> int | None:
        """Whichever broker it starts from, librdkafka picks one at random to ask."""

        def ask() -> Any:
            asker = Admin(node.address, self.client(user)).client
            answer = asker.list_topics(topic, PATIENCE_SECONDS)
            return answer if node.address in str(answer.orig_broker_name) else None

        answer = wait_until(ask, f"broker {node.node_id} answers", longest_pause=0.005)
        error = answer.topics[topic].error
        return error.code() if error else None

    def hand_back(self) -> None:
        """Makes the swapped broker lead everything."""
        for topic in TOPICS:
            self.admin.wait_for_isr(topic, [STEADY, SWAPPED])
        partitions = [TopicPartition(topic, 0) for topic in TOPICS]
        self.admin.result(self.admin.client.elect_leaders(ElectionType.PREFERRED, partitions))
        for topic in TOPICS:
            assert self.admin.wait_for_leader(topic, other_than=STEADY) == SWAPPED


def test_a_broker_goes_from_kafka_to_repld_and_back(tmp_path: Path) -> None:
    scene = Scene(tmp_path)
    node, admin = scene.swapped, scene.admin
    for topic in TOPICS:
        scene.make_topic(topic)
    (doomed,) = [topic for topic in TOPICS if (scene.second_disk / f"{topic}-0").exists()]
    (spared,) = set(TOPICS) - {doomed}
    properties = node.config().read_bytes()
    names = {"/disk1": node.data, "/disk2": scene.second_disk, "server.properties": node.config()}
    check, switch, go_back = (step.words(names) for step in steps("replace"))
    with ExitStack() as loads:
        acknowledged = {
            topic: loads.enter_context(steady_load(scene.bootstrap, topic, scene.client("alice")))
            for topic in TOPICS
        }

        def wait_for_traffic() -> None:
            goals = [(offsets, len(offsets) + 100) for offsets in acknowledged.values()]
            wait_until(lambda: all(len(got) > goal for got, goal in goals), "records are taken")

        wait_for_traffic()
        node.stop()
        run(check)
        repld = Process(switch, tmp_path / "repld.log")
        repld.wait_for_output(r" serves .* on ")
        scene.hand_back()
        wait_for_traffic()
        assert scene.refusal(node, "bob", spared) == KafkaError.TOPIC_AUTHORIZATION_FAILED

        scene.second_disk.rename(tmp_path / "unplugged")
        assert admin.wait_for_leader(doomed, other_than=SWAPPED) == STEADY
        admin.wait_for_isr(doomed, [STEADY])
        wait_for_traffic()
        assert admin.wait_for_leader(spared) == SWAPPED
        repld.wait_for_output("second disk is offline")
        assert repld.stop() == 0, repld.output()[-4000:]

        (tmp_path / "unplugged").rename(scene.second_disk)
        run(go_back)
        node.start()
        scene.hand_back()
        wait_for_traffic()
    assert node.config().read_bytes() == properties
    for topic, disk in (doomed, scene.second_disk), (spared, node.data):
        expected = [(at, b"%d" % number) for number, at in enumerate(acknowledged[topic])]
        assert consume(node.address, topic, config=scene.client("broker")) == expected
        assert stored_batches(disk / f"{topic}-0") == stored_batches(
            scene.steady.data / f"{topic}-0"
        )
