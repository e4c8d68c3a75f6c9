"""How long writes stop when a leader is lost, and what an idle cluster asks of its store."""

from __future__ import annotations

import itertools
import re
import signal
import struct
import time
import urllib.request
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench.figures import LIBREPL, Figures, sized
from bench.jvm import JAVA
from bench.servers import KafkaServer, RepldServer, Server, batch_of, seconds_until
from harness import kafka
from harness.etcd import Etcd
from harness.process import wait_until
from harness.protocol import CREATE_TOPICS, METADATA, Client, request, string

DESCRIBE_QUORUM = 55
NODE_IDS = (1, 2, 3)
IDLE_SECONDS = sized(2, 20)
RECORD = batch_of(1)

_topics = (f"t{number}" for number in itertools.count())


def controller_id(server: Server) -> int:
    """0 if this node cannot say."""
    topic = b"\2\x13__cluster_metadata\2" + bytes(4)
    with Client(server.port) as client:
        client.send(request(DESCRIBE_QUORUM, 0, b"\0" + topic + bytes(3)))
        _, found, rest = client.receive().partition(topic)
    error, leader = struct.unpack_from(">hi", rest) if found else (-1, -1)
    return 0 if error else max(int(leader), 0)


def new_topic(server: Server, replicas: Sequence[int]) -> str:
    """One partition. Returns its name once all three replicas are in sync."""
    topic = next(_topics)
    shape = struct.pack(">ihiii3ii", -1, -1, 1, 0, 3, *replicas, 0)
    one = struct.pack(">i", 1) + string(topic)
    with Client(server.port) as client:

        def is_in_sync() -> bool:
            client.send(request(METADATA, 4, one + b"\0"))
            return client.receive()[-32:-12] == struct.pack(">5i", 3, *replicas, 3)

        client.send(request(CREATE_TOPICS, 2, one + shape + struct.pack(">ib", 60_000, 0)))
        assert client.receive().endswith(string(topic) + struct.pack(">hh", 0, -1))
        wait_until(is_in_sync, f"{topic} has three replicas in sync")
    return topic


def written_offset(servers: Sequence[Server], topic: str) -> int | None:
    for server in servers:
        with Client(server.port) as client:
            error, offset = client.produce(topic, RECORD)
        if not error:
            return offset
    return None


def outage_seconds(servers: Sequence[Server], loss: signal.Signals) -> float:
    """The worst case, in which the leader is the controller too."""
    lost_id = wait_until(lambda: max(map(controller_id, servers)), "there is a controller")
    lost = servers[lost_id - 1]
    rest = [server for server in servers if server is not lost]
    topic = new_topic(lost, sorted(NODE_IDS, key=lambda node_id: node_id != lost_id))
    wait_until(lambda: written_offset([lost], topic) is not None, "the controller leads")

    start = time.perf_counter()
    lost.process.send(loss)
    offsets: list[int | None] = []

    def has_resumed() -> bool:
        offsets.append(written_offset(rest, topic))
        return offsets[-1] is not None

    seconds = seconds_until(has_resumed, start)
    assert offsets[-1], "the acknowledged record is gone"
    lost.process.kill()
    lost.start()
    return seconds


def store_requests(etcd: Etcd) -> int:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{etcd.origin(0)}/metrics") as page:
        counts = re.findall(r"^grpc_server_started_total\S* (\S+)", page.read().decode(), re.M)
    return round(sum(map(float, counts)))


def count_idle_requests(etcd: Etcd, server: Server, figures: Figures) -> None:
    at_start = store_requests(etcd)
    new_topic(server, NODE_IDS)
    time.sleep(1)  # For what the new topic sets off.
    before = store_requests(etcd)
    assert before > at_start
    time.sleep(IDLE_SECONDS)
    figures.summarize("idle store requests", LIBREPL, "requests", [store_requests(etcd) - before])


def started(servers: Sequence[Server]) -> Sequence[Server]:
    for server in servers:
        server.launch()
    for server in servers:
        server.wait_until_answering()
    return servers


def measure_failover(home: Path, figures: Figures) -> None:
    etcd = Etcd(home / "etcd")
    flags = ["--cluster", etcd.url("bench"), "--node-id"]
    clusters = [started([RepldServer(home / f"repld-{n}", *flags, n) for n in NODE_IDS])]
    count_idle_requests(etcd, clusters[0][0], figures)
    if JAVA:
        defaults = {**dict.fromkeys(kafka.QUICK), "log.retention.ms": -1}
        nodes = kafka.KafkaCluster(home, ["broker,controller"] * len(NODE_IDS), defaults).nodes
        clusters.append(started([KafkaServer(node) for node in nodes]))
    for work, loss in (("a kill", signal.SIGKILL), ("a silent loss", signal.SIGSTOP)):
        sides = {servers[0].name: partial(outage_seconds, servers, loss) for servers in clusters}
        figures.compare(f"outage after {work}", "s", sides, 3, warm_ups=0)
