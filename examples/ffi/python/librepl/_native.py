"""Loads the library, and turns its error codes and handles into Python's."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import cffi

StrPath = str | os.PathLike[str]
Settings = Mapping[str, object]


def _installed(variable: str) -> Path:
    query = ["pkg-config", f"--variable={variable}", "librepl"]
    return Path(subprocess.check_output(query, text=True).strip())


def _declarations(header: Path, seen: set[Path]) -> Iterator[str]:
    """A header's middle is plain C, as cffi wants it. The headers that it includes come first."""
    if header in seen:
        return
    seen.add(header)
    text = header.read_text()
    for name in re.findall(r"#include <librepl/(.+)>", text):
        yield from _declarations(header.with_name(name), seen)
    yield from re.findall(r"visibility push\(default\)(.*)#pragma GCC", text, re.DOTALL)


ffi: Any = cffi.FFI()
ffi.cdef("".join(_declarations(_installed("includedir") / "librepl/repl.h", set())))
lib: Any = ffi.dlopen(str(_installed("libdir") / "librepl.so.1"))


class Error(Exception):
    """A failed call. `code` is a REPL_E* value, and `offset` is -1 if none is concerned."""

    def __init__(self, message: str, code: int, offset: int = -1) -> None:
        super().__init__(message)
        self.code = code
        self.offset = offset


class Corrupt(Error):
    """Stored or received data is damaged."""


class Locked(Error):
    """Another process holds the directory."""


class NotFound(Error):
    """There is no such file, partition, topic or setting."""


class OutOfRange(Error):
    """The offset is outside the log."""


_ERRORS: dict[int, type[Error]] = {
    lib.REPL_ECORRUPT: Corrupt,
    lib.REPL_ELOCKED: Locked,
    lib.REPL_ENOTFOUND: NotFound,
    lib.REPL_ERANGE: OutOfRange,
}


def new_struct(name: str, **fields: object) -> Any:
    return ffi.new(f"{name} *", {"size": ffi.sizeof(name), **fields})


def text(pointer: Any) -> str:
    return os.fsdecode(ffi.string(pointer))


def call(function: Callable[..., int], *arguments: object, unless: int = 0) -> bool:
    """Calls a function that ends in a repl_error. False if it gives the code `unless`."""
    error = new_struct("repl_error")
    code = function(*arguments, error)
    if code not in (0, unless):
        raise _ERRORS.get(code, Error)(text(error.message), code, error.offset)
    return code == 0


def open_handle(kind: str, function: Callable[..., int], *arguments: object) -> Any:
    out = ffi.new(f"{kind} **")
    call(function, *arguments, out)
    return out[0]


class Handle:
    """Owns a native handle until the end of a `with` block, or `close`."""

    _pointer: Any = None

    @property
    def _handle(self) -> Any:
        if self._pointer is None:
            raise ValueError(f"the {type(self).__name__.lower()} is closed")
        return self._pointer

    def _release(self, pointer: Any) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pointer, self._pointer = self._pointer, None
        if pointer is not None:
            self._release(pointer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def new_engine(settings: Settings | None = None) -> Any:
    """An engine that is freed with its last reference, and so after the handles made from it."""
    engine = ffi.gc(open_handle("repl_engine", lib.repl_engine_new, ffi.NULL), lib.repl_engine_free)
    for name, value in (settings or {}).items():
        call(lib.repl_engine_set, engine, name.encode(), str(value).encode())
    return engine
