"""What nodes store from release 1.1 on: a journal, a group's offsets, a backup and a cluster."""

import struct
from pathlib import Path

from harness.cluster import Member
from harness.offsets import commit
from harness.process import run
from harness.protocol import Client, batch, request, sized, string
from harness.repld import Repld

ARCHIVE = "nodes.tar.xz"  # A journal is mostly zeros.
PARTITIONS = 8
TOPIC = f"--topic=t:{PARTITIONS}"
COMMITTED = 1
PRODUCE = 0
# The files are opened years later.
SETTINGS = {"offsets.topic.num.partitions": 1, "offsets.retention.minutes": 2**31 - 1}


def value(partition: int, round_number: int) -> bytes:
    return b"round %d of partition %d" % (round_number, partition)


def write_round(node: Repld, number: int) -> None:
    with Client(node.port) as client:
        for index in range(PARTITIONS):
            node.wait_for("role", 1, "t", index)
            assert client.produce("t", batch([value(index, number)]), index) == (0, number)


def round_request(number: int) -> bytes:
    """One Produce for all the partitions, so that they share a sync."""
    head = struct.pack(">hhii", -1, -1, 60000, 1) + string("t") + struct.pack(">i", PARTITIONS)
    batches = (struct.pack(">i", i) + sized(batch([value(i, number)])) for i in range(PARTITIONS))
    return request(PRODUCE, 3, head + b"".join(batches))


def write_killed_and_backup(home: Path) -> None:
    """The second round is in the journal alone, as after a power cut."""
    node = Repld(home / "killed", SETTINGS).start(TOPIC)
    write_round(node, 0)
    commit(node, "t", COMMITTED)
    segments = [next(node.data.glob(f"t-{index}/*.log")) for index in range(PARTITIONS)]
    first_round = [segment.read_bytes() for segment in segments]
    with Client(node.port) as client:
        client.send(round_request(1))
        client.receive()
    mirror = Repld(home / "mirror").start("--mirror", node.address, "--tier", f"file:{home}/backup")
    for index in range(PARTITIONS):
        mirror.wait_for("end_offset", 2, "t", index)
    mirror.stop()
    node.kill()
    for segment, content in zip(segments, first_round, strict=True):
        segment.write_bytes(content)


def member(home: Path) -> Member:
    return Member(home / "member", 1, f"file:{home}/cluster")


def write_cluster(home: Path) -> None:
    node = member(home).start(TOPIC)
    write_round(node, 0)
    write_round(node, 1)
    node.stop()


def write_archive(files: Path, home: Path) -> None:
    home.mkdir()
    write_killed_and_backup(home)
    write_cluster(home)
    flags = ["--owner=0", "--group=0", "--numeric-owner", "--sort=name", "--exclude=repl.reserve"]
    folders = ["killed", "backup", "cluster", "member"]
    run(["tar", "-C", home, *flags, "-cJf", files / ARCHIVE, *folders])
