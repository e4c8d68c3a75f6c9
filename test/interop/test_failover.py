"""Three nodes on etcd and on MinIO, under Kafka's verifiable producer and consumer, while nodes and
the store are killed, paused and cut off. The long form keeps every default of the nodes."""

from __future__ import annotations

import contextlib
import json
import random
import re
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.clients import consume
from harness.cluster import Member, Metadata, controller_of
from harness.etcd import Etcd
from harness.kafka import write_properties
from harness.links import Network, Proxy
from harness.process import PATIENCE_SECONDS, Process, run, wait_until
from harness.s3 import Minio, s3_environment
from harness.tools import REPLCTL, java

TOPIC, PARTITIONS = "verified", 3
STORE = "store"
QUICK = {"broker.session.timeout.ms": 2000, "replica.lag.time.max.ms": 2000}
# A client gives up on a silent node soon, and on nothing else.
CLIENT = {
    "request.timeout.ms": 2000,
    "socket.connection.setup.timeout.ms": 1000,
    "socket.connection.setup.timeout.max.ms": 1000,
    "reconnect.backoff.max.ms": 200,
}
FOREVER_MS = int(PATIENCE_SECONDS * 1000)
PRODUCER = {"enable.idempotence": "true", "retries": 2**31 - 1, "delivery.timeout.ms": FOREVER_MS}
# The producer sends new batches to a new leader while it waits for the old one's answers. After
# five of them no broker, Kafka's included, knows a retry for a duplicate. On a busy machine the
# wait can be that long.
FEW_BATCHES = {"linger.ms": 250}
# SIGTERM closes the verifiable producer from another thread, which may overtake its last send.
TOO_LATE = "after producer has been closed|Producer closed while"


class Tool:
    """One of Kafka's verifiable clients, which prints an event on each line."""

    def __init__(self, home: Path, name: str, settings: dict[str, object], *flags: object) -> None:
        config = write_properties(home / f"{name}.properties", {**CLIENT, **settings})
        words = ["--topic", TOPIC, "--command-config", config, *flags]
        self.process = Process(java(f"org.apache.kafka.tools.{name}", *words), home / f"{name}.log")
        self.events: list[Any] = []
        self.position = 0

    def named(self, *names: str, since: int = 0) -> list[Any]:
        with self.process.log.open("rb") as log:
            log.seek(self.position)
            lines = log.read().split(b"\n")[:-1]
        self.position += sum(len(line) + 1 for line in lines)
        self.events += [json.loads(line) for line in lines if line.startswith(b"{")]
        return [event for event in self.events[since:] if event["name"] in names]

    def wait_for_progress(self, name: str) -> None:
        """More events for each partition than requests that were already answered could give."""
        self.named()
        since, now_ms = len(self.events), time.time() * 1000

        def has_progressed() -> bool:
            fresh = (e for e in self.named(name, since=since) if e["timestamp"] > now_ms)
            counts = Counter(event["partition"] for event in fresh)
            return all(counts[index] >= 20 for index in range(PARTITIONS))

        self.process.wait_until(has_progressed, f"each partition has more of {name}")


class Scene:
    """Every node reaches the store, and is reached by all, through a proxy."""

    def __init__(self, home: Path, kind: str, network: Network, full: bool) -> None:
        self.network, self.full = network, full
        self.server = Etcd(home / kind) if kind == "etcd" else Minio(home)
        if isinstance(self.server, Etcd):
            self.url, self.env = self.server.url("events"), {}
        else:
            self.server.make_bucket("bucket")
            self.url, self.env = "s3://bucket/events", self.server.env
        self.doors: dict[Member, Proxy] = {}
        self.envs: dict[Member, dict[str, str]] = {}
        self.nodes = [self.make_node(home, node_id) for node_id in (1, 2, 3)]
        # The controller's copy costs far less to poll than the store.
        self.state = Metadata(lambda: [controller_of(self.nodes).data])
        self.bootstrap = ",".join(f"127.0.0.1:{door.port}" for door in self.doors.values())
        self.start(*self.nodes)
        group = "classic" if kind == "etcd" else "consumer"
        self.producer = Tool(
            home,
            "VerifiableProducer",
            {**PRODUCER, **({} if full else FEW_BATCHES)},
            *("--bootstrap-server", self.bootstrap, "--acks", -1),
            *("--throughput", 300, "--repeating-keys", 30),
        )
        self.consumer = Tool(
            home,
            "VerifiableConsumer",
            {"default.api.timeout.ms": FOREVER_MS},
            *("--bootstrap-server", self.bootstrap, "--verbose"),
            *("--group-id", "readers", "--group-protocol", group),
        )

    def make_node(self, home: Path, node_id: int) -> Member:
        name = f"node-{node_id}"
        node = Member(home / name, node_id, self.url)
        if isinstance(self.server, Etcd):
            way = Proxy(self.network, STORE, self.server.ports[0], name)
            node.url, self.envs[node] = self.server.url("events", [way.port]), {}
        else:
            way = Proxy(self.network, STORE, self.server.port, name)
            self.envs[node] = s3_environment(way.port)
        door = self.doors[node] = Proxy(self.network, name, node.port)
        node.settings = {
            "client.id": name,
            "advertised.listeners": f"PLAINTEXT://127.0.0.1:{door.port}",
            **({} if self.full else QUICK),
        }
        return node

    def start(self, *nodes: Member) -> None:
        for node in nodes:
            self.doors[node].listen()
            node.launch(f"--topic={TOPIC}:{PARTITIONS}", env=self.envs[node])
        for node in nodes:
            node.process.wait_for_output(" serves ")

    def kill(self, *nodes: Member) -> None:
        for node in nodes:
            self.doors[node].refuse()
            node.kill()

    @property
    def store_process(self) -> Process:
        return self.server.members[0] if isinstance(self.server, Etcd) else self.server.process

    def restart_store(self) -> None:
        if isinstance(self.server, Etcd):
            self.server.members[0] = self.server.launch(0)
        else:
            self.server.launch()
        command = [REPLCTL, "meta", "--cluster", self.url]
        self.store_process.wait_until(
            lambda: run(command, status=None, env=self.env).returncode == 0, "it serves"
        )

    def cast(self) -> list[Member]:
        """The controller, and then the others."""
        controller = controller_of(self.nodes)
        others = [node for node in self.nodes if node is not controller]
        return [controller, *sorted(others, key=lambda node: node.starts)]

    def terms(self) -> int:
        return sum(len(node.terms()) for node in self.nodes)

    def wait_for_writes(self) -> None:
        self.producer.wait_for_progress("producer_send_success")

    def wait_until_fenced(self, node: Member) -> None:
        wait_until(lambda: node.node_id not in self.state.live_ids(), f"{node.node_id} is fenced")

    def wait_for_entries(self, count: int) -> None:
        for _ in range(count):
            last = self.state.image()["offset"]
            wait_until(lambda: self.state.image()["offset"] > last, "an entry comes")  # noqa: B023

    def settle(self) -> None:
        self.network.mend()
        self.state.wait_for_isr({1, 2, 3})
        if self.full:
            self.state.wait_for_partitions(
                lambda one: one["leader"] == one["replicas"][0], "the leaders are back"
            )
        self.wait_for_writes()
        self.consumer.wait_for_progress("record_data")
        for node in self.nodes:
            assert node.process.popen.poll() is None, node.process.output()[-4000:]


def kill(scene: Scene, node: Member) -> None:
    scene.kill(node)
    scene.wait_until_fenced(node)
    scene.wait_for_writes()
    scene.start(node)


def pause(scene: Scene, node: Member) -> None:
    node.process.send(signal.SIGSTOP)
    scene.wait_until_fenced(node)
    scene.wait_for_writes()
    node.process.send(signal.SIGCONT)


def kill_the_controller(scene: Scene) -> None:
    kill(scene, scene.cast()[0])


def kill_another_node(scene: Scene) -> None:
    kill(scene, scene.cast()[1])


def kill_all_and_bring_one_back_first(scene: Scene) -> None:
    *rest, first = scene.cast()
    for node in scene.nodes:
        node.process.send(signal.SIGSTOP)
    scene.kill(*scene.nodes)
    scene.start(first)
    scene.wait_for_writes()
    scene.start(*rest)


def pause_the_controller(scene: Scene) -> None:
    pause(scene, scene.cast()[0])


def pause_another_node(scene: Scene) -> None:
    pause(scene, scene.cast()[1])


def cut_a_link_of_the_controller(scene: Scene) -> None:
    controller, other, _ = scene.cast()
    before = scene.terms()
    scene.network.cut(controller.data.name, other.data.name)
    wait_until(lambda: len(scene.state.live_ids()) == 2, "one end is fenced")
    scene.wait_for_writes()
    scene.wait_for_entries(3 if scene.full else 1)
    # A controller that a busy machine holds up is rightly replaced. A duel would go on.
    assert scene.terms() <= before + 1
    print(f"  {scene.terms() - before} changes of controller")


def cut_the_link_between_the_others(scene: Scene) -> None:
    _, one, other = scene.cast()
    scene.network.cut(one.data.name, other.data.name)
    ends = {one.node_id, other.node_id}
    scene.state.wait_for_partitions(
        lambda part: part["leader"] not in ends or not ends <= set(part["isr"]),
        "the ISRs shrink",
        TOPIC,
    )
    scene.wait_for_writes()


def cut_the_controller_off(scene: Scene) -> None:
    """Clients still reach it, and it takes itself for a leader."""
    controller, *others = scene.cast()
    for name in (STORE, *(node.data.name for node in others)):
        scene.network.cut(controller.data.name, name)
    scene.wait_until_fenced(controller)
    scene.wait_for_writes()


def cut_the_controller_from_the_store_and_kill_a_node(scene: Scene) -> None:
    controller, other, _ = scene.cast()
    scene.network.cut(controller.data.name, STORE)
    kill(scene, other)


def kill_the_store(scene: Scene) -> None:
    scene.store_process.kill()
    scene.wait_for_writes()
    scene.restart_store()


def kill_the_controller_while_the_store_is_paused(scene: Scene) -> None:
    controller, other, _ = scene.cast()
    scene.store_process.send(signal.SIGSTOP)
    scene.wait_for_writes()
    said = len(other.process.output())
    scene.kill(controller)
    other.process.wait_until(
        lambda: "cannot be the controller" in other.process.output()[said:], "it misses the store"
    )
    scene.store_process.send(signal.SIGCONT)
    scene.wait_until_fenced(controller)
    scene.wait_for_writes()
    scene.start(controller)


Fault = Callable[[Scene], None]
SHORT: dict[str, list[Fault]] = {
    "etcd": [kill_the_controller, cut_a_link_of_the_controller, kill_the_store],
    "minio": [pause_the_controller, cut_the_controller_from_the_store_and_kill_a_node],
}
ALL: list[Fault] = [
    *SHORT["etcd"],
    *SHORT["minio"],
    kill_another_node,
    kill_all_and_bring_one_back_first,
    pause_another_node,
    cut_the_link_between_the_others,
    cut_the_controller_off,
    kill_the_controller_while_the_store_is_paused,
]


def wait_for_watermarks(scene: Scene, index: int, least: int) -> None:
    """Leaders still move, and a new one serves only as far as the watermark that it knows."""
    wait_until(
        lambda: all((n.gauge("high_watermark", TOPIC, index) or 0) >= least for n in scene.nodes),
        f"every node knows that {least} records of partition {index} are committed",
    )


def check_the_logs(scene: Scene) -> dict[tuple[int, int], int]:
    """Returns each stored value by its partition and offset."""
    errors = scene.producer.named("producer_send_error")
    assert [error for error in errors if not re.search(TOO_LATE, str(error["message"]))] == []
    acks = scene.producer.named("producer_send_success")
    stored: dict[tuple[int, int], int] = {}
    for index in range(PARTITIONS):
        wait_for_watermarks(scene, index, sum(ack["partition"] == index for ack in acks))
        records = consume(scene.bootstrap, TOPIC, index)
        values = [int(value or b"") for _, value in records]
        assert [offset for offset, _ in records] == list(range(len(records)))
        assert values == sorted(values)
        stored |= {(index, offset): value for offset, value in enumerate(values)}
        for node in scene.nodes:
            node.wait_for("end_offset", len(records), TOPIC, index)
            assert node.batches(TOPIC, index) == scene.nodes[0].batches(TOPIC, index)
    assert sorted(stored.values()) == list(range(len(stored)))
    assert {(ack["partition"], ack["offset"]): int(ack["value"]) for ack in acks} == stored
    return stored


def check_the_consumer(consumer: Tool, stored: dict[tuple[int, int], int]) -> None:
    """It may read again what it had not committed, and nothing else."""
    consumer.process.wait_until(
        lambda: len({e["value"] for e in consumer.named("record_data")}) >= len(stored),
        "it has read everything",
    )
    reached, committed = [0] * PARTITIONS, [0] * PARTITIONS
    for event in consumer.named("record_data", "offsets_committed"):
        if event["name"] == "record_data":
            index, offset = event["partition"], event["offset"]
            assert stored[index, offset] == int(event["value"])
            assert committed[index] <= offset <= reached[index]
            reached[index] = offset + 1
        elif event["success"]:
            for commit in event["offsets"]:
                committed[commit["partition"]] = commit["offset"]
    assert all(committed)


@pytest.fixture
def network() -> Iterator[Network]:
    with contextlib.closing(Network()) as made:
        yield made


@pytest.mark.parametrize("kind", SHORT)
def test_nothing_acknowledged_is_lost_doubled_or_reordered(
    tmp_path: Path, network: Network, kind: str, full: bool
) -> None:
    scene = Scene(tmp_path, kind, network, full)
    scene.settle()
    faults = random.Random(kind).sample((ALL * 5)[:50], 50) if full else SHORT[kind]
    for fault in faults:
        start = time.monotonic()
        print(f"{time.strftime('%X')} {fault.__name__}")
        fault(scene)
        mended = time.monotonic()
        scene.settle()
        print(f"  {mended - start:.1f} s, and {time.monotonic() - mended:.1f} s to settle")
    scene.producer.process.stop()
    stored = check_the_logs(scene)
    check_the_consumer(scene.consumer, stored)
    print(f"{len(faults)} faults, {scene.terms()} controllers, {len(stored)} records")
