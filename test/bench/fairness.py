"""A light client's worst wait, beside loads that could stall a server with one owner thread."""

from __future__ import annotations

import os
import struct
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

from bench.figures import LIBREPL, Figures, rounds, sized
from bench.servers import MB, NO_SETTING, RepldServer, batch_of, wait_until_led
from bench.targets import OWNER_CPU
from harness import protocol
from harness.process import PATIENCE_SECONDS, wait_until
from harness.protocol import (
    Client,
    crc32c,
    fetch_request,
    fill,
    one_partition,
    produce_request,
    request,
    string,
    varint,
)
from harness.tools import BUILD

LOAD_SECONDS = sized(0.2, 1.0)
SYNCED_PARTITIONS = sized(150, 1507)
MANY_PARTITIONS = sized(500, 20_000)
CREATED_PARTITIONS = sized(100, 1000)
TIERED_PARTITIONS = 20
ZSTD, MESSAGE_TOO_LARGE = 4, 10


class Light:
    """A client that repeats one small request, and the loads that it is measured beside."""

    def __init__(self, server: RepldServer, figures: Figures, acks: int | None = 1) -> None:
        """With acks of None it asks for ApiVersions, which every kind of node answers."""
        self.server, self.figures = server, figures
        self.frame = server.data.with_name("request")
        if acks is None:
            self.frame.write_bytes(request(protocol.API_VERSIONS, 0, b""))
            self.error_at = 8
        else:
            self.frame.write_bytes(produce_request("light", batch_of(1), acks=acks))
            self.error_at = 8 + len(one_partition("light", 0))

    def _worst(self, load: Callable[[], object]) -> list[float]:
        words = [self.server.port, self.frame, self.error_at, self.server.process.popen.pid]
        command = [str(word) for word in (BUILD / "bench/traffic", "probe", *words)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as probe:
            assert probe.stdout and probe.stdout.readline() == b"started\n"
            load()
            output = probe.communicate(timeout=PATIENCE_SECONDS)[0]
        assert probe.returncode == 0
        return [float(word) for word in output.split()]

    def beside(self, name: str, load: Callable[[], object], count: int = 3) -> None:
        waits, cpu = zip(*(self._worst(load) for _ in range(count)), strict=True)
        self.figures.summarize(f"worst wait, {name}", LIBREPL, "ms", waits)
        self.figures.summarize(f"worst wait, {name}", OWNER_CPU, "ms", cpu)


def started(home: Path, topic: str, partitions: int, *flags: object) -> RepldServer:
    topics = ["--topic=light:1", f"--topic={topic}:{partitions}"]
    server = RepldServer(home / topic, *topics, f"--set={NO_SETTING}", *flags)
    server.start()
    wait_until_led(server.port, "light", 1)
    wait_until_led(server.port, topic, partitions)
    return server


def lay_out(home: Path, topic: str, partitions: int) -> None:
    """Copies an empty partition, which saves the syncs of creating each."""
    server = started(home, topic, 1)
    server.process.kill()
    files = {path.name: path.read_bytes() for path in server.segment(topic).parent.iterdir()}
    for index in range(1, partitions):
        folder = server.segment(topic, index).parent
        folder.mkdir()
        for name in (server.segment(topic).name, "partition.metadata"):
            (folder / name).write_bytes(files[name])


def repeat(action: Callable[[], object]) -> None:
    end = time.monotonic() + LOAD_SECONDS
    while time.monotonic() < end:
        action()


def produce_to_each(port: int, topic: str, records: bytes, partitions: Sequence[int]) -> set[int]:
    """One request with acks=1. Gives the error codes."""
    head = struct.pack(">hhii", -1, 1, 0, 1) + string(topic) + struct.pack(">i", len(partitions))
    parts = b"".join(struct.pack(">i", index) + protocol.sized(records) for index in partitions)
    with Client(port) as client:
        client.send(request(protocol.PRODUCE, 7, head + parts))
        answers = client.receive()[8 + len(string(topic)) : -4]
    errors = [error for _, error, *_ in struct.iter_unpack(">ihqqq", answers)]
    assert len(errors) == len(partitions)
    return set(errors)


def zstd_zeros(count: int) -> bytes:
    """A batch of one record with that many zeros, in a frame of run-length blocks."""

    def block(kind: int, size: int, is_last: bool = False) -> bytes:
        return (size << 3 | kind << 1 | is_last).to_bytes(3, "little")

    raw, run, most = 0, 1, 128 << 10
    fields = bytes(3) + varint(-1) + varint(count)
    start = varint(len(fields) + count + 1) + fields
    frame = bytes.fromhex("28b52ffd0038") + block(raw, len(start)) + start
    # The last zero says that the record has no header.
    frame += (block(run, most) + b"\0") * (count // most)
    frame += block(run, count % most + 1, True) + b"\0"
    checked = struct.pack(">hiqqqhii", ZSTD, 0, 1, 1, -1, -1, -1, 1) + frame
    return bytes(8) + protocol.sized(struct.pack(">ibI", -1, 2, crc32c(checked)) + checked)


def measure_requests(home: Path, figures: Figures) -> None:
    server = started(home, "loaded", 100)
    bomb = zstd_zeros(250 * MB)

    def expand() -> None:
        assert produce_to_each(server.port, "loaded", bomb, range(100)) == {0, MESSAGE_TOO_LARGE}

    def close_behind_fetches() -> None:
        waiting = fetch_request("loaded", 0, partition=99, wait_ms=600_000)
        before = server.node.metrics()["connections"]
        for _ in range(sized(50, 500)):
            with Client(server.port) as client:
                client.send(waiting + request(protocol.API_VERSIONS, 0, b""))
        wait_until(lambda: server.node.metrics()["connections"] <= before + 1, "they are gone", 20)

    def ask_for_ids(clients: Sequence[Client]) -> None:
        frame = request(protocol.INIT_PRODUCER_ID, 0, struct.pack(">hi", -1, 0))
        for client in clients:
            client.send(frame * 500)
        replies = [client.receive() for client in clients for _ in range(500)]
        assert len(set(replies)) == len(replies) and all(r[4:6] == bytes(2) for r in replies)

    light = Light(server, figures)
    light.beside("zstd", expand, rounds(3))
    light.beside("closing", close_behind_fetches, rounds(3))
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(server.port)) for _ in range(4)]
        light.beside("producer ids", partial(repeat, partial(ask_for_ids, clients)), rounds(3))
    server.process.kill()


def measure_syncs(home: Path, figures: Figures) -> None:
    lay_out(home, "synced", SYNCED_PARTITIONS)
    server = started(home, "synced", SYNCED_PARTITIONS, "--set=repl.sync.interval.ms=100")

    def write_to_all() -> None:
        assert produce_to_each(server.port, "synced", batch_of(1), range(SYNCED_PARTITIONS)) == {0}
        time.sleep(0.1)

    Light(server, figures, acks=-1).beside("syncs", partial(repeat, write_to_all), rounds(3))
    synced = (server.node.gauge("durable_offset", "synced", index) for index in range(20))
    assert any(synced)
    server.process.kill()


def measure_hung_tier(home: Path, figures: Figures) -> None:
    settings = ["segment.bytes=1048576", "remote.log.manager.task.interval.ms=100"]
    flags = [f"--tier=file:{home}/hung-tier", *(f"--set={setting}" for setting in settings)]
    with patch.dict(os.environ, LD_PRELOAD=str(BUILD / "bench/hang.so")):
        server = started(home, "tiered", TIERED_PARTITIONS, *flags)
    for index in range(TIERED_PARTITIONS):
        fill(server.port, "tiered", batch_of(150), 70, index)
    server.process.wait_for_output("a put hangs")
    wait = partial(time.sleep, LOAD_SECONDS)
    Light(server, figures, acks=-1).beside("hung tier", wait, rounds(3))
    server.process.kill()


def measure_descriptors(home: Path, figures: Figures) -> None:
    lay_out(home, "many", MANY_PARTITIONS)
    server = started(home, "many", MANY_PARTITIONS, f"--set=repl.max.open.files={sized(64, 512)}")

    def write_to_all() -> None:
        assert produce_to_each(server.port, "many", batch_of(1), range(MANY_PARTITIONS)) == {0}

    Light(server, figures).beside("descriptors", write_to_all, 1)
    server.process.kill()


def measure_creation(home: Path, figures: Figures) -> None:
    """A leader takes its topics at the start, so it is its follower that meets a new one."""
    leader = started(home, "leader", 1)
    quick = ["--set=repl.discovery.interval.ms=100", "--set=reconnect.backoff.max.ms=100"]
    follower = RepldServer(home / "follower", f"--follow={leader.address}", "--node-id=1", *quick)
    follower.start()

    def create() -> None:
        topic = f"new{len(leader.flags)}"
        leader.add_topic(topic, CREATED_PARTITIONS)
        last = CREATED_PARTITIONS - 1
        fill(leader.port, topic, batch_of(1), 1, last)
        copy = follower.segment(topic, last)
        wait_until(lambda: copy.exists() and copy.stat().st_size, "the follower has the topic")

    Light(follower, figures, acks=None).beside("creation", create, 1)


def measure_fairness(home: Path, figures: Figures) -> None:
    measure_requests(home, figures)
    measure_syncs(home, figures)
    measure_hung_tier(home, figures)
    measure_creation(home, figures)
    measure_descriptors(home, figures)
