"""The ordered reader as a background process."""

from __future__ import annotations

import re
from pathlib import Path

from harness.process import Process
from harness.tools import BUILD

READER = BUILD / "tools/read_partitions"


class Reader(Process):
    """Reads a topic's first partition from its start until the position reaches `end`."""

    def __init__(
        self, servers: str, topic: str, log: Path, end: int = 2**62, mode: str = "read_uncommitted"
    ) -> None:
        super().__init__([READER, servers, mode, f"{topic}:0:-2:{end}"], log)

    def records(self) -> list[tuple[int, bytes]]:
        """The offset and value of each record so far."""
        found = re.findall(r"(?m)^(\d+) \d+ \w+ x(\w*)\n", self.output())
        return [(int(offset), bytes.fromhex(value)) for offset, value in found]

    def wait_for_records(self, count: int) -> list[tuple[int, bytes]]:
        self.wait_until(lambda: len(self.records()) >= count, f"it has read {count} records")
        return self.records()
