"""An HTTP relay between two loopback ports, at which a test can spoil requests and replies."""

from __future__ import annotations

import contextlib
import http.client
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.process import PATIENCE_SECONDS


@dataclass
class Exchange:
    """A request. The test's `meddle` may set the last three fields."""

    method: str
    path: str
    length: int
    has_checksum: bool
    status: int = 0
    flips_a_bit: bool = False
    stalls: bool = False  # Halfway through a put's body, or else before the reply's body.
    own_reply: bytes = b""  # Sent with status 200. The server is not asked.


def flip_each_object_once() -> Callable[[Exchange], None]:
    sent = set()

    def meddle(exchange: Exchange) -> None:
        if exchange.length and exchange.path not in sent:
            exchange.flips_a_bit = True
            sent.add(exchange.path)

    return meddle


class Relay(ThreadingHTTPServer):
    def __init__(self, target: int, meddle: Callable[[Exchange], None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = target
        self.meddle = meddle
        self.exchanges: list[Exchange] = []
        self.lock = threading.Lock()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def server_close(self) -> None:
        self.closing.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Relay
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # A client may cancel a request.
            super().handle()

    def relay(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        exchange = Exchange(self.command, self.path, length, "Content-MD5" in self.headers)
        with self.server.lock:
            self.server.meddle(exchange)
            self.server.exchanges.append(exchange)
        if exchange.stalls and exchange.method == "PUT":
            self.rfile.read(exchange.length // 2)
            self.stall()
            return
        body = bytearray(self.rfile.read(exchange.length))
        if exchange.flips_a_bit:
            body[len(body) // 2] ^= 1
        status, headers, reply = (
            (200, {}, exchange.own_reply) if exchange.own_reply else self.ask_server(body)
        )
        exchange.status = status
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": str(len(reply))}.items():
            self.send_header(name, value)
        self.end_headers()
        if exchange.stalls:
            self.stall()
        else:
            self.wfile.write(reply)

    do_GET = do_PUT = do_DELETE = relay  # noqa: N815

    def ask_server(self, body: bytearray) -> tuple[int, dict[str, str], bytes]:
        """The Host header goes on unchanged, since it is signed."""
        server = http.client.HTTPConnection("127.0.0.1", self.server.target, PATIENCE_SECONDS)
        try:
            del self.headers["Expect"]
            server.request(self.command, self.path, body or None, dict(self.headers))
            reply = server.getresponse()
            part = reply.getheader("Content-Range")
            return reply.status, {"Content-Range": part} if part else {}, reply.read()
        finally:
            server.close()

    def stall(self) -> None:
        self.server.closing.wait()
        self.close_connection = True

    def log_message(self, *words: object) -> None:
        pass
