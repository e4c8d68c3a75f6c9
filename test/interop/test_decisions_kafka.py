"""Kafka's classes judge the logs, messages and verdicts of librepl's controller."""

from __future__ import annotations

import itertools
import os
from pathlib import Path

import pytest

from harness.controller_replay import replay_in_kafka
from harness.metadata import image
from harness.process import run
from harness.tools import BUILD, java

SEEDS = 300 if os.environ.get("FULL") else 30
TYPES = {"BOOLEAN": "1", "STRING": "2", "INT": "3", "LONG": "5", "DOUBLE": "6", "LIST": "7"}
EDGES = [0, 1, 2, 3, 4, 9, 17, 22, 131072, 2**20 - 1, 2**31 - 9, 2**31 - 1, 2**63 - 1]
VALUES = [
    *{str(sign * edge + step) for edge in EDGES for sign in (1, -1) for step in (-1, 0, 1)},
    *["", " ", " 5 ", "+5", "05", "5.0", "0x10", "1e0", "1.0E-4", ".5", "1.0", "1.0000001", "-0.1"],
    *["true", "FALSE", " True ", "yes", "gzip", "GZIP", " lz4", "none", "producer", "CreateTime"],
    *["logappendtime", "compact", "delete , compact", "compact,compact", "compact,", ",", "Delete"],
    *["*", " * ", "*,*", "0:1", "0:1, 1:2", "0:1,,1:2", "0:1,*", "0:", "0 :1", "-1:1", "a:b"],
]


def write_cases(directory: Path, test: str, seeds: int = 0) -> None:
    settings = [f"CASES={directory}", f"SEEDS={seeds}", f"TEST_ONLY={test}"]
    run(["env", *settings, BUILD / "tools/controller_cases"])


def test_kafkas_controller_replays_every_seeded_log_to_the_same_partitions(tmp_path: Path) -> None:
    write_cases(tmp_path, "logs", SEEDS)
    logs = [tmp_path / str(seed) for seed in range(SEEDS)]
    fields = ["leader", "leader_epoch", "partition_epoch", "replicas", "isr", "elr"]
    for log, theirs in zip(logs, replay_in_kafka(logs), strict=True):
        ours = {
            (topic["name"], partition["partition"]): [partition[field] for field in fields]
            for topic in image(log)["topics"]
            for partition in topic["partitions"]
        }
        assert ours
        assert ours == theirs, log


def test_the_replay_notices_a_record_that_kafka_cannot_apply(tmp_path: Path) -> None:
    write_cases(tmp_path, "logs", 1)
    segment = next((tmp_path / "0").glob("*.log"))
    data = segment.read_bytes()
    batches = []
    while data:
        size = 12 + int.from_bytes(data[8:12], "big")
        batches.append(data[:size])
        data = data[size:]
    end = int.from_bytes(batches[-1][:8], "big") + int.from_bytes(batches[-1][57:61], "big")
    # The third batch unfences broker 1 in its first epoch. The CRC does not cover the offset.
    segment.write_bytes(b"".join(batches) + end.to_bytes(8, "big") + batches[2][8:])
    with pytest.raises(AssertionError, match="Unable to apply BrokerRegistrationChangeRecord"):
        replay_in_kafka([segment.parent])


def combinations() -> list[str]:
    lines = [f"min.compaction.lag.ms={lag}\tmax.compaction.lag.ms=5" for lag in (4, 5, 6)]
    policies = ["", "delete", "compact", "delete,compact"]
    lines += [f"remote.storage.enable=true\tcleanup.policy={policy}" for policy in policies]
    flags = ["true", "false"]
    for unit, total, local, lag, tiered, frozen in itertools.product(
        ["ms", "bytes"], [-1, 0, 5], [-2, -1, 0, 4, 5, 6], [-1, 0, 5, 6], flags, flags
    ):
        lines.append(
            f"retention.{unit}={total}\tlocal.retention.{unit}={local}\t"
            f"remote.copy.lag.{unit}={lag}\tremote.storage.enable={tiered}\t"
            f"remote.log.copy.disable={frozen}"
        )
    return lines


def test_settings_and_messages_are_what_kafka_takes(tmp_path: Path) -> None:
    write_cases(tmp_path, "logs", 8)
    write_cases(tmp_path, "defs")
    defs = [line.split("\t") for line in (tmp_path / "defs").read_text().splitlines()]
    names = [row[0] for row in defs] + ["log.retention.ms", "message.format.version"]
    configs = [f"{name}={value}" for name in names for value in VALUES] + combinations()
    (tmp_path / "configs").write_text("".join(f"{line}\n" for line in configs))
    write_cases(tmp_path, "verdicts")

    command = java(
        "ControllerVerdicts", tmp_path / "configs", tmp_path / "messages", log_level="OFF"
    )
    rows = [line.split("\t") for line in run(command).stdout.splitlines()]
    their_defs = [[row[1], TYPES[row[2]], *row[3:]] for row in rows if row[0] == "def"]
    assert sorted(defs) == their_defs

    ours = (tmp_path / "verdicts").read_text().split()
    theirs = [row[1] for row in rows if row[0] == "verdict"]
    assert [case for case in zip(configs, ours, theirs, strict=True) if case[1] != case[2]] == []

    messages = (tmp_path / "messages").read_text().splitlines()
    same = [row[1] for row in rows if row[0] == "message"]
    assert [line for line, word in zip(messages, same, strict=True) if word != "true"] == []
    assert len({line.split()[0] for line in messages}) == 17
