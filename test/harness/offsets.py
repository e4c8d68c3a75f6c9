"""The offset that group g has committed for a topic's first partition, with no client library."""

import struct

from harness.process import wait_until
from harness.protocol import Client, request, string
from harness.repld import Repld

OFFSET_COMMIT, OFFSET_FETCH, FIND_COORDINATOR = 8, 9, 10


def ask_coordinator(node: Repld, frame: bytes, tail_bytes: int) -> bytes:
    """The end of the first reply that ends in no error."""
    with Client(node.port) as client:

        def ask(frame: bytes) -> bytes:
            client.send(frame)
            return client.receive()

        ask(request(FIND_COORDINATOR, 0, string("g")))
        return wait_until(
            lambda: reply if (reply := ask(frame)).endswith(bytes(2)) else None,
            "the coordinator answers",
        )[-tail_bytes:]


def commit(node: Repld, topic: str, offset: int) -> None:
    head = string("g") + struct.pack(">i", -1) + string("") + struct.pack(">qi", -1, 1)
    entry = string(topic) + struct.pack(">iiq", 1, 0, offset) + string("")
    ask_coordinator(node, request(OFFSET_COMMIT, 2, head + entry), 2)


def committed(node: Repld, topic: str) -> int:
    body = string("g") + struct.pack(">i", 1) + string(topic) + struct.pack(">ii", 1, 0)
    return int.from_bytes(ask_coordinator(node, request(OFFSET_FETCH, 1, body), 12)[:8], "big")
