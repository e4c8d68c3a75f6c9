"""repld and replctl on a file: tier, after the things that go wrong for operators."""

from __future__ import annotations

import shutil
from pathlib import Path

import pytest

from harness.protocol import Client, batch, next_offset
from harness.repld import Repld, stored_batches
from harness.tools import replctl

# Each record fills a segment, so offset N is in the file that is named N.
SETTINGS = {
    "segment.bytes": 1000,
    "local.retention.bytes": 0,
    "remote.log.manager.task.interval.ms": 50,
    "remote.log.manager.task.retry.backoff.ms": 20,
    "remote.log.manager.task.retry.backoff.max.ms": 100,
    "log.retention.check.interval.ms": 50,
}
VALUE_BYTES = 600
KEEPS_ALL = {"local.retention.bytes": -1}


def value(offset: int, history: bytes = b"a") -> bytes:
    return (b"%s%d," % (history, offset)).ljust(VALUE_BYTES, b".")


def segment(node: Repld, offset: int) -> Path:
    return node.data / f"t-0/{offset:020}.log"


def write(node: Repld, offsets: range, history: bytes = b"a") -> None:
    with Client(node.port) as client:
        for offset in offsets:
            assert client.produce("t", batch([value(offset, history)])) == (0, offset)


def value_of(stored: bytes) -> bytes:
    return stored[-VALUE_BYTES - 1 : -1]


def served(node: Repld, end: int) -> list[bytes]:
    """What a consumer gets from offset 0 on, up to the first error."""
    batches: list[bytes] = []
    with Client(node.port) as client:
        while (offset := next_offset(batches[-1]) if batches else 0) < end:
            fetched = client.fetch("t", offset)
            if fetched.error:
                break
            batches += fetched.batches
    return [value_of(stored) for stored in batches]


def values(end: int) -> list[bytes]:
    return [value(offset) for offset in range(end)]


def wait_until_served(node: Repld, expected: list[bytes]) -> None:
    node.process.wait_until(lambda: served(node, len(expected)) == expected, "all is served")


def wait_until_gone(node: Repld, offset: int) -> None:
    node.process.wait_until(lambda: not segment(node, offset).exists(), f"{offset} left the disk")


def flip(path: Path, position: int) -> None:
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


class Tier:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.url = f"file:{root}"
        self.flags = ("--tier", self.url)

    def logs(self, offset: int | None = None) -> list[Path]:
        return sorted(self.root.rglob("*.log" if offset is None else f"{offset:020}-*.log"))

    def commits(self) -> set[Path]:
        return set(self.root.rglob("[0-9]*-commit-*"))

    def wait_for(self, node: Repld, offset: int) -> None:
        node.process.wait_until(
            lambda: list(self.root.rglob(f"[0-9]*-commit-{offset:020}-*")),
            f"{offset} is in the tier",
        )

    def restored(self, target: Path) -> list[bytes]:
        replctl("tier", "restore", self.url, target)
        return [value_of(stored) for stored in stored_batches(target / "t-0")]


@pytest.fixture
def tier(tmp_path: Path) -> Tier:
    return Tier(tmp_path / "tier")


@pytest.fixture
def leader(tmp_path: Path) -> Repld:
    return Repld(tmp_path / "leader", SETTINGS)


def test_a_follower_that_first_ran_without_the_tier_serves_all_when_promoted(
    tmp_path: Path, leader: Repld, tier: Tier
) -> None:
    write(leader.start("--topic", "t", *tier.flags), range(6))
    wait_until_gone(leader, 4)
    follower = Repld(tmp_path / "follower", SETTINGS)
    follower.start("--follow", leader.address, "--node-id", 1).wait_for("in_sync_replicas", 2, "t")
    leader.stop()
    follower.stop()
    write(follower.start(*tier.flags), range(6, 9))
    wait_until_gone(follower, 7)
    assert served(follower, 9) == values(9)
    assert tier.restored(tmp_path / "restored")[:8] == values(8)


@pytest.mark.parametrize("lost", ["disk", "folder"])
def test_a_mirror_that_starts_over_keeps_what_only_its_tier_has(
    tmp_path: Path, tier: Tier, lost: str
) -> None:
    source = Repld(tmp_path / "source", {**SETTINGS, **KEEPS_ALL})
    write(source.start("--topic", "t"), range(8))
    mirror = Repld(tmp_path / "mirror", SETTINGS)
    flags = ("--mirror", source.address, "--topic", "t", *tier.flags)
    tier.wait_for(mirror.start(*flags), 6)
    mirror.stop()
    source.stop()
    source.settings["retention.bytes"] = 2000
    source.start()
    wait_until_gone(source, 4)

    if lost == "disk":
        shutil.rmtree(mirror.data)
        (tier.root / "librepl/owner").unlink()
    else:
        (mirror.data / "t-0").rename(tmp_path / "aside")
        replctl("repair", "--apply", "--cut", mirror.data)
    mirror.start(*flags)
    write(source, range(8, 10))
    tier.wait_for(mirror, 8)
    wait_until_served(mirror, values(10))
    assert tier.restored(tmp_path / "restored")[:9] == values(9)
    assert "has written to the tier" not in mirror.process.output()


@pytest.mark.parametrize("lost", ["first segments", "folder"])
def test_a_leader_that_lost_files_deletes_nothing_to_match(
    tmp_path: Path, leader: Repld, tier: Tier, lost: str
) -> None:
    leader.settings |= KEEPS_ALL
    write(leader.start("--topic", "t:2", *tier.flags), range(6))
    tier.wait_for(leader, 4)
    leader.stop()
    if lost == "folder":
        shutil.rmtree(leader.data / "t-0")
    for offset in range(2 if lost == "first segments" else 0):
        segment(leader, offset).unlink()
    replctl("repair", "--apply", leader.data)
    write(leader.start(*tier.flags), range(6, 8))
    if lost == "first segments":
        assert served(leader, 8) == values(8)
    tier.wait_for(leader, 6)
    leader.stop()
    assert tier.restored(tmp_path / "restored")[:5] == values(5)


def test_a_missing_middle_segment_is_not_copied_as_a_gap(leader: Repld, tier: Tier) -> None:
    write(leader.start("--topic", "t"), range(5))
    leader.stop()
    for file in leader.data.glob(f"t-0/{2:020}.*"):
        file.unlink()
    leader.launch(*tier.flags).process.wait_for_output(r"t-0.*offsets? 2\b")
    leader.process.stop()
    assert tier.logs() == []


@pytest.mark.parametrize("restart", [False, True])
def test_an_unmounted_tier_gets_nothing_and_heals(
    tmp_path: Path, leader: Repld, tier: Tier, restart: bool
) -> None:
    leader.settings["local.retention.bytes"] = 2500
    write(leader.start("--topic", "t", *tier.flags), range(3))
    tier.wait_for(leader, 1)
    if restart:
        leader.stop()
    tier.root.rename(tmp_path / "mounted")
    tier.root.mkdir()
    if restart:
        leader.start(*tier.flags)
    write(leader, range(3, 9))
    leader.process.wait_for_output("is it mounted")
    assert list(tier.root.iterdir()) == []
    assert segment(leader, 0).exists()

    (tmp_path / "mounted").replace(tier.root)
    wait_until_gone(leader, 4)
    assert served(leader, 9) == values(9)


def test_a_leader_put_back_from_a_copy_serves_what_it_acknowledged(
    tmp_path: Path, leader: Repld, tier: Tier
) -> None:
    write(leader.start("--topic", "t", *tier.flags), range(3))
    wait_until_gone(leader, 1)
    leader.stop()
    shutil.copytree(leader.data, tmp_path / "copy")
    write(leader.start(*tier.flags), range(3, 7))
    wait_until_gone(leader, 5)
    leader.stop()
    before = tier.commits()
    shutil.rmtree(leader.data)
    (tmp_path / "copy").rename(leader.data)

    write(leader.start(*tier.flags), range(3, 9), b"b")
    leader.process.wait_until(
        lambda: "older copy" in leader.process.output() or not segment(leader, 7).exists(),
        "the other history is refused, or has another epoch",
    )
    expected = values(3) + [value(offset, b"b") for offset in range(3, 9)]
    assert served(leader, 9) == expected
    leader.stop()
    assert served(leader.start(*tier.flags), 9) == expected
    assert before <= tier.commits()


def test_a_flipped_byte_is_not_uploaded_and_the_follower_keeps_its_copy(
    tmp_path: Path, leader: Repld, tier: Tier
) -> None:
    follower = Repld(tmp_path / "follower", SETTINGS)
    leader.start("--topic", "t")
    follower.start("--follow", leader.address, "--node-id", 1, *tier.flags)
    write(leader, range(5))
    follower.wait_for("end_offset", 5, "t")
    leader.stop()
    flip(segment(leader, 2), 300)
    leader.start(*tier.flags).process.wait_for_output(rf"stalled: .*{2:020}\.log.*CRC")
    wait_until_gone(follower, 1)
    assert len(tier.logs()) == 2
    assert value(2) in segment(follower, 2).read_bytes()


def test_a_follower_keeps_a_segment_that_is_damaged_in_the_tier_and_mends_it_as_leader(
    tmp_path: Path, leader: Repld, tier: Tier
) -> None:
    follower = Repld(tmp_path / "follower", {**SETTINGS, **KEEPS_ALL})
    following = ("--follow", leader.address, "--node-id", 1, *tier.flags)
    leader.start("--topic", "t", *tier.flags)
    follower.start(*following)
    leader.wait_for("in_sync_replicas", 2, "t")
    write(leader, range(5))
    wait_until_gone(leader, 3)
    follower.stop()
    flip(tier.logs(2)[0], 300)
    follower.settings |= SETTINGS
    follower.start(*following).process.wait_for_output("offsets 2 to 2 is damaged")
    assert segment(follower, 2).exists()
    follower.wait_for("in_sync_replicas", 2, "t")
    leader.stop()
    follower.stop()
    wait_until_gone(follower.start(*tier.flags), 3)
    assert tier.restored(tmp_path / "restored")[:4] == values(4)


def test_a_restore_reports_each_loss_and_restores_the_rest(
    tmp_path: Path, leader: Repld, tier: Tier
) -> None:
    write(leader.start("--topic", "t", *tier.flags), range(9))
    wait_until_gone(leader, 7)
    leader.stop()
    flip(tier.logs(1)[0], 300)
    tier.logs(3)[0].unlink()
    tier.logs(5)[0].write_bytes(tier.logs(5)[0].read_bytes()[:100])
    target = tmp_path / "restored"
    said = replctl("tier", "restore", tier.url, target, status=1).stderr
    for offset, cause in ((1, "CRC"), (3, "missing"), (5, "cut short")):
        (line,) = (line for line in said.splitlines() if f"{offset} to {offset} are lost" in line)
        assert cause in line
    assert "an earlier restore" in replctl("tier", "restore", tier.url, target, status=1).stderr
    survivor = Repld(target).start()
    assert served(survivor, 8)[:5] == [value(offset) for offset in (0, 2, 4, 6, 7)]


def test_a_restore_names_a_gap_that_a_repair_accepted(
    tmp_path: Path, leader: Repld, tier: Tier
) -> None:
    write(leader.start("--topic", "t"), range(6))
    leader.stop()
    segment(leader, 2).unlink()
    segment(leader, 3).unlink()
    replctl("repair", "--apply", leader.data)
    tier.wait_for(leader.start(*tier.flags), 4)
    said = replctl("tier", "restore", tier.url, tmp_path / "restored").stderr
    assert "t-0: 2 offsets, the first of them 2, have no record" in said
