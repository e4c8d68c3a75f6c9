"""The life of native handles: who may call them, and when they are released.

KeyboardInterrupt can come after any call. So the lock is taken and given back in one function,
`Engine.run`, and a handle has an owner before the call that makes it. A signal handler or
the collector can also run inside `Engine.run`, whose work may hold pointers, so a close that comes
there is put off until that work ends.
"""

import math
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeVar

from ._messages import forwarder
from ._native import Settings, c_setting, c_text, call, ffi, lib
from .errors import Error, TimedOut

T = TypeVar("T")

# Python sees a signal only between calls into C.
LONGEST_WAIT_SECONDS = 0.1


def deadline_after(timeout: float | None) -> float:
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"the timeout is {timeout}; give seconds, or None for no limit")
    return math.inf if timeout is None else time.monotonic() + timeout


class Engine:
    """A repl_runner, and the handles that were made from it."""

    def __init__(self, kind: int, settings: Settings | None) -> None:
        out = ffi.new("repl_runner **")
        call(lib.repl_runner_new, kind, out)
        self.runner = ffi.gc(out[0], lib.repl_runner_free)
        self.pointer = lib.repl_runner_engine(self.runner)
        self.host = lib.repl_runner_host(self.runner)
        self._pid = os.getpid()
        self._is_closed = False
        self._owned: dict[Any, Callable[[Any], object]] = {}
        self._put_off: dict[int, list[Callable[[], None]]] = {}  # By thread.
        self.after_close: Callable[[], None] = lambda: None
        self.readers: weakref.WeakSet[Any] = weakref.WeakSet()
        try:
            forwarder.watch(self.runner)
            for name, value in (settings or {}).items():
                self.run(call, lib.repl_engine_set, self.pointer, c_text(name), c_setting(value))
        except BaseException:
            self.close()
            raise

    def run(self, work: Callable[..., T], *arguments: object) -> T:
        """Does the work while no other thread uses the engine."""
        runner, enter, leave = self.runner, lib.repl_runner_enter, lib.repl_runner_leave
        try:
            if enter(runner):
                message = "this was opened before a fork, and belongs to the parent process"
                raise Error(message, lib.REPL_EMISUSE)
            return work(*arguments)
        finally:
            leave(runner)
            if self._put_off:
                for close in self._put_off.pop(threading.get_ident(), ()):
                    close()

    def _may_close(self, close: Callable[[], None]) -> bool:
        if lib.repl_runner_is_entered(self.runner):
            self._put_off.setdefault(threading.get_ident(), []).append(close)
            return False
        return os.getpid() == self._pid

    def repeat(self, timeout: float | None, work: Callable[..., T], *arguments: object) -> T:
        """Runs the work until it raises no REPL_EAGAIN. Other threads go on in between."""
        deadline = deadline_after(timeout)
        while True:
            news = lib.repl_runner_news(self.runner)
            try:
                return self.run(work, *arguments)
            except Error as error:
                if error.code != lib.REPL_EAGAIN:
                    raise
                if not self.wait(news, deadline):
                    raise TimedOut(f"after {timeout} s: {error}", lib.REPL_ETIMEDOUT) from None

    def wait(self, news: int, deadline: float) -> bool:
        """Waits a little for later news. False if the deadline has passed."""
        left = min(deadline - time.monotonic(), LONGEST_WAIT_SECONDS)
        if left > 0:
            lib.repl_runner_wait(self.runner, news, math.ceil(left * 1000))
        return left > 0

    def new_slot(self, kind: str, free: Callable[[Any], object]) -> Any:
        """A place for a handle, which is freed by `release` or with the engine."""
        slot = ffi.new(f"{kind} **")
        self._owned[slot] = free
        return slot

    def release(self, slot: Any) -> None:
        if self._may_close(lambda: self.release(slot)):
            self.run(self._release, slot)

    def _release(self, slot: Any) -> None:
        free = self._owned.get(slot)
        pointer, slot[0] = slot[0], ffi.NULL
        if free:
            del self._owned[slot]
            if pointer:
                free(pointer)

    def check_open(self, name: str) -> None:
        if self._is_closed:
            raise ValueError(f"the {name} is closed")

    def close(self) -> None:
        if self._may_close(self.close):
            try:
                self.run(self._release_all)
            finally:
                self._stop()

    def _stop(self) -> None:
        try:
            call(lib.repl_runner_stop, self.runner)
        finally:
            self.after_close()
            self.after_close = lambda: None
            forwarder.finish(self.runner)

    def _release_all(self) -> None:
        self._is_closed = True
        failure = None
        for slot in reversed(self._owned.copy()):
            try:
                self._release(slot)
            except BaseException as error:
                failure = failure or error
        if failure:
            raise failure


def checked(close: Callable[..., int]) -> Callable[[Any], object]:
    """For `new_slot`: a close that can fail."""
    return lambda pointer: call(close, pointer)


class Handle:
    """Owns a native handle until `close`, the end of a `with` block, or its collection."""

    _engine: Engine
    _slot: Any
    _name = "handle"
    timeout: float | None = 30

    def _own_engine(self, kind: int, settings: Settings | None) -> None:
        self._engine = Engine(kind, settings)
        self._close: Callable[[], None] = self._engine.close
        weakref.finalize(self, self._close)

    def _own_slot(self, parent: "Handle", kind: str, free: Callable[[Any], object]) -> None:
        """For a handle that is made from another, and keeps that alive."""
        self._parent, self.timeout = parent, parent.timeout
        engine = self._engine = parent._engine
        slot = self._slot = engine.new_slot(kind, free)
        self._close = lambda: engine.release(slot)
        weakref.finalize(self, self._close)

    def _open(self, work: Callable[..., object], *arguments: object) -> None:
        """A traceback keeps this object alive, so a failure must not wait for its collection."""
        try:
            self._engine.repeat(self.timeout, work, *arguments)
        except BaseException:
            self.close()
            raise

    def _pointer(self) -> Any:
        """Only inside `Engine.run`."""
        self._engine.check_open(self._name)
        if not self._slot[0]:
            raise ValueError(f"the {self._name} is closed")
        return self._slot[0]

    def _call(self, function: Callable[..., int], *arguments: object, unless: int = 0) -> bool:
        """Calls a function whose first argument is this handle, and waits while that is busy."""
        return self._engine.repeat(
            self.timeout, lambda: call(function, self._pointer(), *arguments, unless=unless)
        )

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"an open {self._name} cannot be pickled or copied; open another")
