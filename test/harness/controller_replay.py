"""Kafka's own controller replays metadata logs."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.process import run
from harness.tools import java

Partitions = dict[tuple[str, int], list[Any]]


def replay_in_kafka(logs: Sequence[Path]) -> list[Partitions]:
    """Fails if a Java controller or broker would, on any of these metadata log directories.

    They share one JVM, so give all at once. For each, the result has the controller's partitions
    by topic and index, as [leader, leader epoch, partition epoch, replicas, ISR, ELR].
    """
    states: list[Partitions] = [{} for _ in logs]
    faults = []
    done = 0
    for line in run(java("ControllerReplay", *logs, log_level="OFF")).stdout.splitlines():
        position, kind, *words = line.split("\t")
        if kind == "fault":
            faults.append(f"{logs[int(position)]}: {words[0]}")
        elif kind == "partition":
            states[int(position)][words[0], int(words[1])] = json.loads(words[2])
        done += kind == "done"
    assert not faults, "\n".join(faults[:10])
    assert done == len(logs)
    return states
