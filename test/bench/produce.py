"""What producers do by default: acks=all, with keys spread over the partitions."""

from __future__ import annotations

import os
import struct
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bench.figures import KAFKA, LIBREPL, Figures, sized
from bench.jvm import JAVA, ask_java
from bench.servers import (
    RepldServer,
    Server,
    batch_of,
    end_offset,
    kafka_servers,
    seconds_until,
    started_servers,
    traffic,
    wait_until_led,
    write_back,
)
from bench.targets import FLUSHING
from harness.process import PATIENCE_SECONDS, Process, wait_until
from harness.protocol import PRODUCE, Client, request, string
from harness.protocol import sized as with_length
from harness.tools import BUILD

SHAPES = {"1 partition": 1, "100 partitions": sized(3, 100), "1,000 partitions": sized(9, 1000)}
RECORDS_PER_BATCH = 9
IN_FLIGHT = 5
FULL_LOAD_SECONDS = sized(0.1, 2.0)
STEADY_SECONDS, STEADY_RATE = sized(0.2, 10.0), 5000
TWO_IN_SYNC = "min.insync.replicas=2"


def end_offsets(server: Server, topic: str, partitions: int) -> list[int | None]:
    with Client(server.port) as client:
        return [end_offset(client, topic, index) for index in range(partitions)]


def write_request(home: Path, topic: str, partitions: int) -> Path:
    """A Produce request with a batch of 1 KB for every partition."""
    records = with_length(batch_of(RECORDS_PER_BATCH))
    body = struct.pack(">hhii", -1, -1, int(PATIENCE_SECONDS * 1000), 1) + string(topic)
    body += struct.pack(">i", partitions)
    body += b"".join(struct.pack(">i", index) + records for index in range(partitions))
    (home / "request").write_bytes(request(PRODUCE, 7, body))
    return home / "request"


def batch_rate(home: Path, partitions: int, server: Server, topic: str) -> float:
    frame = write_request(home, topic, partitions)
    before = end_offsets(server, topic, partitions)[0]
    write_back(home)
    count, rate = traffic("pipeline", server.port, frame, IN_FLIGHT, FULL_LOAD_SECONDS)
    assert before is not None
    assert set(end_offsets(server, topic, partitions)) == {before + count * RECORDS_PER_BATCH}
    return rate * partitions


def record_rate(home: Path, server: Server, topic: str) -> float:
    write_back(home)
    return ask_java("produce", server.address, topic, FULL_LOAD_SECONDS)


def compare_steady(
    home: Path, servers: Sequence[Server], topic: str, shape: str, figures: Figures
) -> None:
    waits: dict[str, list[float]] = {server.name: [] for server in servers}

    def cpu_seconds(server: Server) -> float:
        def produce() -> None:
            words = [server.address, topic, STEADY_SECONDS, STEADY_RATE]
            waits[server.name].append(ask_java("produce steadily", *words))

        write_back(home)
        return server.cpu_seconds_of(produce)

    sides = {server.name: partial(cpu_seconds, server) for server in servers}
    figures.compare(f"steady producer's CPU, {shape}", "s", sides, 3, warm_ups=0)
    for side, samples in waits.items():
        figures.summarize(f"steady producer's wait, {shape}", side, "ms", samples)


def measure_produce(home: Path, figures: Figures) -> None:
    servers = started_servers(home)
    for shape, partitions in SHAPES.items():
        topic, flushed = f"t{partitions}", f"flushed{partitions}"
        places = {server.name: (server, topic) for server in servers}
        for server in servers:
            server.add_topic(topic, partitions)
        if JAVA:
            servers[1].add_topic(flushed, partitions, "flush.messages=1")
            places[FLUSHING] = (servers[1], flushed)
        # The first shape also warms Kafka's compilers.
        warm_ups = sized(0, 4 if partitions == 1 else 1)
        sides = {side: partial(batch_rate, home, partitions, *at) for side, at in places.items()}
        figures.compare(f"batches for every partition, {shape}", "batches/s", sides, 3, warm_ups)
        if JAVA:
            sides = {side: partial(record_rate, home, *at) for side, at in places.items()}
            figures.compare(f"default producer, {shape}", "records/s", sides, 3, warm_ups)
            compare_steady(home, servers, topic, shape, figures)


def repld_replicas(home: Path, topic: str, partitions: int) -> Server:
    leader = RepldServer(home / "leader", f"--topic={topic}:{partitions}", f"--set={TWO_IN_SYNC}")
    leader.start()
    for node_id in (1, 2):
        flags = ["--follow", leader.address, f"--node-id={node_id}"]
        RepldServer(home / f"follower-{node_id}", *flags).start()
    wait_until(
        lambda: all(
            leader.node.gauge("in_sync_replicas", topic, at) == 3 for at in (0, partitions - 1)
        ),
        "both followers are in sync",
    )
    return leader


def kafka_replicas(home: Path, topic: str, partitions: int) -> Server:
    brokers = kafka_servers(home, 3)
    for broker in brokers:
        broker.launch()
    for broker in brokers:
        broker.wait_until_answering()
    # Broker 1 is busy as the controller.
    ask_java("create", brokers[0].address, topic, partitions, "2,3,1", TWO_IN_SYNC)
    wait_until_led(brokers[1].port, topic, partitions)
    return brokers[1]


def measure_replicated(home: Path, figures: Figures) -> None:
    """Needs Java, for the producer."""
    if not JAVA:
        return
    partitions = SHAPES["100 partitions"]
    leaders = {
        LIBREPL: repld_replicas(home, "t", partitions),
        KAFKA: kafka_replicas(home, "t", partitions),
    }
    sides = {side: partial(record_rate, home, leader, "t") for side, leader in leaders.items()}
    figures.compare("default producer, three replicas", "records/s", sides, 3, sized(0, 8))


def evict(data: Path) -> None:
    """Puts the files on the disk, and takes their pages out of the cache."""
    os.sync()
    for path in data.rglob("*"):
        if path.is_file():
            with path.open() as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def restart_after_kill_ms(home: Path, partitions: int, server: Server) -> float:
    frame = write_request(home, "t", partitions)
    goal = (end_offsets(server, "t", 1)[0] or 0) + sized(5, 200) * RECORDS_PER_BATCH
    words = ["pipeline", server.port, frame, IN_FLIGHT, PATIENCE_SECONDS]
    load = Process([BUILD / "bench/traffic", *words], home / "load.log")
    seconds_until(lambda: (end_offsets(server, "t", 1)[0] or 0) >= goal, time.perf_counter())
    server.process.kill()
    load.kill()
    evict(server.data)
    start = time.perf_counter()
    server.start()
    wait_until_led(server.port, "t", partitions)
    seconds = time.perf_counter() - start
    answered = goal - IN_FLIGHT * RECORDS_PER_BATCH
    assert all(end and end >= answered for end in end_offsets(server, "t", partitions))
    return 1000 * seconds


def measure_restart(home: Path, figures: Figures) -> None:
    partitions = SHAPES["1,000 partitions"]
    sides: dict[str, Callable[[], float]] = {}
    for server in started_servers(home):
        server.add_topic("t", partitions)
        sides[server.name] = partial(restart_after_kill_ms, home, partitions, server)
    figures.compare("serving after a kill", "ms", sides, 3, warm_ups=0)
