"""One partition on disk."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._native import Handle, Settings, StrPath, call, ffi, lib, new_engine, new_struct, open_handle


@dataclass(frozen=True)
class Record:
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[bytes, bytes | None], ...]


def _copy(data: Any, length: int) -> bytes | None:
    return ffi.buffer(data, length)[:] if data else None


def copy_record(native: Any) -> Record:
    headers = (native.headers[i] for i in range(native.header_count))
    return Record(
        native.offset,
        native.timestamp,
        _copy(native.key, native.key_length),
        _copy(native.value, native.value_length),
        tuple((_copy(h.key, h.key_length) or b"", _copy(h.value, h.value_length)) for h in headers),
    )


class Log(Handle):
    """Appends and reads records. Each call returns when its work is done.

    A log has one writer at a time, and any other gets `Locked`. With `read_only` it locks and
    changes nothing, and each call sees what the writer has done by then.
    """

    def __init__(
        self, path: StrPath, settings: Settings | None = None, *, read_only: bool = False
    ) -> None:
        self._engine = new_engine(settings)
        where = (self._engine, os.fsencode(path))
        if read_only:
            self._pointer = open_handle("repl_log", lib.repl_log_open_read_only, *where)
        else:
            self._pointer = open_handle("repl_log", lib.repl_log_open, *where, lib.REPL_LOG_CREATE)

    def _release(self, pointer: Any) -> None:
        call(lib.repl_log_close, pointer)

    def append(self, value: bytes | None, key: bytes | None = None) -> int:
        """Returns the record's offset. It survives a power cut after the next `sync`."""
        key_data, value_data = (
            ffi.NULL if part is None else ffi.from_buffer("uint8_t[]", part)
            for part in (key, value)
        )
        record = new_struct("repl_record", key=key_data, value=value_data)
        record.key_length, record.value_length = len(key or b""), len(value or b"")
        offset = ffi.new("int64_t *")
        call(lib.repl_log_append_record, self._handle, record, offset)
        return int(offset[0])

    def sync(self) -> None:
        call(lib.repl_log_sync, self._handle)

    @property
    def offsets(self) -> range:
        info = new_struct("repl_log_info")
        call(lib.repl_log_describe, self._handle, info)
        return range(info.local_start_offset, info.end_offset)

    def read(self, offset: int, committed: bool = False) -> Iterator[Record]:
        """The records from the offset on; with `committed`, none that was aborted or is open."""
        isolation = lib.REPL_READ_COMMITTED if committed else lib.REPL_READ_APPENDED
        position = ffi.new("int64_t *", offset)
        record = new_struct("repl_record")
        read = lib.repl_log_read_record
        while call(read, self._handle, position, isolation, record, unless=lib.REPL_EEND):
            yield copy_record(record)

    def __iter__(self) -> Iterator[Record]:
        return self.read(self.offsets.start)
