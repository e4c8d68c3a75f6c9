"""Real Kafka nodes and clusters on loopback."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.process import Process, free_port, run
from harness.tools import cached, class_archive, java, kafka_jars

Settings = Mapping[str, object]

# Small, quick to react, and with no retention, since test records may be old.
QUICK: Settings = {
    "auto.create.topics.enable": "false",
    "background.threads": 2,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "log.initial.task.delay.ms": 100,
    "log.retention.ms": -1,
    "num.io.threads": 2,
    "num.network.threads": 1,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
}


def random_id() -> str:
    """A cluster, topic or directory id in Kafka's text form."""
    return base64.urlsafe_b64encode(b"\x10" + os.urandom(15)).decode().rstrip("=")


def write_properties(path: Path, settings: Settings) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path


class KafkaNode:
    """One Kafka process. `settings` and `data` may be changed between starts."""

    process: Process

    def __init__(self, cluster: KafkaCluster, node_id: int, roles: str) -> None:
        self.cluster = cluster
        self.node_id = node_id
        self.roles = roles
        self.home = cluster.home / f"kafka-{node_id}"
        self.home.mkdir(parents=True)
        self.data = self.home / "data"
        self.port = free_port()
        self.controller_port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.controller_address = f"127.0.0.1:{self.controller_port}"
        self.settings: dict[str, object] = {}
        self.starts = 0

    def config(self) -> Path:
        listeners = {
            "broker": f"PLAINTEXT://{self.address}",
            "controller": f"CONTROLLER://{self.controller_address}",
        }
        own: Settings = {
            "node.id": self.node_id,
            "process.roles": self.roles,
            "listeners": ",".join(listeners[role] for role in self.roles.split(",")),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": self.cluster.voters,
            "log.dirs": self.data,
        }
        settings = {**QUICK, **own, **self.cluster.settings, **self.settings}
        kept = {name: value for name, value in settings.items() if value is not None}
        return write_properties(self.home / "server.properties", kept)

    def format(self, *flags: object) -> None:
        cluster = f"--cluster-id={self.cluster.cluster_id}"
        run(
            java(
                "kafka.tools.StorageTool",
                "format",
                cluster,
                "-c",
                self.config(),
                *flags,
                jars=self.cluster.jars,
            )
        )

    def launch(self, *flags: str) -> None:
        """Starts the process without waiting, and formats the directory first if it is new."""
        if not self.cluster.jars:
            cached(class_archive().parent.name, archive_classes)
        if not (self.data / "meta.properties").exists():
            self.format()
        self.starts += 1
        command = java(
            "kafka.Kafka",
            self.config(),
            heap=self.cluster.heap,
            log_level="INFO",
            jars=self.cluster.jars,
            flags=flags,
        )
        self.process = Process(command, self.home / f"run-{self.starts}.log")

    def wait_until_started(self) -> None:
        self.process.wait_for_output("Kafka Server started")

    def start(self) -> None:
        self.launch()
        self.wait_until_started()

    def stop(self) -> None:
        self.process.stop()

    def kill(self) -> None:
        self.process.kill()


class KafkaCluster:
    """Nodes numbered from 1, with a static quorum. A setting of None is left out."""

    def __init__(
        self,
        home: Path,
        roles: Sequence[str] = ("broker,controller",),
        settings: Settings | None = None,
    ) -> None:
        self.home = home
        self.cluster_id = random_id()
        self.heap = "384m"
        self.jars = ""  # The class path of another release than the usual one.
        self.settings = dict(settings or {})
        self.nodes = [KafkaNode(self, number, role) for number, role in enumerate(roles, 1)]

    def add(self, node_id: int, roles: str = "broker") -> KafkaNode:
        self.nodes.append(KafkaNode(self, node_id, roles))
        return self.nodes[-1]

    @property
    def controllers(self) -> list[KafkaNode]:
        return [node for node in self.nodes if "controller" in node.roles]

    @property
    def voters(self) -> str:
        return ",".join(f"{node.node_id}@{node.controller_address}" for node in self.controllers)

    @property
    def bootstrap(self) -> str:
        return ",".join(node.address for node in self.nodes if "broker" in node.roles)

    def start(self) -> KafkaCluster:
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.wait_until_started()
        return self


def archive_classes(place: Path) -> None:
    """Parsing and verifying classes is a third of a broker's start, so it is done once."""
    cluster = KafkaCluster(place)
    cluster.jars = kafka_jars()
    node, names = cluster.nodes[0], place / "names"
    node.launch(f"-XX:DumpLoadedClassList={names}")
    node.wait_until_started()
    node.stop()
    archive = [f"-XX:SharedClassListFile={names}", f"-XX:SharedArchiveFile={class_archive()}"]
    run(["java", "-Xshare:dump", *archive, "-cp", cluster.jars])
