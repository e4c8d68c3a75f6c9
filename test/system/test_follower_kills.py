"""A follower is killed again and again in mid-stream, and never loses what it called durable."""

from __future__ import annotations

import random
import time
from collections import Counter
from pathlib import Path

from harness.process import Process, free_port
from harness.protocol import batch, fill, next_offset
from harness.repld import Repld, split_batches, stored_batches
from harness.tools import BUILD

PARTITIONS = 2


class Journal:
    """What the follower's file hook and its durable offsets have said, over all its runs."""

    def __init__(self, data: Path) -> None:
        self.data = data
        self.attempted: dict[Path, int] = {}
        self.synced: dict[Path, int] = {}
        self.durable: dict[str, int] = {}
        self.reports = 0

    def read(self, output: str) -> None:
        for line in output[: output.rfind("\n") + 1].splitlines():
            match line.split(" ", 2):
                case ["syncing", length, path]:
                    self.attempted[Path(path)] = int(length)
                case ["synced", length, path]:
                    self.synced[Path(path)] = int(length)
                case ["durable", offset, partition]:
                    self.check_synced(partition, int(offset))
                    assert int(offset) >= self.durable.get(partition, 0)
                    self.durable[partition] = int(offset)
                    self.reports += 1
                case _:
                    assert line == "running"

    def check_synced(self, partition: str, offset: int) -> None:
        """An fsync has covered every batch below the offset."""
        segments = sorted((self.data / partition).glob("*.log"))
        below = [segment for segment in segments if int(segment.stem) < offset]
        for segment in below[:-1]:
            assert self.synced.get(segment) == segment.stat().st_size
        covered = split_batches(below[-1].read_bytes()[: self.synced.get(below[-1], 0)])
        assert covered, f"{partition}: {offset} was reported before any fsync"
        assert next_offset(covered[-1]) >= offset

    def garble_unsynced(self, chance: random.Random) -> bool:
        """Does to unsynced bytes what a power cut may. Returns whether there were any."""
        garbled = False
        for segment in self.data.glob("*/*.log"):
            safe, size = self.attempted.get(segment, 0), segment.stat().st_size
            if size <= safe:
                continue
            start = chance.randrange(safe, size)
            with segment.open("r+b") as file:
                file.seek(start)
                match chance.choice(["cut", "zeros", "noise"]):
                    case "cut":
                        file.truncate()
                    case "zeros":
                        file.write(bytes(size - start))
                    case _:
                        file.write(chance.randbytes(min(size - start, 512)))
            garbled = True
        return garbled


def held_bytes(data: Path, partition: str = "t-*") -> int:
    return sum(segment.stat().st_size for segment in data.glob(f"{partition}/*.log"))


def wait_for_growth(follower: Process, data: Path, known_bytes: int) -> None:
    follower.wait_until(lambda: held_bytes(data) > known_bytes, "it copies")


def keep_leader_ahead(leader: Repld, data: Path, chance: random.Random) -> None:
    for index in range(PARTITIONS):
        while held_bytes(leader.data, f"t-{index}") < held_bytes(data, f"t-{index}") + 3_000_000:
            values = [chance.randbytes(100) for _ in range(chance.randint(5, 40))]
            fill(leader.port, "t", batch(values), 200, index)


def test_a_killed_follower_keeps_what_it_reported_durable(tmp_path: Path, full: bool) -> None:
    seed = random.SystemRandom().randrange(1 << 32)
    print(f"seed {seed}")
    chance = random.Random(seed)
    leader = Repld(tmp_path / "leader").start("--topic", f"t:{PARTITIONS}")
    data = (tmp_path / "follower").resolve()
    journal = Journal(data)
    silent = f"127.0.0.1:{free_port()}"
    seen: Counter[str] = Counter()

    def follow(address: str) -> Process:
        return Process([BUILD / "tools/hooked_node", data, "--follow", address], tmp_path / "out")

    def has_seen_enough() -> bool:
        return journal.reports > kills / 2 and seen["in mid-stream"] > 0 and seen["garbled"] > 0

    kills = 200 if full else 20
    # On a busy machine a kill may miss the stream, and then it takes more of them.
    for kill in range(5 * kills):
        if kill >= kills and has_seen_enough():
            break
        keep_leader_ahead(leader, data, chance)
        before = held_bytes(data)
        follower = follow(leader.address)
        # One kill in five falls during the start, and the rest while batches arrive.
        if kill % 5 != 4:
            wait_for_growth(follower, data, before)
        time.sleep(chance.uniform(0, 0.02))
        follower.kill()
        journal.read(follower.output())
        seen["in mid-stream"] += before < held_bytes(data) < held_bytes(leader.data)
        if kill % 2:
            seen["garbled"] += journal.garble_unsynced(chance)

        # It recovers with no leader to reach, so what it then holds is its own.
        follower = follow(silent)
        follower.wait_for_output("running")
        follower.kill()
        for partition, offset in journal.durable.items():
            newest = max(s for s in (data / partition).glob("*.log") if int(s.stem) < offset)
            assert next_offset(split_batches(newest.read_bytes())[-1]) >= offset
        journal.read(follower.output())

    print(f"{kill} kills, {journal.reports} reports, {dict(seen)}")
    assert has_seen_enough()
    last = Repld(data).start("--follow", leader.address)
    for index in range(PARTITIONS):
        last.wait_for("end_offset", leader.gauge("end_offset", "t", index) or 0, "t", index)
        assert stored_batches(data / f"t-{index}") == leader.batches("t", index)
