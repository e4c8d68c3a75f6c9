"""What was acknowledged, and the rules that files and readers are held to. It uses no librepl."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.protocol import batch, crc32c, next_offset

# Where a batch's magic byte is. Of the fields before it, no CRC covers the offset or the epoch.
MAGIC = 16
TAG = re.compile(rb"<(\d+)>")


class BrokenRuleError(AssertionError):
    pass


@dataclass(eq=False)
class Write:
    """One batch that a producer sent. Its first value starts with a tag that no other has."""

    partition: int
    sent: bytes
    count: int
    offset: int | None = None  # Set when it is acknowledged.
    previous: Write | None = None  # What its leader then held just before it, if that is known.

    def __repr__(self) -> str:
        tag = TAG.search(self.sent)
        return f"{tag and tag[0].decode()} of t-{self.partition} at {self.offset}"

    @property
    def end(self) -> int | None:
        return None if self.offset is None else self.offset + self.count

    def is_at(self, data: bytes, position: int) -> bool:
        return (
            position >= 0
            and self.offset is not None
            and data.startswith(struct.pack(">q", self.offset) + self.sent[8:12], position)
            and data.startswith(self.sent[MAGIC:], position + MAGIC)
        )


class History:
    """The writes that one leader must serve, by partition and offset."""

    def __init__(self, writes: Iterable[Write] = ()) -> None:
        self.writes = {(write.partition, write.offset or 0): write for write in writes}

    def update(self, writes: Iterable[Write]) -> None:
        self.writes |= History(writes).writes

    def append(self, write: Write, offset: int) -> None:
        """A leader that was put back from a copy gives offsets out again, in a new history."""
        write.offset = offset
        for (partition, start), other in list(self.writes.items()):
            if partition == write.partition and start + other.count > offset:
                del self.writes[partition, start]
            elif partition == write.partition and other.end == offset:
                write.previous = other
        self.writes[write.partition, offset] = write

    def at(self, partition: int, offset: int) -> Write | None:
        return self.writes.get((partition, offset))


class Ledger:
    def __init__(self) -> None:
        self.writes: list[Write] = []
        # The offsets whose absence an operator accepted, by running `replctl repair --apply`.
        self.accepted: set[tuple[int, int]] = set()

    def new_write(self, partition: int, count: int, padding: int) -> Write:
        values = [b"<%d>" % len(self.writes) + b"." * padding, *[b"more"] * (count - 1)]
        self.writes.append(Write(partition, batch(values), count))
        return self.writes[-1]

    def copies_in(self, files: Iterable[Path]) -> set[Write]:
        """The acknowledged writes that are whole in these files, whatever lies around them."""
        found = set()
        for file in files:
            data = file.read_bytes()
            for tag in TAG.finditer(data):
                if int(tag[1]) < len(self.writes):
                    write = self.writes[int(tag[1])]
                    if write.is_at(data, tag.start() - write.sent.find(tag[0])):
                        found.add(write)
        return found

    def is_superseded(self, files: Iterable[Path]) -> bool:
        """Whether an offset in these files has been acknowledged for another write too."""
        return any(
            other is not write
            and other.partition == write.partition
            and other.offset == write.offset
            for write in self.copies_in(files)
            for other in self.writes
        )

    def identify(self, served: bytes) -> Write | None:
        """The write that a served batch is. None if it is damaged in a way that clients notice."""
        tag = TAG.search(served)
        if tag and int(tag[1]) < len(self.writes):
            write = self.writes[int(tag[1])]
            if served[MAGIC:] == write.sent[MAGIC:]:
                return write
        if served[MAGIC : MAGIC + 5] != struct.pack(">bI", 2, crc32c(served[MAGIC + 5 :])):
            return None
        raise BrokenRuleError(f"a batch that nobody wrote is served: {served!r}")


class Reader:
    """Checks each batch that one consumer of one partition is given."""

    def __init__(
        self, ledger: Ledger, source: str, partition: int, position: int, history: History
    ) -> None:
        self.ledger = ledger
        self.name = f"a reader of t-{partition} from {source}"
        self.partition = partition
        self.position = position
        self.history = history
        self.last: Write | None = None

    def skip_to(self, offset: int) -> None:
        skipped = range(self.position, offset)
        if any((self.partition, each) not in self.ledger.accepted for each in skipped):
            raise BrokenRuleError(f"{self.name} is led from {self.position} to {offset}")
        self.position = max(self.position, offset)

    def take(self, served: bytes) -> bool:
        """False if the batch fails its CRC, which stops a client."""
        write = self.ledger.identify(served)
        if not write:
            return False
        if next_offset(served) <= self.position:
            return True  # Clients drop what lies before their position.
        (offset,) = struct.unpack_from(">q", served)
        self.skip_to(offset)
        given = f"{self.name} is given {write} at {offset}"
        if write.partition != self.partition or write.offset not in (None, offset):
            raise BrokenRuleError(given)
        if (promised := self.history.at(self.partition, offset)) not in (None, write):
            raise BrokenRuleError(f"{given}, where that leader has {promised}")
        if self.last and self.last.end == offset and write.previous not in (None, self.last):
            raise BrokenRuleError(f"{given} after {self.last}, but it follows {write.previous}")
        self.last = write
        self.position = next_offset(served)
        return True
