"""One server: starting, memory, kcat's traffic, fsync, idle fetches and recovery."""

from __future__ import annotations

import random
import shutil
import struct
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bench.figures import LIBREPL, Figures, sized
from bench.servers import (
    GB,
    MB,
    KafkaServer,
    RepldServer,
    Server,
    batch_of,
    end_offset,
    produce_in_step,
    started_servers,
    traffic,
    wait_until_led,
    write_back,
)
from bench.targets import LIVE_HEAP
from harness.process import PATIENCE_SECONDS, run, wait_until
from harness.protocol import FETCH, Client, fill, request, string

KCAT_RECORDS = sized(8, 1000) * MB // 110
KCAT_PRODUCER = ["-Xacks=1", "-Xbatch.num.messages=150", "-Xlinger.ms=50"]
# By default librdkafka idles for a second whenever its queue is full.
KCAT_CONSUMER = ["-Xqueued.min.messages=10000000", "-Xfetch.wait.max.ms=10"]
FSYNC_SECONDS = sized(0.1, 2.0)
SESSION_SIZES = sized((10, 30, 90), (100, 1000, 9000))
SESSION_LABELS = ("100", "1,000", "9,000")
# One request creates fewer than 10,000 partitions in Kafka.
IDLE_TOPICS = {"idle": SESSION_SIZES[-1], "rest": SESSION_SIZES[-1] // 9}
RECOVERED_LOGS, RECOVERED_BYTES = 8, sized(4, 512) * MB


def each(servers: Sequence[Server], run: Callable[..., float]) -> dict[str, Callable[[], float]]:
    return {server.name: partial(run, server) for server in servers}


def restart_ms(server: Server) -> float:
    server.process.stop()
    return 1000 * server.start()


def compare_memory(work: str, servers: Sequence[Server], figures: Figures) -> None:
    for server in servers:
        figures.summarize(work, server.name, "MB", [server.resident_mb()])
        if isinstance(server, KafkaServer):
            figures.summarize(work, LIVE_HEAP, "MB", [server.live_heap_mb()])


def stored_bytes(server: Server, topic: str) -> int:
    return sum(path.stat().st_size for path in server.segment(topic).parent.glob("*.log"))


def cpu_to_take(server: Server, topic: str, records: int, produce: Callable[[], object]) -> float:
    """For a gigabyte, until the records are committed, which with acks=1 follows the answer."""
    before = stored_bytes(server, topic)
    with Client(server.port) as client:
        first = end_offset(client, topic)
        assert first is not None

        def take() -> None:
            produce()
            wait_until(lambda: end_offset(client, topic) == first + records, "all is committed")

        seconds = server.cpu_seconds_of(take)
    return seconds * GB / (stored_bytes(server, topic) - before)


def take_from_kcat(lines: Path, server: Server) -> float:
    command = ["kcat", "-P", "-b", server.address, "-tkcat", *KCAT_PRODUCER, "-l", lines]
    return cpu_to_take(server, "kcat", KCAT_RECORDS, lambda: run(command))


def serve_to_kcat(size: int, server: Server) -> float:
    command = ["kcat", "-C", "-b", server.address, "-tserved", "-obeginning", "-e", "-q"]
    command += [*KCAT_CONSUMER, "-Xcheck.crcs=true", "-f", "."]

    def consume() -> None:
        dots = subprocess.check_output(command, timeout=PATIENCE_SECONDS)
        with Client(server.port) as client:
            assert len(dots) == end_offset(client, "served")

    return server.cpu_seconds_of(consume) * GB / size


def compare_kcat(home: Path, servers: Sequence[Server], figures: Figures) -> None:
    records = batch_of(150)
    count = KCAT_RECORDS // 150
    for server in servers:
        server.add_topic("kcat", 1)
        server.add_topic("served", 1)
        fill(server.port, "served", records, count)
    write_back(home)
    size = count * len(records)
    sides = each(servers, partial(serve_to_kcat, size))
    sides["sendfile"] = lambda: traffic("send", servers[0].segment("served"))[0] * GB / size
    figures.compare("serve to kcat", "s/GB", sides, 3, warm_ups=sized(0, 3))

    lines = home / "lines"
    lines.write_text(f"{random.Random(1).randbytes(50).hex()}\n" * KCAT_RECORDS)
    sides = each(servers, partial(take_from_kcat, lines))
    figures.compare("take from kcat", "s/GB", sides, 3, warm_ups=sized(0, 3))


def compare_fsync(home: Path, servers: Sequence[Server], figures: Figures) -> None:
    def rate(connections: int, server: Server) -> float:
        return produce_in_step(server.port, "synced", connections, FSYNC_SECONDS, home)[0]

    for server in servers:
        # repld syncs before it answers acks=all in any case.
        is_kafka = isinstance(server, KafkaServer)
        server.add_topic("synced", 1, *(["flush.messages=1"] if is_kafka else []))
    write_back(home)
    sides = each(servers, partial(rate, 64))
    sides["one producer"] = partial(rate, 1, servers[0])
    figures.compare("64 producers with fsync", "acks/s", sides, 3)


def measure_server(home: Path, figures: Figures) -> None:
    servers = started_servers(home)
    figures.compare("start", "ms", each(servers, restart_ms), 3, warm_ups=0)
    compare_memory("resident, empty", servers, figures)
    compare_kcat(home, servers, figures)
    compare_fsync(home, servers, figures)


class IdleSession:
    """A consumer's fetch session, version 11, in which nothing ever changes."""

    def __init__(self, server: Server, partitions: int) -> None:
        self.server = server
        self.client = Client(server.port)
        self.id = self.epoch = 0
        wanted = [struct.pack(">iiqqi", index, -1, 0, -1, MB) for index in range(partitions)]
        topic = string("idle") + struct.pack(">i", partitions) + b"".join(wanted)
        reply = self._fetch(struct.pack(">i", 1) + topic)
        self.id = struct.unpack_from(">i", reply, 6)[0]
        assert self.id and reply[14:].startswith(topic[:10])

    def _fetch(self, topics: bytes) -> bytes:
        head = struct.pack(">iiiibii", -1, 0, 1, MB, 0, self.id, self.epoch)
        self.client.send(request(FETCH, 11, head + topics + bytes(4) + string("")))
        self.epoch += 1
        return self.client.receive()

    def cpu_us(self, count: int) -> float:
        unchanged = struct.pack(">ihii", 0, 0, self.id, 0)

        def fetch_all() -> None:
            for _ in range(count):
                assert self._fetch(bytes(4)) == unchanged

        return 1e6 * self.server.cpu_seconds_of(fetch_all) / count


def compare_idle_fetches(servers: Sequence[Server], figures: Figures) -> None:
    for partitions, label in zip(SESSION_SIZES, SESSION_LABELS, strict=True):
        sides: dict[str, Callable[[], float]] = {}
        for server in servers:
            count = 5000 if server.name == LIBREPL else 300_000 // partitions
            count = sized(20, 4 * count)
            sides[server.name] = partial(IdleSession(server, partitions).cpu_us, count)
        warm_ups = sized(1, 5) if partitions == SESSION_SIZES[0] else 1
        figures.compare(f"idle fetch, {label} partitions", "us", sides, 3, warm_ups)


def load_after_crash_ms(server: Server) -> float:
    """Kafka is charged only what it reports for loading the logs, not its start or its election."""
    server.process.kill()
    if isinstance(server, KafkaServer):
        server.launch()
        pattern = r"Loaded (\d+) logs in (\d+) ?ms \(unclean"
        logs, milliseconds = server.process.wait_for_output(pattern).groups()
        server.process.kill()
        assert int(logs) == sum(IDLE_TOPICS.values())
        return float(milliseconds)
    seconds = server.start()
    with Client(server.port) as client:
        for topic, partitions in IDLE_TOPICS.items():
            assert all(end_offset(client, topic, index) == 0 for index in range(partitions))
    return 1000 * seconds


def measure_partitions(home: Path, figures: Figures) -> None:
    servers = started_servers(home)
    for server in servers:
        for topic, partitions in IDLE_TOPICS.items():
            server.add_topic(topic, partitions)
    write_back(home)
    compare_idle_fetches(servers, figures)
    compare_memory("resident, 10,000 partitions", servers, figures)
    for server in servers:
        server.process.kill()
    figures.compare("load after a crash", "ms", each(servers, load_after_crash_ms), 3, warm_ups=0)


def measure_threads(home: Path, figures: Figures) -> None:
    """Recovery of several logs, from repld's start to its first answer."""
    records = batch_of(10)
    count = RECOVERED_BYTES // len(records)
    segment = b"".join(struct.pack(">q", 10 * index) + records[8:] for index in range(count))
    for partition in range(RECOVERED_LOGS):
        (home / f"segment-{partition}").write_bytes(segment)
    write_back(home)

    def rate(threads: int) -> float:
        server = RepldServer(home / "repld", f"--set=num.recovery.threads.per.data.dir={threads}")
        for partition in range(RECOVERED_LOGS):
            server.segment("t", partition).parent.mkdir(parents=True)
            server.segment("t", partition).hardlink_to(home / f"segment-{partition}")
        seconds = server.start()
        wait_until_led(server.port, "t", RECOVERED_LOGS)
        with Client(server.port) as client:
            assert all(end_offset(client, "t", at) == 10 * count for at in range(RECOVERED_LOGS))
        server.process.kill()
        shutil.rmtree(server.data)
        return RECOVERED_LOGS * len(segment) / MB / seconds

    sides = {LIBREPL: partial(rate, 2), "one thread": partial(rate, 1)}
    figures.compare("recovery on two threads", "MB/s", sides, 5)
