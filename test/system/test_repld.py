"""repld as an operator meets it: flags, files, signals, followers and counters."""

from __future__ import annotations

import os
import re
import signal
import socket
from pathlib import Path

import pytest

from harness.process import PATIENCE_SECONDS, Process, free_port, port_is_open, run, wait_until
from harness.protocol import Client, batch, fill
from harness.repld import Repld
from harness.store import findings
from harness.tools import REPLD, ROOT

NOT_LEADER = 6
NOT_AUTHORIZED = 31


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "name the data directory"),
        ("--dir d --folow x", "--follow"),
        ("--dir d stray", "expected a flag"),
        ("--dir d --listen 9092", "expected HOST:PORT"),
        ("--dir d --listen 127.0.0.1:65536", "expected HOST:PORT"),
        ("--dir d --listen SASL_SSL://127.0.0.1:0", "TLS needs a key"),
        (
            "--dir d --listen IN://127.0.0.1:0 --set listener.security.protocol.map=IN:SSL",
            "listener IN: TLS needs a key",
        ),
        ("--dir d --set process.roles=broker", "controller.quorum"),
        ("--dir d --set process.roles=controller", "no controller"),
        ("--dir d --set controller.quorum.voters=1@127.0.0.1:1 --topic t", "Kafka's tools"),
        ("--dir d --topic t:0", "NAME:PARTITIONS"),
        ("--dir d --topic ../t", "not a topic name"),
        ("--dir d --peers 10.0.0.0/33", "numeric address"),
        ("--dir d --set segment.bytes", "KEY=VALUE"),
        ("--dir d --set segment.bytes=big", "segment.bytes"),
        ("--dir d --set no.such=1", "no.such"),
        ("--set log.dirs=a,b", "one directory"),
        ("--dir d --topic-pattern a", "only for --mirror"),
        ("--dir d --follow nowhere", "nowhere"),
        ("--dir d --follow 127.0.0.1:1 --mirror 127.0.0.1:1", "choose one"),
    ],
)
def test_wrong_usage_names_its_cause_and_makes_nothing(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, flags: str, cause: str
) -> None:
    monkeypatch.chdir(tmp_path)
    assert cause in run([REPLD, "--set=listeners=127.0.0.1:0", *flags.split()], status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_help_and_the_manual_name_the_same_flags() -> None:
    helped = set(re.findall(r"^  (--[a-z-]+)", run([REPLD, "--help"]).stdout, re.MULTILINE))
    page = (ROOT / "man/repld.1").read_text()
    assert helped == {f"-{name}" for name in re.findall(r"^\.It Fl (-[a-z-]+)", page, re.MULTILINE)}


def test_a_taken_directory_or_port_is_named(tmp_path: Path) -> None:
    first = Repld(tmp_path / "a").start()
    assert "locked" in run(Repld(first.data).command(), status=3).stderr
    taken = run([REPLD, "--dir", tmp_path / "b", "--listen", first.address], status=3)
    assert f"cannot listen on {first.address}: Address already in use" in taken.stderr
    assert not (tmp_path / "b").exists()


def test_a_directory_of_kafka_needs_take_over(tmp_path: Path) -> None:
    node = Repld(tmp_path / "kafka")
    node.data.mkdir()
    (node.data / "meta.properties").write_text("version=1\nnode.id=3\ncluster.id=theirs\n")
    assert "--take-over" in run(node.command(), status=3).stderr
    assert [path.name for path in node.data.iterdir()] == ["meta.properties"]
    assert "node 3, leader" in node.start("--take-over").process.output()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--node-id 1", "there is no meta.properties"),
        ("--set cluster.id=c", "needs a node.id"),
        ("--set cluster.id=c --node-id 1 --set authorizer.class.name=Any", "repl.ignore.acls"),
    ],
)
def test_a_broker_that_cannot_join_makes_nothing(tmp_path: Path, flags: str, cause: str) -> None:
    node = Repld(tmp_path / "a", {"controller.quorum.voters": f"1@127.0.0.1:{free_port()}"})
    assert cause in run(node.command(*flags.split()), status=3).stderr
    assert not node.data.exists()


def test_a_properties_file_is_read_as_people_write_it(tmp_path: Path) -> None:
    port = free_port()
    data = tmp_path / "with space\x1b"
    lines = [
        "# A comment",
        "! Another",
        f"log.dirs = {data}",
        f"  listeners:PLAINTEXT://127.0.0.1:{port}",
        "repl.topics one, \\",
        "    two:2",
        "node.id=5",
        "zookeeper.connect=unused",
    ]
    (tmp_path / "server.properties").write_bytes("\r\n".join(lines).encode())
    command = [REPLD, "--config", tmp_path / "server.properties", "--set", "node.id=6"]
    server = Process(command, tmp_path / "out")
    server.wait_for_output(rf"node 6, leader, serves .*space\\x1b on 127.0.0.1:{port}")
    assert re.search(r"warning: .*zookeeper.connect", server.output())
    assert sorted(path.name for path in data.glob("[a-z]*-?")) == ["one-0", "two-0", "two-1"]


def test_sigterm_stops_it_cleanly_with_a_client_connected(tmp_path: Path) -> None:
    node = Repld(tmp_path / "a").start("--topic", "t")
    with Client(node.port) as client:
        assert client.produce("t", batch([b"kept"]), acks=1).error == 0
        node.stop()
    assert (node.data / ".kafka_cleanshutdown").exists()
    output = node.start().process.output()
    assert "recovering" not in output
    assert "warning" not in output
    with Client(node.port) as client:
        assert b"kept" in client.fetch("t", 0).batches[0]


def test_signals_that_come_together_are_one_request_to_stop(tmp_path: Path) -> None:
    node = Repld(tmp_path / "a").start("--topic", "t")
    for number in (signal.SIGSTOP, signal.SIGTERM, signal.SIGINT, signal.SIGCONT):
        node.process.popen.send_signal(number)
    assert node.process.popen.wait(PATIENCE_SECONDS) == 0
    assert (node.data / ".kafka_cleanshutdown").exists()


def test_it_warns_when_it_listens_beyond_loopback(tmp_path: Path) -> None:
    """The directory is locked, so it ends before it accepts anyone."""
    holder = Repld(tmp_path / "a").start()
    refused = run([REPLD, "--dir", holder.data, "--listen", "0.0.0.0:0"], status=3)
    assert "warning: listening beyond loopback" in refused.stderr


@pytest.mark.parametrize(
    ("peers", "is_peer"),
    [("", False), ("127.0.0.2,::1", False), ("127.128.0.0/9", False), ("::1, 127.0.0.0/9", True)],
)
def test_only_listed_peers_may_fetch_as_replicas(tmp_path: Path, peers: str, is_peer: bool) -> None:
    node = Repld(tmp_path / "a", {"repl.peers": peers}).start("--topic", "t")
    with Client(node.port) as client:
        # A peer is told only that it has not registered.
        assert client.fetch("t", 0, replica=9).error == (NOT_LEADER if is_peer else NOT_AUTHORIZED)
    assert node.gauge("replicas", "t") == 1


def test_a_follower_that_is_no_peer_says_why(tmp_path: Path) -> None:
    leader = Repld(tmp_path / "a", {"repl.peers": ""}).start("--topic", "t")
    Repld(tmp_path / "b").start("--follow", leader.address).process.wait_for_output("repl.peers")


def test_a_trio_survives_a_promotion_and_the_old_leader_truncates(tmp_path: Path) -> None:
    old, new, third = (Repld(tmp_path / name) for name in ("old", "new", "third"))
    old.start("--topic", "t")
    new.start("--follow", f"localhost:{old.port}", "--node-id", 1)
    third.start("--follow", f"{old.address},{new.address}", "--node-id", 2)
    old.wait_for("in_sync_replicas", 3, "t")
    with Client(old.port) as client, Client(new.port) as wrong:
        assert client.produce("t", batch([b"shared"] * 3)) == (0, 0)
        assert wrong.produce("t", batch([b"refused"])).error == NOT_LEADER
        new.kill()
        assert client.produce("t", batch([b"lost"] * 2), acks=1) == (0, 3)
    third.wait_for("end_offset", 5, "t")
    old.kill()

    refusal = run(new.command(), status=3).stderr
    assert "may be missing" in refusal and "--take-over" in refusal
    new.start("--take-over")
    with Client(new.port) as client:
        assert client.produce("t", batch([b"after"] * 4)) == (0, 3)
    old.start("--follow", new.address)
    new.wait_for("in_sync_replicas", 3, "t")
    for node in (old, third):
        node.wait_for("end_offset", 7, "t")
        assert node.batches("t") == new.batches("t")
        assert node.metrics()["truncations_total"] == 1
    assert new.metrics()["fetch_sessions"] == 2


@pytest.mark.parametrize("kills", [False, True])
def test_a_follower_that_was_in_sync_is_promoted_and_followed(tmp_path: Path, kills: bool) -> None:
    old = Repld(tmp_path / "old").start("--topic", "t")
    new = Repld(tmp_path / "new").start("--follow", old.address)
    new.wait_for("in_sync_replicas", 2, "t")
    with Client(old.port) as client:
        assert client.produce("t", batch([b"before"])) == (0, 0)
    (old.kill if kills else old.stop)()
    new.stop()
    with Client(new.start().port) as client:
        assert client.produce("t", batch([b"after"])) == (0, 1)
    old.start("--follow", new.address)
    new.wait_for("in_sync_replicas", 2, "t")
    old.stop()
    new.stop()
    assert old.batches("t") == new.batches("t")
    assert findings(old.data) == findings(new.data) == []


def watch_a_recovery(node: Repld) -> bool:
    """Checks the samples of one recovery, and returns whether enough of them fell within it."""
    node.stop()
    # With nothing to say what was synced, every segment has to be scanned.
    for pattern in (".kafka_cleanshutdown", "recovery-point-offset-checkpoint", "*/repl.resume"):
        for path in node.data.glob(pattern):
            path.unlink()

    node.launch(wrapper=["nice", "-n", "3"])
    while not port_is_open(node.metrics_port):
        assert node.process.popen.poll() is None
        os.sched_yield()
    samples = []
    while (now := node.metrics())["state"] == 1:
        if now["recovery_phase"] == 2:
            samples.append(now)
    steps = []
    for name in ("recovery_logs_remaining", "recovery_segments_remaining"):
        values = [sample[name] for sample in samples]
        assert values == sorted(values, reverse=True)
        assert now[name] == 0
        steps.append(len(set(values)))
    assert now["recovery_done_bytes"] == now["recovery_bytes"] > 300 * 600
    assert "recovering: 100%" in node.process.output()
    worker = 'recovery_worker_segments_remaining{worker="0"}'
    return min(steps) > 2 and any(sample[worker] for sample in samples)


def test_the_metrics_port_shows_recovery_running_down(tmp_path: Path) -> None:
    node = Repld(tmp_path / "a", {"segment.bytes": 1000, "num.io.threads": 1})
    node.start("--topic", "t:30")
    for partition in range(30):
        fill(node.port, "t", batch([bytes(600)]), 10, partition)
    # A whole recovery may pass while this process waits for a core.
    wait_until(lambda: watch_a_recovery(node), "a recovery is seen running down")


def test_idle_or_wrong_scrapers_cannot_hold_the_metrics_port(tmp_path: Path) -> None:
    node = Repld(tmp_path / "a").start()
    idle = [socket.create_connection(("127.0.0.1", node.metrics_port)) for _ in range(30)]
    assert node.metrics()["state"] == 2
    idle[-1].sendall(b"GET /other HTTP/1.1\r\n\r\n")
    assert idle[-1].recv(100).startswith(b"HTTP/1.1 404")
    for connection in idle:
        connection.close()
