"""A leader that has lost records, and the follower or mirror that still has them."""

from __future__ import annotations

import shutil
import struct
from collections.abc import Callable
from pathlib import Path

import pytest

from harness.metadata import has_rejoined, image
from harness.protocol import Client, batch
from harness.repld import Repld
from harness.tools import dump, replctl

SMALL_SEGMENTS = {"segment.bytes": 1024}
MODES = {"follower": ("--follow",), "mirror": ("--topic", "t", "--mirror")}


def write(leader: Repld, word: str, count: int, acks: int = -1) -> None:
    with Client(leader.port) as client:
        for number in range(count):
            assert client.produce("t", batch([f"{word}-{number}".encode()]), acks=acks).error == 0


def wait_until_tiered(node: Repld, offset: int) -> None:
    node.process.wait_until(
        lambda: int(min(node.data.glob("t-0/*.log")).stem) > offset, f"{offset} is only in the tier"
    )


class Pair:
    """A stopped leader, its backup of 10 records, and a running copy that has all 50."""

    def __init__(self, home: Path, mode: str) -> None:
        self.leader = Repld(home / "leader", SMALL_SEGMENTS).start("--topic", "t:2")
        self.backup = home / "backup"
        self.flags = (*MODES[mode], self.leader.address)
        write(self.leader, "first", 10)
        self.leader.stop()
        shutil.copytree(self.leader.data, self.backup)
        write(self.leader.start(), "lost", 40)
        self.copy = Repld(home / "copy", SMALL_SEGMENTS).start(*self.flags)
        self.copy.wait_for("high_watermark", 50, "t")
        for partition in range(2 if mode == "follower" else 0):
            self.copy.wait_for("in_sync_replicas", 2, "t", partition)
        self.batches = self.leader.batches("t")
        self.leader.stop()

    def restore(self) -> None:
        shutil.rmtree(self.leader.data)
        shutil.copytree(self.backup, self.leader.data)

    def restore_folder(self) -> None:
        """Without the checkpoints, the leader cannot tell that the folder is an old one."""
        shutil.rmtree(self.leader.data / "t-0")
        shutil.copytree(self.backup / "t-0", self.leader.data / "t-0")
        self.lose_checkpoints()

    def lose_folder(self) -> None:
        shutil.rmtree(self.leader.data / "t-0")
        self.lose_checkpoints()

    def lose_topic(self) -> None:
        shutil.rmtree(self.leader.data / "t-1")
        self.lose_folder()

    def lose_metadata(self) -> None:
        shutil.rmtree(self.leader.data / "__cluster_metadata-0")

    def lose_disk(self) -> None:
        shutil.rmtree(self.leader.data)

    def lose_checkpoints(self) -> None:
        for path in self.leader.data.glob("*-checkpoint"):
            path.unlink()

    def expect_leader_alone(self) -> None:
        """A follower may report before it leaves the ISR, which an acks=all write waits for."""
        write(self.leader, "alone", 1)
        assert self.leader.gauge("in_sync_replicas", "t") == 1


@pytest.mark.parametrize(
    ("mode", "mishap", "report"),
    [
        ("follower", Pair.restore, "Nothing was cut"),
        ("follower", Pair.restore_folder, "Nothing was cut"),
        ("follower", Pair.lose_folder, "Nothing was cut"),
        ("follower", Pair.lose_topic, "Nothing was cut"),
        ("follower", Pair.lose_metadata, "Nothing was cut"),
        ("follower", Pair.lose_disk, "cannot follow cluster"),
        ("mirror", Pair.restore, "Nothing was cut"),
        ("mirror", Pair.lose_folder, "Nothing was cut"),
    ],
)
def test_the_copy_stays_whole_and_out_of_the_isr(
    tmp_path: Path, mode: str, mishap: Callable[[Pair], None], report: str
) -> None:
    pair = Pair(tmp_path, mode)
    mishap(pair)
    write(pair.leader.start("--topic", "t:2"), "other", 60, acks=1)
    pair.copy.process.wait_for_output(report)
    pair.expect_leader_alone()
    pair.copy.stop()
    assert pair.copy.batches("t") == pair.batches


@pytest.mark.parametrize("mode", MODES)
def test_a_copy_that_was_killed_meets_other_records_at_its_offsets(
    tmp_path: Path, mode: str
) -> None:
    pair = Pair(tmp_path, mode)
    pair.copy.kill()
    pair.restore()
    write(pair.leader.start(), "other", 60)
    pair.copy.start(*pair.flags).process.wait_for_output("Nothing was cut")
    pair.expect_leader_alone()
    assert pair.copy.batches("t") == pair.batches


def test_a_follower_that_refused_its_restored_leader_is_promoted(tmp_path: Path) -> None:
    pair = Pair(tmp_path, "follower")
    pair.restore()
    write(pair.leader.start(), "other", 5)
    pair.copy.process.wait_for_output("Nothing was cut")
    pair.leader.stop()
    pair.copy.stop()
    pair.leader.start("--follow", pair.copy.start().address)
    pair.copy.wait_for("in_sync_replicas", 2, "t")
    assert pair.leader.batches("t") == pair.copy.batches("t") == pair.batches
    kept = sorted(pair.leader.data.glob("t-0/repl.removed.cut.*"))
    assert [record["value"] for path in kept for record in dump(path)] == [
        f"other-{number}" for number in range(5)
    ]


def test_a_follower_that_accepts_the_loss_keeps_files_that_dump_reads(tmp_path: Path) -> None:
    pair = Pair(tmp_path, "follower")
    pair.copy.stop()
    pair.restore()
    write(pair.leader.start(), "other", 60)
    pair.copy.start(*pair.flags, "--set", "repl.follow.accept.loss=true")
    pair.leader.wait_for("in_sync_replicas", 2, "t")
    pair.copy.stop()
    assert pair.copy.batches("t") == pair.leader.batches("t")
    kept = sorted(pair.copy.data.glob("t-0/repl.removed.cut.*"))
    assert len(kept) > 1
    assert b"".join(path.read_bytes() for path in kept) == b"".join(pair.batches[10:])
    values = [record["value"] for path in kept for record in dump(path)]
    assert values == [f"lost-{number}" for number in range(40)]
    replctl("verify", pair.copy.data)


@pytest.mark.parametrize("lost", [0, 1, -1])
def test_a_leader_that_lost_a_segment_takes_none_from_its_follower(
    tmp_path: Path, lost: int
) -> None:
    pair = Pair(tmp_path, "follower")
    leader, follower = pair.leader, pair.copy
    sorted(leader.data.glob("t-0/*.log"))[lost].unlink()
    before = image(leader.data)["offset"]
    leader.start().process.wait_until(
        lambda: has_rejoined(leader.data, before, 1), "t-1 is followed"
    )
    leader.process.stop()
    assert follower.batches("t") == pair.batches

    replctl("repair", "--apply", leader.data)
    before = image(leader.data)["offset"]
    leader.start("--take-over")
    leader.process.wait_until(
        lambda: has_rejoined(leader.data, before) or "Nothing was cut" in follower.process.output(),
        "the follower has joined or refused",
    )
    kept = sorted(follower.data.glob("t-0/repl.removed.cut.*"))
    held = b"".join([*follower.batches("t"), *(path.read_bytes() for path in kept)])
    assert held == b"".join(pair.batches)
    assert follower.gauge("start_offset", "t") == 0


def leave_a_lone_segment(folder: Path) -> int:
    """Returns its base offset."""
    lone = sorted(folder.glob("*.log"))[2]
    for path in folder.iterdir():
        if path not in (lone, folder / "partition.metadata"):
            path.unlink()
    return int(lone.stem)


def kept_batches(node: Repld) -> bytes:
    return b"".join(path.read_bytes() for path in sorted(node.data.glob("t-0/repl.removed.cut.*")))


def test_a_lone_segment_is_served_and_reported(tmp_path: Path) -> None:
    pair = Pair(tmp_path, "follower")
    leader = pair.leader
    start = leave_a_lone_segment(leader.data / "t-0")
    pair.lose_checkpoints()
    pair.copy.stop()
    for _ in range(2):
        leader.start().process.wait_for_output(f"starts at offset {start}, but nothing says")
        leader.wait_for("in_sync_replicas", 1, "t")
        with Client(leader.port) as client:
            assert client.fetch("t", start).batches[0] == pair.batches[start]
        leader.stop()
    pair.copy.start(*pair.flags)
    leader.start()
    pair.copy.process.wait_for_output("Nothing was cut")
    assert pair.copy.gauge("start_offset", "t") == 0
    assert pair.copy.batches("t") == pair.batches


@pytest.mark.parametrize("follower_end", [5, 50])
def test_a_start_that_nobody_decided_takes_nothing_from_a_follower(
    tmp_path: Path, follower_end: int
) -> None:
    leader = Repld(tmp_path / "leader", SMALL_SEGMENTS).start("--topic", "t")
    follower = Repld(tmp_path / "follower", SMALL_SEGMENTS).start("--follow", leader.address)
    write(leader, "first", follower_end)
    follower.wait_for("high_watermark", follower_end, "t")
    follower.stop()
    write(leader, "second", 59 - follower_end, acks=1)
    # A stop records the last segment, which a journaled write need not.
    leader.stop()
    write(leader.start(), "second", 1)
    held = b"".join(follower.batches("t"))
    leader.kill()
    # As after a crash of release 1.0, which had no list of segments.
    (leader.data / "t-0/repl.segments.deleted").unlink(missing_ok=True)
    first, second, *_ = sorted(leader.data.glob("t-0/*.log"))
    for path in leader.data.glob(f"t-0/{first.stem}.*"):
        path.unlink()
    report = f"starts at offset {int(second.stem)}, but nothing says"
    leader.start().process.wait_for_output(report)
    leader.stop()
    leader.start().process.wait_for_output(report)
    follower.start("--follow", leader.address).wait_for("high_watermark", 60, "t")
    write(leader, "third", 1)
    follower.wait_for("high_watermark", 61, "t")
    if follower_end > int(second.stem):
        assert follower.gauge("start_offset", "t") == 0
        assert b"".join(follower.batches("t")).startswith(held)
    else:
        assert kept_batches(follower) == held
        follower.stop()
        follower.start("--take-over").process.wait_for_output(report)


@pytest.mark.parametrize("flipped", [None, 0, 1])
def test_a_rebuild_keeps_what_is_damaged_in_the_tier(tmp_path: Path, flipped: int | None) -> None:
    tier = ("--tier", f"file:{tmp_path / 'tier'}")
    settings = {
        **SMALL_SEGMENTS,
        "log.retention.check.interval.ms": 50,
        "remote.log.manager.task.interval.ms": 50,
    }
    leader = Repld(tmp_path / "leader", settings).start("--topic", "t", *tier)
    flags = ("--follow", leader.address, *tier)
    follower = Repld(tmp_path / "follower", settings).start(*flags)
    write(leader, "first", 20)
    follower.wait_for("high_watermark", 20, "t")
    follower.stop()
    held = b"".join(follower.batches("t"))
    leader.stop()
    leader.settings["local.retention.bytes"] = 1024
    write(leader.start(*tier), "second", 60, acks=1)
    wait_until_tiered(leader, 40)
    if flipped is not None:
        segment = sorted(tmp_path.glob("tier/t-*/0/*.log"))[flipped]
        data = bytearray(segment.read_bytes())
        data[70] ^= 1  # In the first batch's record.
        segment.write_bytes(data)
    follower.start(*flags).wait_for("high_watermark", 80, "t")
    assert "rebuilding from the tier" in follower.process.output()
    assert kept_batches(follower) == (b"" if flipped is None else held)


def test_what_retention_took_from_the_leader_goes_from_the_follower_too(tmp_path: Path) -> None:
    pair = Pair(tmp_path, "follower")
    pair.copy.stop()
    pair.leader.settings |= {"retention.bytes": 1024, "log.retention.check.interval.ms": 50}
    leader = pair.leader.start()
    start = leader.process.wait_until(lambda: leader.gauge("start_offset", "t"), "records expire")
    pair.copy.start(*pair.flags).wait_for("start_offset", start, "t")
    assert not list(pair.copy.data.glob("t-0/repl.removed.*"))


def test_a_follower_that_began_without_the_tier_keeps_it_when_promoted(tmp_path: Path) -> None:
    tier = ("--tier", f"file:{tmp_path / 'tier'}")
    settings = {
        **SMALL_SEGMENTS,
        "local.retention.bytes": 1024,
        "log.retention.check.interval.ms": 50,
        "remote.log.manager.task.interval.ms": 50,
    }
    leader = Repld(tmp_path / "leader", settings).start("--topic", "t", *tier)
    write(leader, "first", 30)
    leader.stop()
    write(leader.start(*tier), "second", 70)
    wait_until_tiered(leader, 60)
    follower = Repld(tmp_path / "follower", settings).start("--follow", leader.address)
    follower.wait_for("high_watermark", 100, "t")
    follower.stop()
    follower.start("--follow", leader.address, *tier).wait_for("in_sync_replicas", 2, "t")
    leader.stop()
    follower.stop()

    write(follower.start(*tier), "third", 50)
    wait_until_tiered(follower, 100)
    offsets: list[int] = []
    with Client(follower.port) as client:

        def read_on() -> bool:
            fetched = client.fetch("t", len(offsets))
            assert fetched.error == 0
            offsets.extend(struct.unpack_from(">q", stored)[0] for stored in fetched.batches)
            return len(offsets) >= 150

        follower.process.wait_until(read_on, "every record is read")
    assert offsets == list(range(150))
