"""Reading partitions of a Kafka cluster, or of librepl nodes, in offset order."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Iterator
from typing import Self

from ._handle import LONGEST_WAIT_SECONDS, Handle, checked, deadline_after
from ._native import Settings, c_text, call, ffi, lib, new_struct, text
from .errors import TimedOut
from .records import Record, copy_record

Item = tuple[str, int, Record]


class Reader(Handle):
    """Yields (topic, partition, record) in offset order, to `async for` or to `for`.

    It waits for records without limit while its servers answer. Once a partition could not be
    fetched for `timeout` seconds, it raises `TimedOut` with the cause, and may be read again.
    """

    _name = "reader"

    def __init__(
        self,
        servers: str,
        committed: bool = False,
        settings: Settings | None = None,
        *,
        timeout: float | None = 30,
    ) -> None:
        deadline_after(timeout)
        self.timeout = timeout
        self._deadlines: dict[tuple[bytes, int], float | None] = {}
        self._check_at = 0.0
        self._own_engine(lib.REPL_RUNNER_CLIENT, settings)
        self._slot = self._engine.new_slot("repl_reader", checked(lib.repl_reader_close))
        self._open(self._open_reader, servers, lib.REPL_READER_COMMITTED if committed else 0)

    def _open_reader(self, servers: str, flags: int) -> None:
        call(lib.repl_reader_open, self._engine.pointer, c_text(servers), flags, self._slot)
        bell, clapper = socket.socketpair()
        self._bell = bell

        def silence(runner: object) -> None:
            lib.repl_runner_set_bell(runner, -1)
            bell.close()
            clapper.close()

        self._engine.new_slot("repl_runner", silence)[0] = self._engine.runner
        bell.setblocking(False)
        clapper.setblocking(False)
        lib.repl_runner_set_bell(self._engine.runner, clapper.fileno())

    def assign(self, topic: str, partition: int, offset: int | None = None) -> None:
        """Starts reading a partition, by default from its first record."""
        start = lib.REPL_READER_EARLIEST if offset is None else offset
        self._call(lib.repl_reader_assign, c_text(topic), partition, start)
        self._deadlines[c_text(topic), partition] = None

    def unassign(self, topic: str, partition: int) -> None:
        self._engine.run(self._deadlines.pop, (c_text(topic), partition), None)
        self._call(lib.repl_reader_unassign, c_text(topic), partition)

    def seek(self, topic: str, partition: int, offset: int) -> None:
        self._call(lib.repl_reader_seek, c_text(topic), partition, offset)

    def _check_progress(self) -> None:
        """Raises TimedOut for a partition that has been stalled for too long."""
        now, state = time.monotonic(), new_struct("repl_reader_partition")
        if now < self._check_at:
            return
        self._check_at = now + LONGEST_WAIT_SECONDS
        for key, deadline in self._deadlines.copy().items():
            cause = ffi.new("repl_error *")
            code = lib.repl_reader_status(self._pointer(), *key, state, cause)
            if code != lib.REPL_EAGAIN and state.end_offset >= 0:
                self._deadlines[key] = None
            elif deadline is None:
                self._deadlines[key] = deadline_after(self.timeout)
            elif now >= deadline:
                self._deadlines[key] = None
                why = text(cause.message) if code else "no server has answered"
                where = f"{key[0].decode()}-{key[1]}"
                raise TimedOut(f"{where}, after {self.timeout} s: {why}", lib.REPL_ETIMEDOUT)

    def _next(self) -> Item | None:
        record, source = new_struct("repl_record"), new_struct("repl_reader_partition")
        if not call(lib.repl_reader_next, self._pointer(), record, source, unless=lib.REPL_EAGAIN):
            self._check_progress()
            return None
        key = (ffi.string(source.topic), source.partition)
        self._deadlines[key] = None
        return text(source.topic), source.partition, copy_record(record)

    def poll(self, timeout: float | None = None) -> Item | None:
        """Waits for the next record. None if there is none after that many seconds."""
        deadline = deadline_after(timeout)
        while True:
            news = lib.repl_runner_news(self._engine.runner)
            if (item := self._engine.run(self._next)) or not self._engine.wait(news, deadline):
                return item

    def __iter__(self) -> Iterator[Item]:
        return iter(self.poll, None)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        while not (item := self._engine.run(self._next)):
            # A descriptor of its own stays valid if the reader is closed during the wait.
            with self._bell.dup() as bell, contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                    await asyncio.get_running_loop().sock_recv(bell, 4096)
        return item
