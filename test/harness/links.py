"""TCP between loopback ports, over links that a test can cut."""

from __future__ import annotations

import contextlib
import socket
import struct
import threading

from harness.process import free_port

CLIENT_ID_AT = 12  # In a Kafka request, after the length, key, version and correlation id.


class Network:
    """A cut link holds its bytes back, and delivers them late once it is mended, as TCP does."""

    def __init__(self) -> None:
        self._cuts: set[frozenset[str]] = set()
        self._changed = threading.Condition()
        self.proxies: list[Proxy] = []

    def cut(self, one: str, other: str) -> None:
        with self._changed:
            self._cuts.add(frozenset((one, other)))

    def mend(self) -> None:
        with self._changed:
            self._cuts.clear()
            self._changed.notify_all()

    def wait_until_whole(self, one: str, other: str) -> None:
        with self._changed:
            self._changed.wait_for(lambda: frozenset((one, other)) not in self._cuts)

    def close(self) -> None:
        self.mend()
        for proxy in self.proxies:
            proxy.refuse()


class Proxy:
    """Stands before the server `name`. With no `caller`, a Kafka client id says who calls."""

    def __init__(self, network: Network, name: str, target: int, caller: str = "") -> None:
        self.network, self.name, self.target, self.caller = network, name, target, caller
        self.port = free_port()
        self._listener: socket.socket | None = None
        network.proxies.append(self)
        self.listen()

    def listen(self) -> None:
        if not self._listener:
            self._listener = socket.create_server(("127.0.0.1", self.port))
            threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()

    def refuse(self) -> None:
        """As the port of a server that has died does."""
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._listener.close()
            self._listener = None

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                near = listener.accept()[0]
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near: socket.socket) -> None:
        with near, contextlib.suppress(OSError, struct.error):
            caller, head = self.caller, b""
            if not caller:
                head = near.recv(CLIENT_ID_AT + 2, socket.MSG_WAITALL)
                (length,) = struct.unpack_from(">h", head, CLIENT_ID_AT)
                head += near.recv(max(length, 0), socket.MSG_WAITALL)
                caller = head[CLIENT_ID_AT + 2 :].decode()
            self.network.wait_until_whole(caller, self.name)
            with socket.create_connection(("127.0.0.1", self.target)) as far:
                far.sendall(head)
                back = threading.Thread(target=self._pump, args=(far, near, caller), daemon=True)
                back.start()
                self._pump(near, far, caller)
                back.join()

    def _pump(self, source: socket.socket, sink: socket.socket, caller: str) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self.network.wait_until_whole(caller, self.name)
                sink.sendall(data)
        self.network.wait_until_whole(caller, self.name)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
