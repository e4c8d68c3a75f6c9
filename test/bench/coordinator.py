"""Offset commits, transactions, and the time from a start to a new group's first record."""

from __future__ import annotations

import os
import shutil
import struct
import time
from functools import partial
from pathlib import Path

from bench.figures import Figures, sized
from bench.jvm import JAVA, ask_java
from bench.one_server import each
from bench.servers import (
    KAFKA_SETTINGS,
    KafkaServer,
    RepldServer,
    Server,
    batch_of,
    seconds_until,
    traffic,
)
from harness import protocol
from harness.kafka import KafkaCluster
from harness.protocol import Client, fill, one_partition, request, string

OFFSET_COMMIT, OFFSET_FETCH, FIND_COORDINATOR, JOIN_GROUP, SYNC_GROUP = 8, 9, 10, 11, 14
SECONDS = sized(0.5, 2)
TOPIC, GROUP = "t", "g"
# Without these, a lone Kafka node has no groups or transactions.
LONE_KAFKA = {
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
}


def call(client: Client, key: int, version: int, body: bytes) -> bytes:
    """For a reply that begins with its error. Asks until that is 0, and gives the rest."""
    reply = b""

    def succeeds() -> bool:
        nonlocal reply
        client.send(request(key, version, body))
        reply = client.receive()
        return reply[:2] == bytes(2)

    seconds_until(succeeds, time.perf_counter())
    return reply[2:]


def take_string(data: bytes) -> tuple[str, bytes]:
    end = 2 + struct.unpack_from(">h", data)[0]
    return data[2:end].decode(), data[end:]


def read_as_new_group(port: int) -> None:
    """What a consumer does, but with next to no pause before a retry."""
    subscription = struct.pack(">hi", 0, 1) + string(TOPIC) + struct.pack(">i", -1)
    assignment = struct.pack(">h", 0) + one_partition(TOPIC, 0) + struct.pack(">i", -1)
    protocols = struct.pack(">i", 1) + string("range") + protocol.sized(subscription)
    join = struct.pack(">ii", 45_000, 300_000) + string("") + string("consumer") + protocols
    with Client(port) as client:
        call(client, FIND_COORDINATOR, 0, string(GROUP))
        joined = call(client, JOIN_GROUP, 1, string(GROUP) + join)
        leader, _ = take_string(take_string(joined[4:])[1])
        shares = struct.pack(">i", 1) + string(leader) + protocol.sized(assignment)
        synced = call(client, SYNC_GROUP, 0, string(GROUP) + joined[:4] + string(leader) + shares)
        assert synced == protocol.sized(assignment)
        client.send(request(OFFSET_FETCH, 1, string(GROUP) + one_partition(TOPIC, 0)))
        assert client.receive().endswith(struct.pack(">qhh", -1, 0, 0))
        assert client.fetch(TOPIC, 0).batches


def first_record_ms(server: Server) -> float:
    """On a directory that has the topic, and has never seen a group."""
    server.process.stop()
    shutil.rmtree(server.data)
    shutil.copytree(f"{server.data}-unused", server.data)
    os.sync()
    start = time.perf_counter()
    server.start()
    read_as_new_group(server.port)
    return 1000 * (time.perf_counter() - start)


def commit_rate(home: Path, connections: int, server: Server) -> float:
    """Each connection awaits its answer before it commits again."""
    nobody = string(GROUP + "-commits") + struct.pack(">i", -1) + string("") + struct.pack(">q", -1)
    body = nobody + one_partition(TOPIC, 0) + struct.pack(">q", 1) + string("")
    frame = home / "request"
    frame.write_bytes(request(OFFSET_COMMIT, 2, body))
    with Client(server.port) as client:

        def is_served() -> bool:
            client.send(frame.read_bytes())
            return client.receive().endswith(bytes(2))

        seconds_until(is_served, time.perf_counter())
    error_at = 8 + len(one_partition(TOPIC, 0))
    return traffic("produce", server.port, frame, error_at, connections, SECONDS)[1]


def transaction_rate(producers: int, server: Server) -> float:
    return ask_java("transactions", server.address, TOPIC, producers, SECONDS)


def measure_coordinator(home: Path, figures: Figures) -> None:
    servers: list[Server] = [RepldServer(home / "repld")]
    if JAVA:
        cluster = KafkaCluster(home, settings={**KAFKA_SETTINGS, **LONE_KAFKA})
        servers.append(KafkaServer(cluster.nodes[0]))
    for server in servers:
        server.start()
        server.add_topic(TOPIC, 1)
        fill(server.port, TOPIC, batch_of(1), 1)
        server.process.stop()
        shutil.copytree(server.data, f"{server.data}-unused")
    figures.compare("first record of a group", "ms", each(servers, first_record_ms), 2, warm_ups=0)
    # Kafka has just restarted, so the heavier load goes first, and runs while Java compiles.
    long_warm_up = sized(1, 3)
    for count, warm_ups in (64, long_warm_up), (1, 1):
        sides = each(servers, partial(commit_rate, home, count))
        figures.compare(f"offset commits, {count}", "commits/s", sides, 2, warm_ups)
    for count, warm_ups in ((16, long_warm_up), (1, 1)) if JAVA else ():
        sides = each(servers, partial(transaction_rate, count))
        figures.compare(f"transactions, {count}", "transactions/s", sides, 2, warm_ups)
