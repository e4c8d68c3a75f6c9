"""The examples that show a host's own event loop and thread pool, and those in replctl's help."""

import re
from pathlib import Path

from harness.process import Process, run
from harness.protocol import batch, fill
from harness.repld import Repld, stored_batches
from harness.tools import BUILD, REPLCTL, replctl


def test_libuv_follower_joins_the_isr_and_stops_cleanly(tmp_path: Path) -> None:
    leader = Repld(tmp_path / "leader").start("--topic", "t")
    fill(leader.port, "t", batch([b"before" * 5000]), 100)
    command = [BUILD / "examples/follower_libuv", tmp_path / "copy", 7, leader.address]
    follower = Process(command, tmp_path / "follower.log")
    follower.wait_until(lambda: leader.gauge("in_sync_replicas", "t") == 2, "it is in the ISR")
    fill(leader.port, "t", batch([b"after"]), 10)
    leader.wait_for("high_watermark", 110, "t")

    assert follower.stop() == 0
    assert (tmp_path / "copy/.kafka_cleanshutdown").exists()
    assert stored_batches(tmp_path / "copy/t-0") == leader.batches("t")


def test_recovery_on_a_thread_pool_reports_to_the_end(tmp_path: Path) -> None:
    for partition in range(9):
        (tmp_path / f"t-{partition}").mkdir()
        (tmp_path / f"t-{partition}/{0:020}.log").write_bytes(batch([b"x" * 1000]))
    total = 9 * len(batch([b"x" * 1000]))

    reports = run([BUILD / "examples/recovery_threads", tmp_path]).stdout.splitlines()
    assert reports[-1] == f"{total} of {total} bytes, 0 logs left"
    assert (tmp_path / ".kafka_cleanshutdown").exists()


def test_libuv_follower_names_what_stops_it(tmp_path: Path) -> None:
    leader = Repld(tmp_path / "leader").start()
    command = [BUILD / "examples/follower_libuv", leader.data, 7, leader.address]
    assert "node.id is 7, but" in run(command, status=1).stderr


def test_each_commands_help_has_an_example_that_it_accepts(tmp_path: Path) -> None:
    commands = re.findall(r"^  (\w+) ", replctl("--help").stdout, re.MULTILINE)
    assert "dump" in commands
    for command in commands:
        example = replctl(command, "--help").stdout.split("Example:\n  replctl ")[1].split()
        assert example[0] == command
        assert not [word for word in example if re.match("/|s3:", word)], "it must stay in tmp_path"
        run(["env", "-C", tmp_path, REPLCTL, *example], status=3)
