"""Metadata logs and snapshots, and what Kafka's own loader makes of them."""

from __future__ import annotations

import json
import struct
from pathlib import Path
from typing import Any

from harness.process import run
from harness.protocol import crc32c, varint
from harness.tools import BUILD, java, replctl

DRIVER = BUILD / "tools/meta_driver"

# A phrase of librepl's report, the first level that holds it, and a phrase of Kafka's report.
LOSSES = {
    "migration state": (8, "ismigratingzk"),
    "SCRAM credential": (11, "scram"),
    "delegation token": (14, "delegationtoken"),
    "registration of controller": (15, "controller registration"),
    "log directories": (17, "online log directories"),
    "directory assignment": (17, "directory assignment"),
    "eligible leader": (23, None),
    "cordoned": (30, "cordoned"),
}


def image(*words: object) -> Any:
    return json.loads(replctl("meta", "--json", *words).stdout)


def has_rejoined(data: Path, offset: int, partition: int = 0) -> bool:
    """Whether a pair is in sync on topic t under registrations that came after the offset.

    A restarted leader lists its follower as in sync until that registers again.
    """
    now = image(data)
    (topic,) = (one for one in now["topics"] if one["name"] == "t")
    is_new = all(node["epoch"] > offset for node in now["brokers"])
    return is_new and len(topic["partitions"][partition]["isr"]) == 2


def scripted_log(directory: Path, script: str = "") -> Path:
    """A log with something of every kind at offsets 0 to 14, and then the script's records."""
    directory.mkdir()
    run([DRIVER, "log", directory / f"{0:020}.log", script])
    return directory


def control_batch(offset: int, control_type: int, value: bytes) -> bytes:
    record = bytes(3) + varint(4) + struct.pack(">hh", 0, control_type)
    record += varint(len(value)) + value + bytes(1)
    body = struct.pack(">hiqqqhii", 0x20, 0, 1000, 1000, -1, -1, -1, 1)
    body += varint(len(record)) + record
    return struct.pack(">qiibI", offset, len(body) + 9, 1, 2, crc32c(body)) + body


def voters_record(ids: list[int]) -> bytes:
    """Voter N is at nodeN:40000, and each byte of its directory id is N."""
    value = struct.pack(">hB", 0, len(ids) + 1)
    for node in ids:
        value += struct.pack(">i", node) + bytes([node] * 16 + [2])
        for text in (b"CONTROLLER", b"node%d" % node):
            value += bytes([len(text) + 1]) + text
        value += struct.pack(">HBhhBB", 40000, 0, 0, 1, 0, 0)
    return value + bytes(1)


def check_every_level(original: Path, present: set[str], scratch: Path) -> None:
    """Rewrites a snapshot at each level, and compares images and losses with Kafka's."""
    reports = {}
    for level in range(7, 34):
        (scratch / str(level)).mkdir()
        flags = ["--write", scratch / str(level), "--metadata-version", level, "--allow-loss"]
        reports[level] = " ".join(image(original, *flags)["losses"])
    paths = [scratch / str(level) / original.name for level in reports]
    lines = run(java("MetadataImages", original, *paths)).stdout.splitlines()
    for (level, report), line in zip(reports.items(), lines, strict=True):
        assert line.split("\t")[:2] == [str(level), "true"]
        for ours, (first_level, kafkas) in LOSSES.items():
            is_lost = ours in present and level < first_level
            assert (ours in report) == is_lost, (level, ours)
            assert kafkas is None or (kafkas in line.lower()) == is_lost, line
