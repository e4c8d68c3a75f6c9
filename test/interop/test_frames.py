"""A leader stores an unusual compressed frame exactly if Kafka's own code can read it."""

import gzip
import random
import struct
from collections.abc import Callable
from pathlib import Path

import lz4.frame
import snappy
import zstandard

from harness.process import run
from harness.protocol import GZIP, Client, batch, sized
from harness.repld import Repld
from harness.tools import java

SNAPPY, LZ4, ZSTD = 2, 3, 4
# Its second half repeats the first, so a compressor reaches far back.
VALUE = random.Random(1).randbytes(150_000) * 2
SKIPPABLE = struct.pack("<II", 0x184D2A50, 2) + b"hi"


def zstd(data: bytes, window_log: int = 21, stated_log: int = 0) -> bytes:
    options = zstandard.ZstdCompressionParameters(window_log=window_log, write_checksum=True)
    stream = zstandard.ZstdCompressor(compression_params=options).compressobj()
    frame = stream.compress(data) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) + stream.flush()
    return frame[:5] + bytes([(stated_log or window_log) - 10 << 3]) + frame[6:]


def lz4_frame(data: bytes, **options: object) -> bytes:
    return bytes(lz4.frame.compress(data, **{"block_linked": False, "store_size": False} | options))


def xerial(data: bytes, version: int = 1) -> bytes:
    return b"\x82SNAPPY\0" + struct.pack(">ii", version, 1) + sized(snappy.compress(data))


def flip_last(data: bytes) -> bytes:
    return data[:-1] + bytes([data[-1] ^ 1])


FRAMES: dict[str, tuple[int, Callable[[bytes], bytes]]] = {
    "zstd, window 2^27": (ZSTD, lambda d: zstd(d, stated_log=27)),
    "zstd, window 2^28": (ZSTD, lambda d: zstd(d, stated_log=28)),
    "zstd, window 2^28 later": (ZSTD, lambda d: zstd(d[:9]) + zstd(d[9:], stated_log=28)),
    "zstd, small window": (ZSTD, lambda d: zstd(d, 10)),
    "zstd, understated window": (ZSTD, lambda d: zstd(d, stated_log=10)),
    "zstd, two frames": (ZSTD, lambda d: zstd(d[:9]) + zstd(d[9:])),
    "zstd, skippable frames": (ZSTD, lambda d: SKIPPABLE + zstd(d, 10) + SKIPPABLE),
    "zstd, wrong checksum": (ZSTD, lambda d: flip_last(zstd(d))),
    "zstd, trailing bytes": (ZSTD, lambda d: zstd(d) + b"trailing"),
    "lz4, all options": (
        LZ4,
        lambda d: lz4_frame(d, store_size=True, content_checksum=True, block_checksum=True),
    ),
    "lz4, linked blocks": (LZ4, lambda d: lz4_frame(d, block_linked=True)),
    "lz4, wrong checksum": (LZ4, lambda d: flip_last(lz4_frame(d, content_checksum=True))),
    "lz4, trailing bytes": (LZ4, lambda d: lz4_frame(d) + b"trailing"),
    "lz4, two frames": (LZ4, lambda d: lz4_frame(d[:9]) + lz4_frame(d[9:])),
    "lz4, skippable frame": (LZ4, lambda d: SKIPPABLE + lz4_frame(d)),
    "lz4, empty block": (LZ4, lambda d: lz4_frame(d)[:7] + b"\1\0\0\0\0" + lz4_frame(d)[7:]),
    "lz4, no end mark": (LZ4, lambda d: lz4_frame(d)[:-4]),
    "gzip, two members": (GZIP, lambda d: gzip.compress(d[:-1]) + gzip.compress(d[-1:])),
    "gzip, empty member": (GZIP, lambda d: gzip.compress(b"") + gzip.compress(d)),
    "gzip, trailing bytes": (GZIP, lambda d: gzip.compress(d) + b"trailing"),
    "gzip, wrong length": (GZIP, lambda d: flip_last(gzip.compress(d))),
    "snappy, bare": (SNAPPY, snappy.compress),
    "snappy, two streams": (SNAPPY, lambda d: xerial(d[:9]) + xerial(d[9:])),
    "snappy, empty chunk": (SNAPPY, lambda d: xerial(b"") + xerial(d)[16:]),
    "snappy, version 0": (SNAPPY, lambda d: xerial(d, 0)),
    "snappy, version 0 later": (SNAPPY, lambda d: xerial(d[:9]) + xerial(d[9:], 0)),
    "snappy, version 2": (SNAPPY, lambda d: xerial(d, 2)),
}


def test_leader_and_java_agree_on_unusual_frames(tmp_path: Path) -> None:
    leader = Repld(tmp_path / "leader").start("--topic", "t")
    ours = {}
    with Client(leader.port) as client:
        for name, (codec, compress) in FRAMES.items():
            data = batch([VALUE], codec, compress=compress)
            (tmp_path / name).write_bytes(data)
            ours[name] = "unreadable" if client.produce("t", data).error else "readable"

    theirs = run(java("ReadBatches", *(tmp_path / name for name in FRAMES))).stdout.split()
    assert ours == dict(zip(FRAMES, theirs, strict=True))
    assert (ours["zstd, window 2^27"], ours["zstd, window 2^28"]) == ("readable", "unreadable")
