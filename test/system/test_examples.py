"""The examples that show a host's own event loop and thread pool."""

from pathlib import Path

from harness.process import Process, run
from harness.protocol import batch, fill
from harness.repld import Repld, stored_batches
from harness.tools import BUILD


def test_libuv_follower_joins_the_isr_and_stops_cleanly(tmp_path: Path) -> None:
    leader = Repld(tmp_path / "leader").start("--topic", "t")
    fill(leader.port, "t", batch([b"before" * 5000]), 100)
    command = [BUILD / "examples/follower_libuv", tmp_path / "copy", 7, leader.address]
    follower = Process(command, tmp_path / "follower.log")
    follower.wait_until(lambda: leader.gauge("in_sync_replicas", "t") == 2, "it is in the ISR")
    fill(leader.port, "t", batch([b"after"]), 10)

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
