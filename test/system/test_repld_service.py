"""repld under a service manager, and under admin requests of a size that nobody should send."""

from __future__ import annotations

import re
import shutil
import signal
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.process import PATIENCE_SECONDS, run
from harness.protocol import METADATA, Client, batch, create_topics_request, fill, request, string
from harness.repld import Repld
from harness.tools import REPLD, ROOT

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z "
UNKNOWN_TOPIC, POLICY_VIOLATION = 3, 44
DESCRIBE_LOG_DIRS = 35


def notices(manager: socket.socket) -> Iterator[str]:
    manager.settimeout(PATIENCE_SECONDS)
    while True:
        yield manager.recv(4096).decode()


@pytest.mark.parametrize("is_abstract", [False, True])
def test_the_manager_hears_of_recovery_readiness_and_the_stop(
    tmp_path: Path, is_abstract: bool
) -> None:
    node = Repld(tmp_path / "a").start("--topic", "t")
    fill(node.port, "t", batch([bytes(600)]), 10)
    node.stop()
    for pattern in (".kafka_cleanshutdown", "recovery-point-offset-checkpoint", "*/repl.resume"):
        for path in node.data.glob(pattern):
            path.unlink()
    name = f"@repld-test-{node.port}" if is_abstract else str(tmp_path / "n")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name.replace("@", "\0"))
        node.launch(env={"NOTIFY_SOCKET": name})
        heard = notices(manager)
        assert re.fullmatch(r"STATUS=recovering: .*\nEXTEND_TIMEOUT_USEC=\d+", next(heard))
        assert next(text for text in heard if "recovering" not in text).startswith("READY=1\n")
        with Client(node.port) as client:
            assert client.fetch("t", 0).high_watermark == 10
        node.stop()
        assert next(heard).startswith("STOPPING=1\n")
    lines = node.process.output().splitlines()
    assert any("recovering" in line for line in lines)
    assert all(re.match(TIME, line) for line in lines)


def test_neither_a_missing_manager_nor_sighup_ends_it(tmp_path: Path) -> None:
    node = Repld(tmp_path / "a").start(env={"NOTIFY_SOCKET": str(tmp_path / "absent")})
    node.process.wait_for_output("cannot write to NOTIFY_SOCKET: No such file")
    node.process.send(signal.SIGHUP)
    with Client(node.port) as client:
        assert client.answers()
    node.stop()


def test_lines_have_a_priority_and_no_time_only_if_they_go_to_the_journal(tmp_path: Path) -> None:
    node = Repld(tmp_path / "a").start(env={"JOURNAL_STREAM": "1:1"})
    assert re.match(TIME + "repld: ", node.process.output())
    node.stop()
    own_stream = 'JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$@"'
    node.start(wrapper=["sh", "-c", own_stream, "-"])
    assert node.process.output().startswith("<6>repld: ")


def test_the_example_unit_runs_repld_with_flags_that_it_has() -> None:
    unit = (ROOT / "examples/repld/repld.service").read_text()
    flags = set(re.findall(r" (--[a-z-]+) [$/]", unit))
    assert flags and flags <= set(re.findall(r"--[a-z-]+", run([REPLD, "--help"]).stdout))


def test_a_million_topics_get_kafkas_error_and_nothing_is_made(tmp_path: Path, full: bool) -> None:
    node = Repld(tmp_path / "a").start()
    before = set(node.data.iterdir())
    names = [f"t{number}" for number in range(1_000_000 if full else 50_000)]
    last = string(names[-1])
    with Client(node.port) as client:
        client.send(create_topics_request(names, 1))
        assert client.receive().endswith(last + struct.pack(">hh", POLICY_VIOLATION, -1))
        listed = struct.pack(">i", len(names)) + b"".join(map(string, names))
        client.send(request(METADATA, 1, listed))
        assert client.receive().endswith(struct.pack(">h", UNKNOWN_TOPIC) + last + bytes(5))
        client.send(create_topics_request(["t"], 1))
        assert client.receive().endswith(string("t") + struct.pack(">hh", 0, -1))
        assert client.produce("t", batch([b"at once"])).error == 0
    assert [path.name for path in set(node.data.iterdir()) - before if path.is_dir()] == ["t-0"]


def test_the_log_directory_is_described_with_its_volume(tmp_path: Path) -> None:
    with Client(Repld(tmp_path / "a").start().port) as client:
        # A flexible request: the header's tags, a null list of topics, and the body's tags.
        client.send(request(DESCRIBE_LOG_DIRS, 4, bytes(3)))
        total, usable = struct.unpack(">qq2x", client.receive()[-18:])
    assert total == shutil.disk_usage(tmp_path).total
    assert 0 < usable < total
