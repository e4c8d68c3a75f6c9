"""repld and replctl on a node with two data directories."""

from __future__ import annotations

from pathlib import Path

from harness.kafka import write_properties
from harness.process import Process
from harness.protocol import Client, create_topics_request
from harness.repld import lone_node
from harness.tools import REPLD, replctl


def test_two_disks_are_served_mended_and_lost(tmp_path: Path) -> None:
    first, second = tmp_path / "first", tmp_path / "second disk"
    node = lone_node(first)
    node.settings |= {
        "log.dirs": f" {first} , {second},",
        "replica.high.watermark.checkpoint.interval.ms": 50,
        "repl.metrics.listener": f"127.0.0.1:{node.metrics_port}",
    }
    command = [REPLD, "--config", write_properties(tmp_path / "server.properties", node.settings)]

    def start(name: str) -> None:
        node.process = Process(command, tmp_path / name)
        node.process.wait_for_output(r" serves .* on ")

    start("first.log")
    with Client(node.port) as client:
        client.send(create_topics_request(["t"], 4))
        client.receive()
    node.process.wait_until(lambda: node.metrics()["leaders"] == 4, "all four are led")
    assert [node.metrics()[f'dir_partitions{{dir="{at}"}}'] for at in range(2)] == [2, 2]
    node.kill()
    replctl("recover", first, second)
    replctl("verify", first)
    replctl("verify", "--metadata", first, second)

    start("second.log")
    second.rename(tmp_path / "unplugged")
    node.process.wait_until(lambda: node.metrics()["leaders"] == 2, "two are given up")
    assert [node.metrics()[f'dir_offline{{dir="{at}"}}'] for at in range(2)] == [0, 1]
    node.stop()
    assert not second.exists()

    second.touch()
    start("dead.log")
    node.process.wait_until(lambda: node.metrics()["failed_partitions"] == 2, "two have failed")
    node.stop()
    second.unlink()

    (tmp_path / "unplugged").rename(second)
    start("third.log")
    node.process.wait_until(lambda: node.metrics()["leaders"] == 4, "all are led again")
    node.stop()
