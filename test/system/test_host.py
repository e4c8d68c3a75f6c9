"""librepl-host on its own thread and inside another loop, on epoll and on poll."""

from pathlib import Path

import pytest

from harness.process import Process, run
from harness.protocol import Client, batch, fetch_request
from harness.repld import stored_batches
from harness.tools import BUILD

DRIVERS = ["host_driver", "host_driver_on_poll"]
LARGE = batch([bytes(range(251)) * 200])


def start(driver: str, way: str, data: Path, settings: str) -> tuple[Process, int]:
    process = Process([BUILD / "tools" / driver, way, data, settings], data.with_suffix(".log"))
    return process, int(process.wait_for_output(r"address 127\.0\.0\.1:(\d+)\n")[1])


@pytest.mark.parametrize("way", ["thread", "nested"])
@pytest.mark.parametrize("driver", DRIVERS)
def test_a_node_serves_is_followed_and_stops_cleanly(tmp_path: Path, driver: str, way: str) -> None:
    settings = "\ufeff# as typed\r\n repl.topics = t\r\n\r\nrepl.peers=127.0.0.1"
    leader, port = start(driver, way, tmp_path / "a", settings)
    follower, _ = start(driver, way, tmp_path / "b", f"repl.follow=localhost:{port}")
    with Client(port) as client:
        for number in range(200):
            assert client.produce("t", LARGE, acks=1) == (0, number)
        assert client.produce("t", LARGE) == (0, 200)
        # More than a socket holds.
        assert client.fetch("t", 0).batches == stored_batches(tmp_path / "a/t-0")
        # Only a timer ends this wait.
        client.send(fetch_request("t", 201, wait_ms=30))
        assert client.receive_fetched().batches == []
    follower.wait_until(lambda: len(stored_batches(tmp_path / "b/t-0")) == 201, "it has caught up")
    assert (follower.stop(), leader.stop()) == (0, 0)
    assert (tmp_path / "a/.kafka_cleanshutdown").exists()
    if way == "nested":
        assert int(leader.wait_for_output(r"turns (\d+)")[1]) < 10_000, "it spins"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("repl.topic=t", 'did you mean "repl.topics"'),
        ("repl.topics", "not NAME=VALUE"),
        ("listeners=SSL://127.0.0.1:0", "built without TLS"),
        ("repl.mirror=127.0.0.1:1\nrepl.topics=t\nsecurity.protocol=SSL", "built without TLS"),
        ("repl.tier.url=s3://bucket", "built without S3"),
    ],
)
def test_a_node_that_cannot_start_says_why(tmp_path: Path, settings: str, cause: str) -> None:
    command = [BUILD / "tools/host_driver_on_poll", "thread", tmp_path / "data", settings]
    assert cause in run(command, status=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_poll_build_calls_nothing_that_only_linux_has() -> None:
    names = run(["nm", "-u", *(BUILD / "obj/poll").glob("*.o")]).stdout.split()
    linux = ("epoll_", "eventfd", "timerfd", "signalfd", "sendfile", "accept4", "pipe2")
    assert "poll" in names or "__poll_chk" in names
    assert [name for name in names if name.startswith(linux)] == []
