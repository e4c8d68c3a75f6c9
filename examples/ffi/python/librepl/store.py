"""A broker's data directory, and its recovery."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from types import TracebackType
from typing import Any

from ._handle import Handle, checked
from ._native import Settings, StrPath, c_text, call, ffi, lib, new_struct, text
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
    """A log that its store lends. It is looked up for each call, since it may have been removed."""

    def __init__(self, store: "Store", topic: str, partition: int) -> None:
        self._store, self._engine = store, store._engine
        self._key = (c_text(topic), partition)

    def _pointer(self) -> Any:
        log = ffi.new("repl_log **")
        call(lib.repl_store_get, self._store._pointer(), *self._key, log)
        return log[0]

    def close(self) -> None:
        """It is closed with its store."""


class Store(Handle):
    """Locks and recovers a directory. An exception from `on_progress` cancels the recovery, and so
    does KeyboardInterrupt."""

    _name = "store"

    def __init__(
        self,
        path: StrPath,
        on_progress: Callable[[Progress], None] | None = None,
        settings: Settings | None = None,
        *,
        create: bool = False,
    ) -> None:
        raised: list[BaseException] = []

        def report(_user: Any, _store: Any, native: Any) -> int:
            if on_progress:
                on_progress(Progress(*(getattr(native, f.name) for f in fields(Progress))))
            return 0

        def note(_kind: object, error: BaseException, _trace: TracebackType | None) -> None:
            raised.append(error)

        def recover() -> None:
            callback = ffi.callback("repl_progress_fn", report, error=1, onerror=note)
            flags = lib.REPL_STORE_CREATE if create else 0
            options = new_struct("repl_store_options", flags=flags, progress=callback)
            try:
                call(lib.repl_store_open, self._engine.pointer, c_text(path), options, self._slot)
            finally:
                if raised:
                    raise raised.pop(0) from None

        self._own_engine(lib.REPL_RUNNER_FILES, settings)
        self._slot = self._engine.new_slot("repl_store", checked(lib.repl_store_close))
        self._open(recover)

    def log(self, topic: str, partition: int = 0) -> Log:
        """The partition's log, or `NotFound`."""
        log = _StoreLog(self, topic, partition)
        self._engine.run(log._pointer)
        return log

    def add(self, topic: str, partition: int = 0) -> Log:
        """The partition's log, which is made if there is none."""
        self._call(lib.repl_store_add, c_text(topic), partition, ffi.NULL, ffi.new("repl_log **"))
        return _StoreLog(self, topic, partition)

    def remove(self, topic: str, partition: int = 0) -> None:
        """Deletes the partition and its files."""
        if lib.repl_runner_is_entered(self._engine.runner):
            raise RuntimeError("a signal handler cannot remove a partition during another call")
        self._call(lib.repl_store_remove, c_text(topic), partition, 0)

    def _partitions(self) -> Iterator[tuple[str, int]]:
        store, entry = self._pointer(), new_struct("repl_store_partition")
        for index in itertools.count():
            if not call(lib.repl_store_partition_at, store, index, entry, unless=lib.REPL_EEND):
                return
            yield text(entry.topic), entry.partition

    def __iter__(self) -> Iterator[tuple[str, int, Log]]:
        """Each topic, partition and log."""
        for topic, partition in self._engine.run(lambda: list(self._partitions())):
            yield topic, partition, _StoreLog(self, topic, partition)
