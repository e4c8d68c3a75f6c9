"""Records, on their way into the library and out of it."""

import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ._native import call, ffi, lib

if TYPE_CHECKING:
    from typing_extensions import Buffer as Buffer
else:
    Buffer = Any

Headers: TypeAlias = (
    Mapping[str, Buffer | None]
    | Mapping[bytes, Buffer | None]
    | Iterable[tuple[str | bytes, Buffer | None]]
)

_CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
_RECORD_SIZE = ffi.sizeof("repl_record")


class Record(NamedTuple):
    """A record that was read. The timestamp is in milliseconds since 1970."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[bytes, bytes | None], ...]


class NewRecord(NamedTuple):
    """A record to append. With no timestamp it gets the time of the call."""

    value: Buffer | None
    key: Buffer | None = None
    headers: Headers = ()
    timestamp: int | None = None


Appendable: TypeAlias = NewRecord | Record | Buffer | None


def _lend(data: Buffer | None, keep: list[object]) -> tuple[Any, int]:
    """All the bytes of any buffer, in C order. The pointer lasts as long as `keep`."""
    if data is None:
        return ffi.NULL, 0
    if type(data) is not bytes:
        with memoryview(data) as view:
            if view.format == "O":
                raise TypeError("an array of objects holds addresses, and no data to store")
            data = view.tobytes()
    pointer = ffi.from_buffer("uint8_t[]", data)
    keep.append(pointer)
    return pointer, len(pointer)


def _lend_headers(headers: Any, keep: list[object]) -> tuple[Any, int]:
    fields = []
    for name, value in headers.items() if isinstance(headers, Mapping) else headers:
        if name is None:
            raise TypeError("a header's key cannot be None")
        key = name.encode() if isinstance(name, str) else name
        fields.append((*_lend(key, keep), *_lend(value, keep)))
    array = ffi.new("repl_header[]", fields)
    keep.append(array)
    return array, len(fields)


def _fields(record: Appendable, keep: list[object]) -> tuple[object, ...]:
    if not isinstance(record, NewRecord | Record):
        record = NewRecord(record)
    if record.timestamp == 0:
        raise ValueError("a timestamp of 0 cannot be stored; None means now, and -1 no time")
    headers = _lend_headers(record.headers, keep) if record.headers else (ffi.NULL, 0)
    data = (*_lend(record.key, keep), *_lend(record.value, keep), *headers)
    return (_RECORD_SIZE, 0, 0, record.timestamp or 0, *data)


class NativeRecords:
    """An array of repl_record, and the memory that it points to."""

    def __init__(self, records: Iterable[Appendable]) -> None:
        if isinstance(records, NewRecord | Record | bytes | bytearray | str | Mapping):
            raise TypeError(f"a batch is a list of records, not one {type(records).__name__}")
        self._keep: list[object] = []
        self.array = ffi.new("repl_record[]", [_fields(each, self._keep) for each in records])
        self.count = len(self.array)

    def as_batch(self, engine: Any, compression: str, use: Callable[[Any, int], object]) -> None:
        """Lends the records to `use` as one batch. Only inside `Engine.run`."""
        if compression not in _CODECS:
            raise ValueError(f"the compression {compression!r} is none of {', '.join(_CODECS)}")
        builder = ffi.new("repl_builder **")
        data, length = ffi.new("const uint8_t **"), ffi.new("size_t *")
        try:
            call(lib.repl_builder_new, engine, _CODECS.index(compression), builder)
            for index in range(self.count):
                call(lib.repl_builder_add, builder[0], self.array + index)
            call(lib.repl_builder_finish, builder[0], data, length)
            use(data[0], length[0])
        finally:
            lib.repl_builder_free(builder[0])


def _copy(data: Any, length: int) -> bytes | None:
    return ffi.buffer(data, length)[:] if data else None


def copy_record(native: Any) -> Record:
    headers = (native.headers[i] for i in range(native.header_count))
    return Record(
        native.offset,
        native.timestamp,
        _copy(native.key, native.key_length),
        _copy(native.value, native.value_length),
        tuple((_copy(h.key, h.key_length) or b"", _copy(h.value, h.value_length)) for h in headers),
    )


def _cut(data: Any, size: int, lengths: Any, count: int) -> Iterator[bytes | None]:
    """The pieces that a column's lengths measure. The usual cases run no Python code for each."""
    packed = ffi.buffer(lengths, 4 * count)[:]
    null = b"\xff" * 4
    if packed == null * count:
        return itertools.repeat(None)
    read = io.BytesIO(ffi.buffer(data, size)[:]).read
    if null not in packed:
        return map(read, memoryview(packed).cast("i"))
    return iter([None if length < 0 else read(length) for length in ffi.unpack(lengths, count)])


def _headers(columns: Any) -> Iterator[object]:
    if not columns.header_count:
        return itertools.repeat(())
    parts = _cut(
        columns.headers, columns.headers_length, columns.header_lengths, 2 * columns.header_count
    )
    pairs = zip(parts, parts, strict=False)
    counts = ffi.unpack(columns.header_counts, columns.count)
    return iter([tuple(itertools.islice(pairs, count)) for count in counts])


def copy_columns(columns: Any, offsets: Iterator[int]) -> Iterator[Record]:
    """Copies a repl_record_columns, and makes a record for each of `offsets` when it is asked."""
    count = columns.count
    rows = zip(
        offsets,
        memoryview(ffi.buffer(columns.timestamps, 8 * count)[:]).cast("q"),
        _cut(columns.keys, columns.keys_length, columns.key_lengths, count),
        _cut(columns.values, columns.values_length, columns.value_lengths, count),
        _headers(columns),
        strict=False,
    )
    make: Any = tuple.__new__  # Record's own constructor is Python code, and takes thrice as long.
    return itertools.starmap(make, zip(itertools.repeat(Record), rows))
