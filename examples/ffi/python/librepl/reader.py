"""The ordered reader on asyncio. The library does the protocol; this file only moves bytes."""

import asyncio
from typing import Any, Self

from ._native import Handle, call, ffi, lib, new_engine, new_struct, open_handle, text
from .log import Record, copy_record

_CHUNK_BYTES = 1 << 16


class _Connection(asyncio.Protocol):
    """One repl_conn and its socket."""

    def __init__(self, reader: "Reader", conn: Any) -> None:
        self.reader = reader
        self.conn = conn
        self.transport: asyncio.Transport | None = None
        self.unread = b""
        self.dialing = asyncio.create_task(self.dial())

    async def dial(self) -> None:
        host, port = text(lib.repl_conn_host(self.conn)), lib.repl_conn_port(self.conn)
        try:
            await asyncio.get_running_loop().create_connection(lambda: self, host, port)
        except OSError as error:
            self.connection_lost(error)

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        if self.conn:
            call(lib.repl_conn_connected, self.conn)
            self.reader._turn()

    def data_received(self, data: bytes) -> None:
        self.unread += data
        self.feed()
        self.reader._turn()

    def connection_lost(self, error: Exception | None) -> None:
        if self.conn:
            self.close(str(error or "closed by the server"))
            self.reader._turn()

    def feed(self) -> None:
        taken = ffi.new("size_t *")
        arguments = (self.conn, self.unread, len(self.unread), taken)
        took_all = call(lib.repl_conn_receive, *arguments, unless=lib.REPL_EAGAIN)
        self.unread = self.unread[taken[0] :]
        if self.transport:
            (self.transport.resume_reading if took_all else self.transport.pause_reading)()

    def flush(self) -> None:
        output = lib.repl_conn_output(self.conn)
        while self.transport and lib.repl_output_pending(output):
            chunk, copied = ffi.new("char[]", _CHUNK_BYTES), ffi.new("size_t *")
            call(lib.repl_output_copy, output, chunk, _CHUNK_BYTES, copied)
            self.transport.write(ffi.buffer(chunk, copied[0])[:])

    def close(self, reason: str = "") -> None:
        conn, self.conn = self.conn, None
        del self.reader._connections[conn]
        self.dialing.cancel()
        if self.transport:
            self.transport.abort()
        call(lib.repl_conn_lost, conn, reason.encode())


class Reader(Handle):
    """Yields (topic, partition, record) in offset order. Make it inside a running event loop."""

    def __init__(self, servers: str, committed: bool = False) -> None:
        flags = lib.REPL_READER_COMMITTED if committed else 0
        self._engine = new_engine()
        self._connections: dict[Any, _Connection] = {}
        self._ready = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._pointer = open_handle(
            "repl_reader", lib.repl_reader_open, self._engine, servers.encode(), flags
        )

    def _release(self, pointer: Any) -> None:
        call(lib.repl_reader_close, pointer)
        for connection in list(self._connections.values()):
            connection.close()
        if self._timer:
            self._timer.cancel()
        self._ready.set()

    def assign(self, topic: str, partition: int, offset: int | None = None) -> None:
        """Starts reading a partition, by default from its first record."""
        start = lib.REPL_READER_EARLIEST if offset is None else offset
        call(lib.repl_reader_assign, self._handle, topic.encode(), partition, start)
        self._turn()

    def seek(self, topic: str, partition: int, offset: int) -> None:
        call(lib.repl_reader_seek, self._handle, topic.encode(), partition, offset)
        self._turn()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> tuple[str, int, Record]:
        record, source = new_struct("repl_record"), new_struct("repl_reader_partition")
        while not call(lib.repl_reader_next, self._handle, record, source, unless=lib.REPL_EAGAIN):
            self._ready.clear()
            self._turn()
            await self._ready.wait()
        return text(source.topic), source.partition, copy_record(record)

    def _turn(self) -> None:
        """Does what is due, acts on the events, and sets the timer for the next turn."""
        call(lib.repl_engine_tick, self._engine)
        event = new_struct("repl_event")
        while lib.repl_engine_next_event(self._engine, event) == 0:
            self._on_event(event.kind, ffi.cast("repl_conn *", event.subject))
        if self._timer:
            self._timer.cancel()
        timeout_ms = lib.repl_engine_timeout_ms(self._engine)
        if timeout_ms >= 0:
            self._timer = asyncio.get_running_loop().call_later(timeout_ms / 1000, self._turn)

    def _on_event(self, kind: int, conn: Any) -> None:
        if kind == lib.REPL_EVENT_READER_READY:
            self._ready.set()
        elif kind == lib.REPL_EVENT_CONN_CONNECT:
            self._connections[conn] = _Connection(self, conn)
        elif kind == lib.REPL_EVENT_CONN_WRITABLE:
            self._connections[conn].flush()
        elif kind == lib.REPL_EVENT_CONN_READABLE:
            self._connections[conn].feed()
        elif kind == lib.REPL_EVENT_CONN_CLOSE:
            self._connections[conn].close()
