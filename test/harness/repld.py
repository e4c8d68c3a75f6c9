"""A repld process, its counters, and the batches in its directory."""

from __future__ import annotations

import struct
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from harness.kafka import KafkaCluster, random_id, write_properties
from harness.process import PATIENCE_SECONDS, Process, free_port
from harness.tools import REPLD

# Short waits, so that nodes notice each other quickly.
QUICK: Mapping[str, object] = {
    "repl.peers": "127.0.0.1",
    "repl.discovery.interval.ms": 100,
    "replica.fetch.backoff.ms": 50,
    "replica.fetch.wait.max.ms": 100,
    "reconnect.backoff.max.ms": 100,
}


class Repld:
    """One node with a fixed directory and ports. `settings` may be changed between starts."""

    process: Process

    def __init__(self, data: Path, settings: Mapping[str, object] | None = None) -> None:
        self.data = data
        self.settings = {**QUICK, **(settings or {})}
        self.port = free_port()
        self.metrics_port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.starts = 0

    def command(self, *flags: object) -> list[object]:
        settings = [f"--set={name}={value}" for name, value in self.settings.items()]
        listen = [] if "process.roles" in self.settings else ["--listen", self.address]
        places = [*listen, "--metrics", f"127.0.0.1:{self.metrics_port}"]
        return [REPLD, "--dir", self.data, *places, *settings, *flags]

    def launch(
        self, *flags: object, env: Mapping[str, str] | None = None, wrapper: Sequence[object] = ()
    ) -> Self:
        """Starts the process without waiting for it."""
        self.starts += 1
        log = self.data.with_name(f"{self.data.name}-run-{self.starts}.log")
        self.process = Process([*wrapper, *self.command(*flags)], log, env)
        return self

    def start(
        self, *flags: object, env: Mapping[str, str] | None = None, wrapper: Sequence[object] = ()
    ) -> Self:
        self.launch(*flags, env=env, wrapper=wrapper)
        self.process.wait_for_output(r" serves .* on ")
        return self

    def stop(self) -> None:
        assert self.process.stop() == 0, self.process.output()[-4000:]

    def kill(self) -> None:
        assert self.process.popen.poll() is None, self.process.output()[-4000:]
        self.process.kill()

    def metrics(self) -> dict[str, int]:
        """Each sample by its name and labels, without the repl_ prefix."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://127.0.0.1:{self.metrics_port}/metrics"
        with direct.open(url, timeout=PATIENCE_SECONDS) as page:
            lines = page.read().decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("repl_"): int(value) for name, value in samples}

    def gauge(self, name: str, topic: str, partition: int = 0) -> int | None:
        """One of a partition's samples, such as end_offset. None if it has no log here."""
        return self.metrics().get(f'partition_{name}{{topic="{topic}",partition="{partition}"}}')

    def wait_for(self, name: str, value: int, topic: str, partition: int = 0) -> None:
        self.process.wait_until(
            lambda: self.gauge(name, topic, partition) == value,
            f"{name} of {topic}-{partition} is {value}",
        )

    def batches(self, topic: str, partition: int = 0) -> list[bytes]:
        return stored_batches(self.data / f"{topic}-{partition}")


def lone_node(data: Path, settings: Mapping[str, object] | None = None) -> Repld:
    """Node 1, as the only broker and controller of its cluster. It is not started yet."""
    node = Repld(data, settings)
    controller = f"127.0.0.1:{free_port()}"
    node.settings |= {
        "process.roles": "broker,controller",
        "node.id": 1,
        "cluster.id": random_id(),
        "listeners": f"PLAINTEXT://{node.address},CONTROLLER://{controller}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
    }
    return node


class RepldBroker(Repld):
    """A broker of a KRaft cluster, configured by a properties file as Kafka is."""

    def __init__(self, cluster: KafkaCluster, node_id: int, data: Path | None = None) -> None:
        super().__init__(data or cluster.home / f"repld-{node_id}")
        self.node_id = node_id
        self.settings |= {
            "process.roles": "broker",
            "node.id": node_id,
            "cluster.id": cluster.cluster_id,
            "log.dirs": self.data,
            "listeners": f"PLAINTEXT://{self.address}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": cluster.voters,
            "broker.heartbeat.interval.ms": 200,
            "log.retention.ms": -1,
            "auto.create.topics.enable": "false",
            "repl.metrics.listener": f"127.0.0.1:{self.metrics_port}",
        }

    def command(self, *flags: object) -> list[object]:
        """A setting of None is left out."""
        kept = {name: value for name, value in self.settings.items() if value is not None}
        file = write_properties(self.data.with_name(f"repld-{self.port}.properties"), kept)
        return [REPLD, "--config", file, *flags]


def split_batches(data: bytes) -> list[bytes]:
    """The whole batches that the bytes start with."""
    batches = []
    start = 0
    while start + 12 <= len(data):
        end = start + 12 + struct.unpack_from(">I", data, start + 8)[0]
        if end > len(data) or end == start + 12:
            break
        batches.append(data[start:end])
        start = end
    return batches


def stored_batches(partition: Path) -> list[bytes]:
    """Every batch in a partition directory, read without librepl."""
    while True:
        segments = sorted(partition.glob("*.log"))
        try:
            return [batch for segment in segments for batch in split_batches(segment.read_bytes())]
        except FileNotFoundError as error:
            # A running server may delete a segment after the listing. A broken link would stay.
            if Path(error.filename).is_symlink():
                raise
