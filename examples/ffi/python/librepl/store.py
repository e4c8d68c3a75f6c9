"""A broker's data directory, and its recovery."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any

from ._native import (
    Handle,
    StrPath,
    call,
    ffi,
    lib,
    new_engine,
    new_struct,
    open_handle,
    text,
)
from .log import Log


@dataclass(frozen=True)
class Progress:
    logs_remaining: int
    segments_remaining: int
    bytes_done: int
    bytes_total: int
    remaining_ms: int
    journal_bytes_done: int = 0
    journal_bytes_total: int = 0
    journal_bytes_restored: int = 0


class _StoreLog(Log):
    """A log that its store lends, and that is closed with it."""

    def __init__(self, store: "Store", pointer: Any) -> None:
        self._store = store
        self._lent = pointer

    @property
    def _handle(self) -> Any:
        return self._store._handle and self._lent


class Store(Handle):
    """Locks and recovers a directory. An exception from `on_progress` cancels the recovery."""

    def __init__(
        self, path: StrPath, on_progress: Callable[[Progress], None] | None = None
    ) -> None:
        raised: list[BaseException] = []

        def report(_user: Any, _store: Any, native: Any) -> int:
            # An exception must not unwind through C.
            try:
                if on_progress:
                    on_progress(Progress(*(getattr(native, f.name) for f in fields(Progress))))
            except BaseException as error:
                raised.append(error)
            return len(raised)

        self._engine = new_engine()
        self._callback = ffi.callback("repl_progress_fn", report)
        options = new_struct("repl_store_options", progress=self._callback)
        try:
            self._pointer = open_handle(
                "repl_store", lib.repl_store_open, self._engine, os.fsencode(path), options
            )
        finally:
            if raised:
                self.close()
                raise raised[0] from None

    def _release(self, pointer: Any) -> None:
        call(lib.repl_store_close, pointer)

    def __iter__(self) -> Iterator[tuple[str, int, Log]]:
        """Each topic, partition and log."""
        entry = new_struct("repl_store_partition")
        for i in itertools.count():
            if not call(lib.repl_store_partition_at, self._handle, i, entry, unless=lib.REPL_EEND):
                return
            yield text(entry.topic), entry.partition, _StoreLog(self, entry.log)
