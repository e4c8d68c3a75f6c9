"""A position in a log."""

import itertools
import operator
from collections.abc import Callable, Iterator

from ._handle import Handle, deadline_after
from ._native import call, ffi, lib, new_struct
from .errors import Error
from .records import Record, copy_columns

_MOST_RECORDS = 1024


def c_offset(offset: int | None) -> int:
    if offset is not None and offset < 0:
        raise ValueError(f"the offset {offset} is negative")
    return lib.REPL_OFFSET_EARLIEST if offset is None else offset


class LogReader(Handle):
    """Reads a log from a position of its own. `Log.reader` and `Node.reader` make one.

    A loop over it ends at the end of the log, and a later one goes on from there.
    """

    _name = "reader"

    def __init__(self, parent: Handle, make: Callable[[object], object]) -> None:
        self._own_slot(parent, "repl_log_reader", lib.repl_log_reader_free)
        self._columns = new_struct("repl_record_columns")
        # What was taken from the library, and the part that has not been handed out.
        self._offsets: list[int] = []
        self._unread: Iterator[int] = iter(())
        self._records: Iterator[Record] = iter(())
        self._before, self._is_taking = 0, False
        self._open(make, self._slot)
        self._engine.run(self._engine.readers.add, self)

    def _native_position(self) -> int:
        return int(lib.repl_log_reader_position(self._pointer()))

    def _take(self) -> bool:
        """False at the end of the log."""
        if operator.length_hint(self._unread):
            return True
        reader, columns = self._pointer(), self._columns
        if self._is_taking:
            # An exception, such as KeyboardInterrupt, dropped what was last taken.
            call(lib.repl_log_reader_seek, reader, self._before)
        # A read after a seek is often the only one.
        most = min(4 * len(self._offsets) + 1, _MOST_RECORDS)
        self._before, self._is_taking = self._native_position(), True
        try:
            found = call(lib.repl_log_reader_take, reader, most, columns, unless=lib.REPL_EEND)
        except Error:
            self._is_taking = False
            raise
        if found:
            offsets = ffi.unpack(columns.offsets, columns.count)
            unread = iter(offsets)
            self._offsets, self._unread, self._records = (
                offsets,
                unread,
                copy_columns(columns, unread),
            )
        self._is_taking = False
        return found

    def _runs(self) -> Iterator[Iterator[Record]]:
        while self._engine.repeat(self.timeout, self._take):
            yield self._records

    def __iter__(self) -> Iterator[Record]:
        return itertools.chain.from_iterable(self._runs())

    def __next__(self) -> Record:
        return next(self._records, None) or next(iter(self))

    def poll(self, timeout: float | None = None) -> Record | None:
        """Waits for the next record. None if there is none after that many seconds."""
        deadline = deadline_after(timeout)
        while True:
            news = lib.repl_runner_news(self._engine.runner)
            if (record := next(self, None)) or not self._engine.wait(news, deadline):
                return record

    @property
    def position(self) -> int:
        """Where the next read starts, and so the value to keep in a cursor."""
        return self._engine.run(self._position)

    def _position(self) -> int:
        position = self._native_position()
        if left := operator.length_hint(self._unread):
            return self._offsets[-left]
        return self._before if self._is_taking else position

    def seek(self, offset: int | None) -> None:
        """None is the log's first record."""
        self._engine.repeat(self.timeout, self._seek, c_offset(offset))

    def _seek(self, offset: int) -> None:
        call(lib.repl_log_reader_seek, self._pointer(), offset)
        self._is_taking = False
        self._offsets.clear()

    def _give_back(self) -> None:
        """Forgets what was read ahead, since the log is about to lose records."""
        if self._slot[0] and (self._is_taking or operator.length_hint(self._unread)):
            self._seek(self._position())

    def close(self) -> None:
        self._offsets.clear()
        super().close()
