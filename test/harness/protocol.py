"""A few Kafka requests, written out by hand, for tests that need no client library."""

from __future__ import annotations

import gzip
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from harness.process import PATIENCE_SECONDS
from harness.repld import split_batches

PRODUCE, FETCH, METADATA, API_VERSIONS, CREATE_TOPICS, INIT_PRODUCER_ID = 0, 1, 3, 18, 19, 22
GZIP = 1


def _crc_of_byte(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


_CRC_TABLE = [_crc_of_byte(value) for value in range(256)]


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _CRC_TABLE[(crc ^ byte) & 0xFF]
    return crc ^ 0xFFFFFFFF


def varint(value: int) -> bytes:
    value = value << 1 ^ value >> 63
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def string(text: str) -> bytes:
    return struct.pack(">h", len(text.encode())) + text.encode()


def sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def batch(
    values: Sequence[bytes],
    codec: int = 0,
    producer: int = -1,
    sequence: int = -1,
    compress: Callable[[bytes], bytes] = gzip.compress,
) -> bytes:
    """One batch of keyless records. A codec other than GZIP needs its own `compress`."""
    records = b""
    for delta, value in enumerate(values):
        record = b"\0\0" + varint(delta) + varint(-1) + varint(len(value)) + value + b"\0"
        records += varint(len(record)) + record
    time = 1_700_000_000_000
    epoch = -1 if producer < 0 else 0
    count = len(values)
    checked = struct.pack(
        ">hiqqqhii", codec, count - 1, time, time, producer, epoch, sequence, count
    )
    checked += compress(records) if codec else records
    return bytes(8) + sized(struct.pack(">ibI", -1, 2, crc32c(checked)) + checked)


def next_offset(stored: bytes) -> int:
    """The offset that follows a batch."""
    return int(struct.unpack_from(">q", stored)[0] + struct.unpack_from(">i", stored, 23)[0] + 1)


def request(key: int, version: int, body: bytes, correlation: int = 0) -> bytes:
    return sized(struct.pack(">hhi", key, version, correlation) + string("test") + body)


def one_partition(topic: str, partition: int) -> bytes:
    return struct.pack(">i", 1) + string(topic) + struct.pack(">ii", 1, partition)


def produce_request(topic: str, records: bytes, partition: int = 0, acks: int = -1) -> bytes:
    head = struct.pack(">hhi", -1, acks, int(PATIENCE_SECONDS * 1000))
    return request(PRODUCE, 7, head + one_partition(topic, partition) + sized(records))


def fetch_request(
    topic: str, offset: int, partition: int = 0, replica: int = -1, wait_ms: int = 0
) -> bytes:
    most_bytes = 1 << 24
    head = struct.pack(">iiiib", replica, wait_ms, 1, most_bytes, 0)
    wanted = struct.pack(">qi", offset, most_bytes)
    return request(FETCH, 4, head + one_partition(topic, partition) + wanted)


def create_topics_request(names: Sequence[str], partitions: int) -> bytes:
    """Its response ends with the last topic's name, error and message."""
    shape = struct.pack(">ihii", partitions, 1, 0, 0)
    topics = struct.pack(">i", len(names)) + b"".join(string(name) + shape for name in names)
    return request(CREATE_TOPICS, 2, topics + struct.pack(">ib", int(PATIENCE_SECONDS * 1000), 0))


class Produced(NamedTuple):
    error: int
    offset: int


class Fetched(NamedTuple):
    error: int
    high_watermark: int
    batches: list[bytes]


class Client:
    """One connection to a port on loopback."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *details: object) -> None:
        self.socket.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def _read(self, length: int) -> bytes:
        data = bytearray()
        while len(data) < length:
            if not (piece := self.socket.recv(min(length - len(data), 1 << 20))):
                raise ConnectionResetError("the server closed the connection")
            data += piece
        return bytes(data)

    def receive(self) -> bytes:
        """The next response, after its correlation id."""
        return self._read(struct.unpack(">i", self._read(4))[0])[4:]

    def is_hung_up(self) -> bool:
        """Waits for the next response, and tells whether the end came instead."""
        try:
            self.receive()
        except ConnectionResetError:
            return True
        return False

    def answers(self) -> bool:
        self.send(request(API_VERSIONS, 0, b""))
        return not self.is_hung_up()

    def _receive_partition(self, skip: int, layout: str) -> tuple[tuple[Any, ...], bytes]:
        reply = self.receive()[skip:]
        start = 4 + 2 + struct.unpack_from(">h", reply, 4)[0] + 4 + 4
        return struct.unpack_from(layout, reply, start), reply[start + struct.calcsize(layout) :]

    def receive_produced(self) -> Produced:
        return Produced(*self._receive_partition(0, ">hq")[0])

    def produce(self, topic: str, records: bytes, partition: int = 0, acks: int = -1) -> Produced:
        self.send(produce_request(topic, records, partition, acks))
        return self.receive_produced()

    def fetch(self, topic: str, offset: int, partition: int = 0, replica: int = -1) -> Fetched:
        self.send(fetch_request(topic, offset, partition, replica))
        return self.receive_fetched()

    def receive_fetched(self) -> Fetched:
        (error, watermark, *_), records = self._receive_partition(4, ">hqqii")
        return Fetched(error, watermark, split_batches(records))

    def producer_id(self) -> int:
        self.send(request(INIT_PRODUCER_ID, 0, struct.pack(">hi", -1, 0)))
        _, error, producer, _ = struct.unpack(">ihqh", self.receive())
        assert error == 0
        return int(producer)


def fill(port: int, topic: str, records: bytes, count: int, partition: int = 0) -> None:
    """Appends one batch many times, with acks=1."""
    frame = produce_request(topic, records, partition, acks=1)
    with Client(port) as client:
        for done in range(0, count, 100):
            window = min(100, count - done)
            client.send(frame * window)
            assert [client.receive_produced().error for _ in range(window)] == [0] * window
