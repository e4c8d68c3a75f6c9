"""Data directories: making crashed ones, and looking at their files."""

from __future__ import annotations

import hashlib
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.process import run
from harness.tools import BUILD, json_lines, replctl

DRIVER = BUILD / "tools/store_driver"
MARKER = ".kafka_cleanshutdown"


def crash(
    data: Path, partitions: int, synced_kib: int, unsynced_kib: int, segment_kib: int
) -> None:
    """Writes batches of 1 KiB, one record each, to topic "t" in a process that dies by SIGKILL."""
    command = [DRIVER, "crash", data, partitions, synced_kib, unsynced_kib, segment_kib]
    run(command, status=-signal.SIGKILL)


def fingerprint(root: Path, pattern: str = "*") -> dict[str, str]:
    return {
        str(path.relative_to(root)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(root.rglob(pattern))
        if path.is_file()
    }


def events(*words: object, status: int = 0) -> list[Any]:
    return json_lines(replctl(*words, "--json", status=status).stdout)


def findings(path: Path | str, status: int = 0) -> list[Any]:
    return [event for event in events("verify", path, status=status) if event["event"] == "finding"]


@dataclass(frozen=True)
class Batch:
    position: int
    size: int
    first: int
    last: int


def batches_in(segment: Path) -> list[Batch]:
    """The whole magic 2 batches at the start of a file, found without librepl."""
    data = segment.read_bytes()
    found: list[Batch] = []
    at = 0
    while at + 61 <= len(data):
        size = 12 + int.from_bytes(data[at + 8 : at + 12], "big")
        if size < 61 or at + size > len(data):
            break
        first = int.from_bytes(data[at : at + 8], "big")
        found.append(Batch(at, size, first, first + int.from_bytes(data[at + 23 : at + 27], "big")))
        at += size
    return found


def flip(path: Path, position: int) -> None:
    with path.open("r+b") as file:
        file.seek(position)
        byte = file.read(1)[0]
        file.seek(position)
        file.write(bytes([byte ^ 0xFF]))
