"""examples/kv.c as three processes that are killed, paused and replaced while writes are out."""

from __future__ import annotations

import os
import select
import signal
import socket
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.process import PATIENCE_SECONDS, Process, free_port, port_is_open, run, wait_until
from harness.tools import BUILD

KV = BUILD / "examples/kv"
FULL = bool(os.environ.get("FULL"))
BURST = 12


def answer_on(line: socket.socket, seconds: float) -> str | None:
    return line.recv(4096).decode().strip() if select.select([line], [], [], seconds)[0] else None


class Replica:
    process: Process

    def __init__(self, home: Path, number: int) -> None:
        self.home, self.number = home, number
        self.door, self.port, self.metrics_port = free_port(), free_port(), free_port()

    def start(self, *words: str) -> None:
        settings = {
            "log.dirs": self.home / str(self.number),
            "node.id": self.number,
            "listeners": f"PLAINTEXT://127.0.0.1:{self.port}",
            "repl.peers": "127.0.0.1",
            "repl.metrics.listener": f"127.0.0.1:{self.metrics_port}",
        }
        command = [KV, self.door, *words, *(f"{name}={text}" for name, text in settings.items())]
        self.process = Process(command, self.home / f"{self.number}.log")
        self.process.wait_until(lambda: port_is_open(self.metrics_port), "it listens")

    def follow(self, leader: Replica) -> None:
        self.start(f"repl.follow=127.0.0.1:{leader.port}")

    def send(self, text: str) -> socket.socket:
        """A socket for each request, so that a late answer is never taken for another's."""
        line = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        line.bind(("127.0.0.1", 0))
        line.sendto(text.encode(), ("127.0.0.1", self.door))
        return line

    def ask(self, text: str) -> str:
        with self.send(text) as line:
            answer = answer_on(line, PATIENCE_SECONDS)
        assert answer is not None, self.process.output()
        return answer

    def wait_for(self, request: str, start: str) -> None:
        self.process.wait_until(lambda: self.ask(request).startswith(start), f"{request}: {start}")

    def has_isr_of(self, count: int) -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://127.0.0.1:{self.metrics_port}/metrics"
        with direct.open(url, timeout=PATIENCE_SECONDS) as page:
            return b'in_sync_replicas{topic="kv",partition="0"} %d\n' % count in page.read()


class Cluster:
    """Each put has a key of its own, so the table shows which of them were committed."""

    def __init__(self, home: Path) -> None:
        self.replicas = [Replica(home, number) for number in (1, 2, 3)]
        self.lines: dict[str, socket.socket] = {}
        self.barriers = 0
        self.leader = self.replicas[0]

    @property
    def followers(self) -> list[Replica]:
        return [replica for replica in self.replicas if replica is not self.leader]

    def lead(self, leader: Replica, *flags: str) -> None:
        self.leader = leader
        leader.start(*flags)

    def burst(self, replica: Replica) -> list[str]:
        keys = [f"key-{len(self.lines) + i}" for i in range(BURST)]
        for key in keys:
            self.lines[key] = replica.send(f"put {key} of {key}")
        return keys

    def barrier(self, *replicas: Replica) -> None:
        """Returns once these have applied all that was sent to the leader."""
        self.barriers += 1
        put = f"put barrier {self.barriers}"
        self.leader = wait_until(
            lambda: next((one for one in (self.leader, *replicas) if one.ask(put) == "ok"), None),
            "one of them takes a put",
        )
        for replica in replicas:
            replica.wait_for("get barrier", f"value {self.barriers}")

    def settle(self) -> None:
        self.barrier(*self.replicas)
        self.leader.process.wait_until(lambda: self.leader.has_isr_of(3), "all three are in sync")
        self.barrier(*self.replicas)

    def check(self) -> dict[str, str]:
        """Holds each answer to every replica's table, and returns the answers' first words."""
        self.settle()
        words = {}
        for key, line in self.lines.items():
            word = words[key] = (answer_on(line, 0) or "unknown").split(":")[0]
            (found,) = {replica.ask(f"get {key}") for replica in self.replicas}
            stored = f"value of {key}"
            assert found in {"ok": [stored], "failed": ["none"], "unknown": [stored, "none"]}[word]
        return words


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[Cluster]:
    made = Cluster(tmp_path)
    yield made
    for line in made.lines.values():
        line.close()


def kill_a_follower(cluster: Cluster) -> None:
    cluster.burst(cluster.leader)
    cluster.followers[0].process.kill()
    cluster.burst(cluster.leader)
    cluster.followers[0].follow(cluster.leader)


def pause_a_follower(cluster: Cluster) -> None:
    cluster.followers[1].process.send(signal.SIGSTOP)
    cluster.burst(cluster.leader)
    cluster.burst(cluster.followers[0])
    cluster.followers[1].process.send(signal.SIGCONT)


def kill_the_leader(cluster: Cluster) -> None:
    old, (heir, other) = cluster.leader, cluster.followers
    cluster.burst(old)
    old.ask("get barrier")
    cluster.burst(old)
    for replica in (old, heir, other):
        replica.process.kill()
    cluster.lead(heir, "--take-over")
    for follower in cluster.followers:
        follower.follow(heir)


def replace_a_paused_leader(cluster: Cluster) -> list[str]:
    """It wakes with writes at offsets that its heir has given to others. Returns their keys."""
    old, (heir, other) = cluster.leader, cluster.followers
    heir.process.kill()
    other.process.kill()
    doomed = cluster.burst(old)
    old.ask("get barrier")
    old.process.send(signal.SIGSTOP)
    cluster.lead(heir, "--take-over")
    other.follow(heir)
    cluster.barrier(other)
    cluster.burst(heir)
    doomed += cluster.burst(old)
    old.process.send(signal.SIGCONT)
    assert old.ask(f"get {doomed[0]}") == "none"
    if FULL:
        old.process.wait_until(lambda: old.has_isr_of(1), "it has given up on its followers")
    old.process.kill()
    old.follow(heir)
    return doomed


def test_no_acknowledged_write_is_lost_and_no_lost_one_is_acknowledged(cluster: Cluster) -> None:
    cluster.lead(cluster.replicas[0])
    for follower in cluster.followers:
        follower.follow(cluster.leader)
    cluster.settle()
    doomed = []
    for _ in range(4 if FULL else 1):
        for mishap in (kill_a_follower, pause_a_follower, kill_the_leader):
            mishap(cluster)
            cluster.settle()
        doomed += replace_a_paused_leader(cluster)
        cluster.settle()

    words = cluster.check()
    assert set(words.values()) == {"ok", "failed", "unknown"}
    assert {cluster.leader.ask(f"get {key}") for key in doomed} == {"none"}


def test_with_a_store_it_fails_over_by_itself(cluster: Cluster, tmp_path: Path) -> None:
    words = [f"repl.cluster.url=file:{tmp_path}/store", "broker.session.timeout.ms=2000"]
    for replica in cluster.replicas:
        replica.start(*words)
    cluster.settle()
    for number in (signal.SIGKILL, signal.SIGSTOP) * (4 if FULL else 1):
        old, heirs = cluster.leader, cluster.followers
        cluster.burst(heirs[0])
        cluster.burst(old)
        old.ask("get barrier")
        old.process.send(number)
        cluster.leader = heirs[0]
        cluster.barrier(*heirs)
        doomed = cluster.burst(old)
        kept = cluster.burst(cluster.leader)
        if number == signal.SIGKILL:
            old.process.wait()
            old.start(*words)
        else:
            old.process.send(signal.SIGCONT)
        cluster.settle()

    answers = cluster.check()
    assert {answers[key] for key in kept} == {"ok"}
    assert {cluster.leader.ask(f"get {key}") for key in doomed} == {"none"}


def test_the_last_put_of_a_key_counts_and_bad_requests_are_refused(tmp_path: Path) -> None:
    lone = Replica(tmp_path, 1)
    lone.start("min.insync.replicas=1")
    lone.wait_for("put color red", "ok")
    assert lone.ask("put color dark blue\r\n") == "ok"
    assert lone.ask("get color\n") == "value dark blue"
    for request in ("", "put color", "drop color", "put color a\0b", "put color " + "x" * 2000):
        assert lone.ask(request).startswith("failed: send put KEY VALUE")
    assert lone.ask("get color") == "value dark blue"
    assert "usage" in run([KV], status=1).stderr
