"""Loads the library, and turns its arguments and error codes into Python's."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from . import errors
from ._declarations import ffi as ffi

StrPath = str | os.PathLike[str]
Settings = Mapping[str, object]

# It stays loaded, since its threads and destructors may outlast this module at the exit.
_PATH = os.path.join(os.path.dirname(__file__), "librepl-ffi.so")
lib: Any = ffi.dlopen(_PATH, os.RTLD_NOW | os.RTLD_NODELETE)

_ERRORS: dict[int, type[errors.Error]] = {
    lib.REPL_ECORRUPT: errors.Corrupt,
    lib.REPL_ELOCKED: errors.Locked,
    lib.REPL_ENOTFOUND: errors.NotFound,
    lib.REPL_ERANGE: errors.OutOfRange,
    lib.REPL_EREJECTED: errors.Rejected,
    lib.REPL_ETIMEDOUT: errors.TimedOut,
}


def new_struct(name: str, **fields: object) -> Any:
    return ffi.new(f"{name} *", {"size": ffi.sizeof(name), **fields})


def text(pointer: Any) -> str:
    return os.fsdecode(ffi.string(pointer))


def c_text(value: StrPath) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{value!r} has a null character, at which C would cut it")
    return encoded


def uuid_text(uuid: Any) -> str:
    characters = ffi.new("char[]", lib.REPL_UUID_TEXT_SIZE)
    lib.repl_uuid_format(ffi.addressof(uuid), characters)
    return text(characters)


def setting_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(setting_text, value))
    return os.fsdecode(value) if isinstance(value, bytes) else str(value)


def c_setting(value: object) -> Any:
    return ffi.NULL if value is None else c_text(setting_text(value))


def call(function: Callable[..., int], *arguments: object, unless: int = 0) -> bool:
    """Calls a function that ends in a repl_error. False if it gives the code `unless`."""
    error = ffi.new("repl_error *")
    code = function(*arguments, error)
    if code not in (0, unless):
        kind = _ERRORS.get(code, errors.Error)
        raise kind(text(error.message), code, error.offset, error.os_errno, error.kafka_code)
    return code == 0
