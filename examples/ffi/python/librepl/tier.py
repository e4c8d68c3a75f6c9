"""Reading what logs and nodes have copied to an object store."""

from collections.abc import Iterator
from typing import Any

from ._handle import Handle, checked
from ._native import Settings, StrPath, c_text, call, ffi, lib, new_struct, text, uuid_text
from .records import Record, copy_record

_READ_BYTES = 1 << 20


class TierLog(Handle):
    """One partition in a tier."""

    _name = "tier's log"

    def __init__(self, tier: "Tier", entry: Any) -> None:
        self.topic = text(entry.topic)
        self.partition: int = entry.partition
        self.topic_id = uuid_text(entry.topic_id)
        self._own_slot(tier, "repl_tier_log", lib.repl_tier_log_close)
        self._open(lambda: call(lib.repl_tier_log_open, tier._pointer(), entry, self._slot))

    @property
    def offsets(self) -> range:
        info = new_struct("repl_tier_log_info")
        self._call(lib.repl_tier_log_describe, info)
        return range(info.start_offset, info.end_offset)

    def _take(self, offset: Any, flags: int) -> list[Record] | None:
        """The records of the next few batches, or None at the end."""
        first, data, length = offset[0], ffi.new("const uint8_t **"), ffi.new("size_t *")
        arguments = (self._pointer(), offset, flags, _READ_BYTES, data, length)
        if not call(lib.repl_tier_log_read, *arguments, unless=lib.REPL_EEND):
            return None
        parser, record, taken = ffi.new("repl_records **"), new_struct("repl_record"), []
        try:
            call(lib.repl_records_new, self._engine.pointer, 0, parser)
            call(lib.repl_records_load, parser[0], data[0], length[0], first)
            while call(lib.repl_records_next, parser[0], record, unless=lib.REPL_EEND):
                taken.append(copy_record(record))
        finally:
            lib.repl_records_free(parser[0])
        return taken

    def read(self, offset: int, committed: bool = False) -> Iterator[Record]:
        """The records from the offset on; with `committed`, none that was aborted."""
        arguments = (ffi.new("int64_t *", offset), lib.REPL_TIER_COMMITTED if committed else 0)
        while (taken := self._engine.repeat(self.timeout, self._take, *arguments)) is not None:
            yield from taken

    def __iter__(self) -> Iterator[Record]:
        return self.read(self.offsets.start)

    def restore(self, path: StrPath) -> None:
        """Appends all that the tier holds past its end to the log there, which is made if need
        be. The timeout counts from the last progress."""
        log = self._engine.new_slot("repl_log", checked(lib.repl_log_close))
        arguments = (self._engine.pointer, c_text(path), lib.REPL_LOG_CREATE, log)
        info = new_struct("repl_log_info", end_offset=-1)

        def advance() -> bool:
            end = info.end_offset
            if call(lib.repl_tier_log_restore, self._pointer(), log[0], unless=lib.REPL_EAGAIN):
                return True
            call(lib.repl_log_describe, log[0], info)
            return info.end_offset == end and call(
                lib.repl_tier_log_restore, self._pointer(), log[0]
            )

        try:
            self._call(lambda _, error: lib.repl_log_open(*arguments, error))
            while not self._engine.repeat(self.timeout, advance):
                pass
        finally:
            self._engine.release(log)


class Tier(Handle):
    """The partitions at file:PATH or s3://BUCKET[/PREFIX], in librepl's layout or one of Kafka's.

    It changes nothing there. A call waits for the store for at most `timeout` seconds.
    """

    _name = "tier"

    def __init__(
        self, url: str, settings: Settings | None = None, *, timeout: float | None = 30
    ) -> None:
        self.timeout = timeout
        self._own_engine(lib.REPL_RUNNER_CLIENT, settings)
        self._slot = self._engine.new_slot("repl_tier", lib.repl_tier_close)
        options = new_struct("repl_tier_options", flags=lib.REPL_TIER_READ_ONLY)
        host = self._engine.host
        self._open(lambda: call(lib.repl_host_open_tier, host, c_text(url), options, self._slot))

    def _scan(self) -> list[Any]:
        count = ffi.new("size_t *")
        call(lib.repl_tier_scan, self._pointer(), count)
        entries = [new_struct("repl_tier_partition") for _ in range(count[0])]
        for index, entry in enumerate(entries):
            call(lib.repl_tier_partition_at, self._pointer(), index, entry)
        return entries

    def __iter__(self) -> Iterator[TierLog]:
        for entry in self._engine.repeat(self.timeout, self._scan):
            yield TierLog(self, entry)
