"""One partition on disk."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ._handle import Handle, checked
from ._native import Settings, StrPath, c_setting, c_text, call, ffi, lib, new_struct
from .errors import Error, OutOfRange
from .log_reader import LogReader, c_offset
from .records import Appendable, Buffer, Headers, NativeRecords, NewRecord, Record


class Log(Handle):
    """Appends and reads records. Each call returns when its work is done, and a thread does the
    retention, compaction and syncs that the settings call for.

    A log has one writer at a time, and any other gets `Locked`. With `read_only` it locks and
    changes nothing, and each call sees what the writer has done by then.

    With `tier`, which is file:PATH or s3://BUCKET[/PREFIX], closed segments are copied there and
    stay readable. A call waits for the tier for at most `timeout` seconds.
    """

    _name = "log"
    _remote: Any = None

    def __init__(
        self,
        path: StrPath,
        settings: Settings | None = None,
        *,
        read_only: bool = False,
        tier: str | None = None,
        tier_owner: str = "librepl",
        timeout: float | None = 30,
    ) -> None:
        self.timeout = timeout
        self._own_engine(lib.REPL_RUNNER_CLIENT if tier else lib.REPL_RUNNER_FILES, settings)
        self._slot = self._engine.new_slot("repl_log", checked(lib.repl_log_close))
        self._open(self._open_log, path, read_only)
        if tier:
            self._open(self._attach, tier, tier_owner, read_only)

    def _open_log(self, path: StrPath, read_only: bool) -> None:
        where = (self._engine.pointer, c_text(path))
        if read_only:
            call(lib.repl_log_open_read_only, *where, self._slot)
        else:
            call(lib.repl_log_open, *where, lib.REPL_LOG_CREATE, self._slot)

    def _attach(self, url: str, owner: str, read_only: bool) -> None:
        tier = self._engine.new_slot("repl_tier", lib.repl_tier_close)
        self._remote = self._engine.new_slot("repl_tier_log", lib.repl_tier_log_close)
        name = ffi.new("char[]", c_text(owner))
        flags = lib.REPL_TIER_READ_ONLY if read_only else lib.REPL_TIER_CREATE
        options = new_struct("repl_tier_options", flags=flags, owner=name)
        call(lib.repl_host_open_tier, self._engine.host, c_text(url), options, tier)
        call(lib.repl_tier_log_attach, tier[0], self._pointer(), self._remote)

    def append(
        self,
        value: Buffer | None,
        key: Buffer | None = None,
        *,
        headers: Headers = (),
        timestamp: int | None = None,
    ) -> int:
        """Returns the record's offset. It survives a power cut after the next `sync`."""
        native = NativeRecords([NewRecord(value, key, headers, timestamp)])
        offset = ffi.new("int64_t *")
        self._call(lib.repl_log_append_record, native.array, offset)
        return int(offset[0])

    def append_batch(self, records: Iterable[Appendable], compression: str = "none") -> range:
        """Stores all of the records or none, as one batch of at most max.message.bytes, and returns
        their offsets. Each may be a bare value."""
        native = NativeRecords(records)
        if not native.count:
            return range(0)
        info = new_struct("repl_append_info")

        def append() -> None:
            log = self._pointer()
            native.as_batch(
                self._engine.pointer,
                compression,
                lambda data, length: call(lib.repl_log_append, log, data, length, info),
            )

        self._engine.repeat(self.timeout, append)
        return range(info.first_offset, info.last_offset + 1)

    def sync(self) -> None:
        self._call(lib.repl_log_sync)

    def _describe(self) -> Any:
        info = new_struct("repl_log_info")
        self._call(lib.repl_log_describe, info)
        return info

    @property
    def offsets(self) -> range:
        """Those that can be read."""
        info = self._describe()
        start = info.local_start_offset if self._remote is None else info.start_offset
        return range(start, info.end_offset)

    @property
    def durable_offset(self) -> int:
        """Below it records survive a power cut."""
        return int(self._describe().durable_offset)

    @property
    def size(self) -> int:
        """The bytes in its segments on disk."""
        return int(self._describe().length_bytes)

    def reader(self, offset: int | None = None, committed: bool = False) -> LogReader:
        """A reader at the offset, or at the first record. With `committed` it gives no record of
        a transaction that was aborted or is open."""
        isolation = lib.REPL_READ_COMMITTED if committed else lib.REPL_READ_APPENDED
        start = c_offset(self.offsets.start if offset is None else offset)
        return LogReader(
            self, lambda out: call(lib.repl_log_reader_new, self._pointer(), start, isolation, out)
        )

    def read(self, offset: int, committed: bool = False) -> Iterator[Record]:
        """The records from the offset on; with `committed`, none that was aborted or is open."""
        if offset < 0:
            raise OutOfRange(f"the offset {offset} is negative", lib.REPL_ERANGE, offset)
        return iter(self.reader(offset, committed))

    def __iter__(self) -> Iterator[Record]:
        return iter(self.reader())

    def find_time(self, timestamp: int) -> int | None:
        """The offset of the first record whose time is at least that."""
        offset = ffi.new("int64_t *")
        arguments = (timestamp, lib.REPL_READ_APPENDED, offset, ffi.NULL)
        found = self._call(lib.repl_log_find_time, *arguments, unless=lib.REPL_EEND)
        return int(offset[0]) if found else None

    def cursor(self, name: str) -> int:
        """An offset that is kept with the log. An unknown one stands at the start."""
        offset = ffi.new("int64_t *")
        self._call(lib.repl_log_get_cursor, c_text(name), offset)
        return int(offset[0])

    def cursor_loss(self, name: str) -> int:
        """How many offsets were deleted before the cursor came to them, since it was last set."""
        lost = ffi.new("int64_t *")
        self._call(lib.repl_log_get_cursor_loss, c_text(name), lost)
        return int(lost[0])

    def set_cursor(self, name: str, offset: int) -> None:
        """It syncs the log."""
        self._call(lib.repl_log_set_cursor, c_text(name), offset)

    def remove_cursor(self, name: str) -> None:
        self._call(lib.repl_log_remove_cursor, c_text(name))

    def configure(self, settings: Settings) -> None:
        """Changes topic settings until the log is closed. None unsets one."""
        for name, value in settings.items():
            self._call(lib.repl_log_set, c_text(name), c_setting(value))

    def _cut(self, cut: Callable[..., int], offset: int) -> None:
        log = self._pointer()
        for reader in list(self._engine.readers):
            # It may be a reader of a partition that the store has removed.
            with contextlib.suppress(Error):
                reader._give_back()
        call(cut, log, offset)

    def delete_before(self, offset: int) -> None:
        self._engine.repeat(self.timeout, self._cut, lib.repl_log_delete_before, offset)

    def truncate(self, offset: int) -> None:
        """Removes every batch that holds an offset at or above this one."""
        self._engine.repeat(self.timeout, self._cut, lib.repl_log_truncate, offset)

    def maintain(self) -> None:
        """Does the copies to the tier, the retention and the compaction that are due, now."""
        if self._remote is not None:
            self._call(lambda _, error: lib.repl_tier_log_maintain(self._remote[0], error))
        self._call(lib.repl_log_maintain)
        self._engine.repeat(None, lambda: call(lib.repl_log_compaction_status, self._pointer()))
