"""Bad and greedy clients get a refusal in bounded memory, and harm no other connection."""

from __future__ import annotations

import contextlib
import random
import re
import resource
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.process import Process, free_port
from harness.protocol import (
    API_VERSIONS,
    GZIP,
    METADATA,
    Client,
    batch,
    fetch_request,
    fill,
    produce_request,
    request,
    sized,
)
from harness.repld import Repld
from harness.tools import BUILD

MIB = 1 << 20
STORAGE_ERROR = 56
# Sanitizers keep freed memory for a while, which would hide the server's own use.
LEAN = {"ASAN_OPTIONS": "quarantine_size_mb=1"}


def peak_bytes(node: Repld) -> int:
    status = Path(f"/proc/{node.process.popen.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+) kB", status)[0]) * 1024


@pytest.fixture
def node(tmp_path: Path) -> Iterator[Repld]:
    """A server that must stay small, serve a bystander, and stop cleanly, whatever the test did."""
    settings = {
        "repl.connections.max.buffer.bytes": 4 * MIB,
        "repl.max.decompressed.batch.bytes": 4 * MIB,
    }
    server = Repld(tmp_path / "a", settings).start("--topic", "t", "--topic", "calm", env=LEAN)
    at_start = peak_bytes(server)
    with Client(server.port) as bystander:
        yield server
        assert bystander.produce("calm", batch([b"still served"])) == (0, 0)
    assert peak_bytes(server) - at_start < 48 * MIB
    server.stop()


@pytest.mark.parametrize(
    "data",
    [
        struct.pack(">i", 100 * MIB + 1),
        struct.pack(">i", -1),
        b"GET / HTTP/1.1\r\n\r\n",
        sized(b"\0\3"),
        request(METADATA, 1, struct.pack(">i", 2**31 - 1)),
        request(METADATA, 1, struct.pack(">ih", 1, 500) + b"short"),
        request(9999, 0, b""),
    ],
    ids=["too long", "negative", "http", "cut header", "huge array", "cut name", "unknown key"],
)
def test_a_malformed_request_is_hung_up_on(node: Repld, data: bytes) -> None:
    with Client(node.port) as client:
        client.send(data)
        assert client.is_hung_up()
    node.process.wait_for_output(r"warning: closing the connection with 127.0.0.1 port \d+: \w+")
    assert node.metrics()["bad_requests_total"] == 1


def test_garbled_requests_never_stop_it(node: Repld) -> None:
    chance = random.Random(1)
    models = [produce_request("t", batch([b"x"] * 3), acks=1), fetch_request("t", 0)]
    for _ in range(500):
        frame = bytearray(chance.choice(models))
        frame[chance.randrange(4, len(frame))] = chance.choice([0, 1, 0x7F, 0x80, 0xFF])
        with Client(node.port) as client:
            client.send(bytes(frame))
    node.process.wait_until(lambda: node.metrics()["bad_requests_total"] > 20, "it refuses some")


def test_a_decompression_bomb_is_refused(node: Repld) -> None:
    with Client(node.port) as client:
        assert client.produce("t", batch([bytes(128 * MIB)], GZIP)).error != 0
        assert client.produce("t", batch([bytes(MIB)], GZIP)) == (0, 0)


def test_requests_that_are_announced_and_never_sent_take_no_memory(node: Repld) -> None:
    with contextlib.ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(Client(node.port)).send(struct.pack(">i", 100 * MIB) + b"\0")
        with Client(node.port) as client:
            assert client.produce("t", batch([bytes(200_000)])) == (0, 0)


def test_a_request_behind_an_endless_poll_holds_neither_memory_nor_its_socket(
    tmp_path: Path,
) -> None:
    node = Repld(tmp_path / "a", {"repl.connections.max.buffer.bytes": 15_000})
    node.start("--topic", "t", "--topic", "quiet")
    endless = fetch_request("quiet", 0, wait_ms=2**31 - 1)
    large = batch([bytes(20_000)])
    with Client(node.port) as departing:
        departing.send(endless + request(API_VERSIONS, 0, b""))
    with Client(node.port) as holder, Client(node.port) as other:
        holder.send(endless + produce_request("t", large))
        first = other.produce("t", large)
        assert holder.receive_fetched() == (0, 0, [])
        assert {first, holder.receive_produced()} == {(0, 0), (0, 1)}
    node.process.wait_until(lambda: node.metrics()["connections"] == 0, "they are gone")


@pytest.mark.parametrize("value_bytes", [1, 20_000], ids=["small", "fills the buffer"])
@pytest.mark.parametrize("reset", [False, True], ids=["closes", "resets"])
def test_a_client_that_leaves_behind_waiting_fetches_loses_no_record_and_keeps_no_socket(
    tmp_path: Path, value_bytes: int, reset: bool
) -> None:
    node = Repld(tmp_path / "a").start("--topic", "t", "--topic", "quiet")
    records = batch([bytes(value_bytes)])
    fill(node.port, "t", records, 1)
    fill(node.port, "quiet", records, 1)
    endless = fetch_request("quiet", 1, wait_ms=2**31 - 1)
    with Client(node.port) as departing:
        departing.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        linger = struct.pack("ii", reset, 0)
        departing.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        assert departing.answers()
        departing.send((endless + produce_request("t", records, acks=0)) * 3)
    node.process.wait_until(lambda: node.metrics()["connections"] == 0, "it is gone")
    with Client(node.port) as other:
        assert other.produce("t", records) == (0, 4)


def test_clients_that_never_read_cannot_fill_the_memory(node: Repld) -> None:
    records = batch([bytes(100_000)])
    fill(node.port, "t", records, 99)
    # Consumers see records once they are committed, which only acks=all waits for.
    with Client(node.port) as producer:
        assert producer.produce("t", records) == (0, 99)
    with contextlib.ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(Client(node.port)).send(fetch_request("t", 0) * 200)
        with Client(node.port) as reader:
            assert len(reader.fetch("t", 0).batches) == 100
        assert node.metrics()["requests_total"] < 100 + 40 * 20


def test_thousands_of_idle_clients_leave_descriptors_for_logs_and_peers(tmp_path: Path) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    node = Repld(tmp_path / "a", {"repl.peers": "", "segment.bytes": 1000})
    node.start("--topic", "t", wrapper=["prlimit", "--nofile=4096"], env=LEAN)
    at_start = peak_bytes(node)
    with Client(node.port) as early, contextlib.ExitStack() as stack:
        idle = [stack.enter_context(Client(node.port)) for _ in range(3000)]
        assert idle[-1].is_hung_up()
        assert node.metrics()["connections"] == 1536
        for offset in range(20):
            assert early.produce("t", batch([bytes(600)])) == (0, offset)
        assert peak_bytes(node) - at_start < 16 * MIB
    node.process.wait_until(lambda: node.metrics()["connections"] == 0, "they are gone")
    with Client(node.port) as late:
        assert late.answers()
    assert node.process.output().count("too many connections") < 1000


@pytest.mark.parametrize("setting", ["max.connections", "max.connections.per.ip"])
def test_a_limit_on_connections_holds(tmp_path: Path, setting: str) -> None:
    node = Repld(tmp_path / "a", {setting: 2}).start()
    with Client(node.port) as first, Client(node.port) as second, Client(node.port) as third:
        assert third.is_hung_up()
        assert first.answers()
        assert second.answers()
    node.process.wait_for_output(setting)


@pytest.mark.parametrize(("usual", "own"), [(100, "[::1]:9,127.0.0.1:1"), (0, "localhost:1,::1:0")])
def test_an_address_has_its_own_limit(tmp_path: Path, usual: int, own: str) -> None:
    limits = {"max.connections.per.ip": usual, "max.connections.per.ip.overrides": own}
    node = Repld(tmp_path / "a", limits).start()
    with Client(node.port) as first, Client(node.port) as second:
        assert second.is_hung_up()
        assert first.answers()


def test_a_full_disk_is_reported_and_loses_nothing(tmp_path: Path) -> None:
    node = Repld(tmp_path / "a").start("--topic", "t", wrapper=["prlimit", "--fsize=50000"])
    with Client(node.port) as client:
        errors = [client.produce("t", batch([bytes(9000)])).error for _ in range(7)]
    assert errors == [0] * 5 + [STORAGE_ERROR] * 2
    node.process.wait_for_output(r"t-0/0+\.log")
    node.kill()
    with Client(node.start().port) as client:
        assert client.produce("t", batch([b"room again"])) == (0, 5)


@pytest.mark.parametrize("offset", [0, 3])
def test_a_reader_on_a_slow_disk_delays_no_other(tmp_path: Path, offset: int) -> None:
    filler = Repld(tmp_path / "a").start("--topic", "slow", "--topic", "quick")
    fill(filler.port, "slow", batch([bytes(100_000)]), 5)
    filler.stop()
    port, gate = free_port(), tmp_path / "gate"
    server = Process(
        [BUILD / "tools/hooked_node", filler.data, "--lead", port, gate], tmp_path / "o"
    )
    server.wait_for_output("running")
    gate.touch()
    with Client(port) as behind, Client(port) as other:
        behind.send(fetch_request("slow", offset, wait_ms=100_000))
        server.wait_for_output("blocked")
        assert other.produce("quick", batch([b"now"])) == (0, 0)
        assert len(other.fetch("quick", 0).batches) == 1
        gate.unlink()
        assert len(behind.receive_fetched().batches) == 5 - offset
