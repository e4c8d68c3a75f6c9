"""What repld and replctl do about lost files, a wrong clock and a full disk."""

from __future__ import annotations

import os
import shutil
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness.process import Process
from harness.protocol import Client, batch, crc32c, next_offset
from harness.repld import Repld, stored_batches
from harness.store import MARKER, findings
from harness.tools import replctl

STORAGE_ERROR = 56
RECORDS = 50
RECORD = batch([bytes(30)])
TEN_TO_A_SEGMENT = {"segment.bytes": 10 * len(RECORD)}
TOPICS = ("--topic", "t", "--topic", "calm")
DAY_MS = 86_400_000


def stored(offset: int, time_ms: int = 1_700_000_000_000) -> bytes:
    """RECORD as a segment holds it."""
    body = RECORD[21:27] + struct.pack(">qq", time_ms, time_ms) + RECORD[43:]
    return struct.pack(">qiibI", offset, len(RECORD) - 12, 0, 2, crc32c(body)) + body


def kafka_directory(data: Path, segments: dict[int, bytes], recovery_point: int) -> None:
    (data / "t-0").mkdir(parents=True)
    (data / "meta.properties").write_text(
        "version=1\nnode.id=1\ncluster.id=AAAAAAAAAAAAAAAAAAAAAQ\n"
    )
    (data / "recovery-point-offset-checkpoint").write_text(f"0\n1\nt 0 {recovery_point}\n")
    for base, content in segments.items():
        (data / f"t-0/{base:020}.log").write_bytes(content)


def offsets_in(partition: Path) -> list[int]:
    return [next_offset(found) - 1 for found in stored_batches(partition)]


def consume(client: Client, offset: int = 0) -> list[int]:
    seen: list[int] = []
    while (fetched := client.fetch("t", offset)).batches:
        seen += [next_offset(found) - 1 for found in fetched.batches]
        offset = seen[-1] + 1
    assert fetched.error == 0
    return seen


def remove(*bases: int) -> Callable[[Path], None]:
    def lose(partition: Path) -> None:
        for base in bases:
            for file in partition.glob(f"{base:020}.*"):
                file.unlink()

    return lose


def shorten(base: int, records: int) -> Callable[[Path], None]:
    return lambda partition: os.truncate(partition / f"{base:020}.log", records * len(RECORD))


@pytest.mark.parametrize(
    ("lose", "crashes", "kind", "lost"),
    [
        (remove(0, 10), False, "gap", range(20)),
        (remove(0), True, "gap", range(10)),
        (remove(20), True, "gap", range(20, 30)),
        (shorten(10, 0), False, "gap", range(10, 20)),
        (remove(30, 40), True, "missing-records", range(30, 50)),
        (shorten(40, 4), False, "missing-records", range(44, 50)),
        (shutil.rmtree, False, "missing-partition", range(50)),
    ],
)
def test_a_leader_that_lost_records_serves_none_and_its_follower_keeps_them(
    tmp_path: Path, lose: Callable[[Path], None], crashes: bool, kind: str, lost: range
) -> None:
    leader = Repld(tmp_path / "a", TEN_TO_A_SEGMENT).start(*TOPICS)
    follower = Repld(tmp_path / "b").start("--follow", leader.address)
    with Client(leader.port) as client:
        for offset in range(RECORDS):
            assert client.produce("t", RECORD) == (0, offset)
    follower.wait_for("end_offset", RECORDS, "t")
    leader.wait_for("durable_offset", RECORDS, "t")
    (leader.kill if crashes else leader.stop)()
    lose(leader.data / "t-0")

    leader.start(*TOPICS).process.wait_for_output(r"t-0 is offline: .* missing")
    with Client(leader.port) as client:
        assert client.fetch("t", 0).error != 0
        assert client.produce("t", RECORD).error != 0
        assert client.produce("calm", RECORD) == (0, 0)
    follower.wait_for("end_offset", 1, "calm")
    leader.process.stop()
    assert "t-0 is offline" in replctl("recover", leader.data, status=1).stdout
    assert not (leader.data / MARKER).exists()
    damage = [f for f in findings(leader.data, status=1) if f["kind"] == kind]
    assert [(f["first_offset"], f["last_offset"]) for f in damage] == [(lost[0], lost[-1])]

    # By default a followed leader would be cut, and would not lead.
    replctl("repair", "--apply", "--salvage", leader.data)
    assert findings(leader.data) == []
    with Client(leader.start(*TOPICS).port) as client:
        assert client.produce("t", RECORD, acks=1) == (0, RECORDS)
        assert client.produce("calm", RECORD, acks=1) == (0, 1)
        leader.wait_for("high_watermark", RECORDS + 1, "t")
        assert consume(client) == [n for n in range(RECORDS + 1) if n not in lost]
    assert leader.gauge("start_offset", "t") == 0
    follower.wait_for("end_offset", 2, "calm")
    follower.process.stop()
    assert offsets_in(follower.data / "t-0")[:RECORDS] == list(range(RECORDS))


@pytest.mark.parametrize("starts_first", [False, True])
def test_a_folder_that_is_lost_after_a_kill_gives_out_no_offset_twice(
    tmp_path: Path, starts_first: bool
) -> None:
    node = Repld(tmp_path / "a", {"replica.high.watermark.checkpoint.interval.ms": DAY_MS})
    points = node.data / "recovery-point-offset-checkpoint"
    node.start(*TOPICS).process.wait_until(
        lambda: points.exists() and "\nt 0 " in points.read_text(), "the partition is listed"
    )
    with Client(node.port) as client:
        for topic in ["t"] * 7 + ["calm"] * 9:
            assert not client.produce(topic, RECORD).error
    node.kill()
    shutil.rmtree(node.data / "t-0")
    if starts_first:
        node.start(*TOPICS).process.stop()
    replctl("repair", "--apply", node.data)
    with Client(node.start(*TOPICS).port) as client:
        assert client.produce("t", RECORD) == (0, 7)


def test_a_synced_segment_that_kafka_lost_is_not_hidden_by_a_recovery(tmp_path: Path) -> None:
    data = tmp_path / "a"
    kafka_directory(data, {0: b"".join(map(stored, range(10)))}, 20)
    for _ in range(2):
        assert "offsets 10 to 19 are missing" in replctl("recover", data, status=1).stdout
        assert "missing-records" in [found["kind"] for found in findings(data, status=1)]
        assert not (data / MARKER).exists()
    replctl("repair", "--apply", data)
    with Client(Repld(data).start("--take-over").port) as client:
        assert client.produce("t", RECORD) == (0, 20)


@pytest.mark.parametrize("command", [["recover"], ["repair", "--apply"]])
def test_a_segment_whose_offsets_overflow_is_split(tmp_path: Path, command: list[str]) -> None:
    data = tmp_path / "a"
    early, late = [0, 1, 2**31 + 50, 2**31 + 51], [2**31 + 100, 2**31 + 101]
    kafka_directory(data, {part[0]: b"".join(map(stored, part)) for part in (early, late)}, 0)
    replctl(*command, data)
    assert offsets_in(data / "t-0") == early + late
    assert [int(log.stem) for log in sorted(data.glob("t-0/*.log"))] == [0, early[2], late[0]]
    assert findings(data) == []


def test_a_segment_that_holds_back_retention_is_named(tmp_path: Path) -> None:
    now_ms = int(time.time() * 1000)
    times = [now_ms - 9 * DAY_MS, now_ms + 900 * DAY_MS, now_ms - 9 * DAY_MS, now_ms]
    kafka_directory(tmp_path / "a", {n: stored(n, at) for n, at in enumerate(times)}, 0)
    node = Repld(tmp_path / "a", {"retention.ms": DAY_MS}).start("--take-over")
    node.process.wait_for_output(r"warning: .*t-0/0+1\.log has a timestamp .* holds back retention")


def fill_up(node: Repld) -> int:
    with Client(node.port) as client:
        count = 0
        while not (error := client.produce("t", batch([bytes(4000)]), acks=1).error):
            count += 1
    assert error == STORAGE_ERROR and count > 10
    return count


def expect_room_after_a_lower_retention(node: Repld, count: int) -> None:
    node.settings["retention.ms"] = 1
    with Client(node.start().port) as client:
        node.process.wait_until(lambda: not client.produce("t", RECORD).error, "there is room")
    assert (node.gauge("start_offset", "t") or 0) >= count


def test_a_leader_at_its_cap_starts_and_applies_a_lower_retention(tmp_path: Path) -> None:
    node = Repld(tmp_path / "a", {"repl.disk.max.bytes": 200_000}).start("--topic", "t")
    count = fill_up(node)
    node.stop()
    node.settings["repl.disk.max.bytes"] = 150_000
    expect_room_after_a_lower_retention(node, count)
    node.stop()


@pytest.fixture
def small_disk(tmp_path: Path) -> Iterator[Path]:
    """A file system of 512 KiB, mounted in a namespace of its own."""
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=512k none "$0" && echo mounted && exec sleep infinity'
    holder = Process(["unshare", "-Urm", "sh", "-c", script, tmp_path / "disk"], tmp_path / "mount")
    holder.wait_for_output("mounted")
    yield Path(f"/proc/{holder.popen.pid}/root{tmp_path}/disk")
    holder.kill()


@pytest.mark.skipif(not os.environ.get("FULL"), reason="the unit tests fill a disk in memory")
@pytest.mark.parametrize("crashes", [False, True])
def test_a_leader_on_a_full_disk_starts_and_frees_its_only_segment(
    tmp_path: Path, small_disk: Path, crashes: bool
) -> None:
    (small_disk / "a").mkdir()
    (tmp_path / "a").symlink_to(small_disk / "a")
    node = Repld(tmp_path / "a").start("--topic", "t")
    count = fill_up(node)
    (node.kill if crashes else node.process.stop)()
    with (small_disk / "rest").open("wb", 0) as rest, pytest.raises(OSError, match="No space"):
        while True:
            rest.write(bytes(4096))
    expect_room_after_a_lower_retention(node, count)
    node.stop()
    assert findings(tmp_path / "a") == []
