"""Passes the library's messages to the logger "librepl".

Each runner keeps its messages in C. One thread fetches them while any runner is open, so a handler
runs on no native thread and under no engine's lock, and may call this package. The collector or a
signal handler may close a runner anywhere, so `watch` and `finish` wait for no lock of this module.
"""

import atexit
import contextlib
import logging
import os
import threading
import time
from typing import Any

from ._native import ffi, lib

_LOGGER = logging.getLogger("librepl")
_LEVELS = {lib.REPL_LEVEL_ERROR: logging.ERROR, lib.REPL_LEVEL_WARNING: logging.WARNING}
_LONGEST_MESSAGE_BYTES = 4096
# The thread polls, since under gevent a wait in C would stop the whole program.
_PAUSE_SECONDS = 0.1
# For a handler that is stuck, or waits for the thread that forks or exits.
_PATIENCE_SECONDS = 2


def _deliver(runner: Any, text: Any) -> None:
    while level := lib.repl_runner_take_message(runner, text, len(text)):
        message = ffi.string(text).decode(errors="backslashreplace")
        # A faulty handler or filter must neither end the thread nor fail a close.
        with contextlib.suppress(Exception):
            _LOGGER.log(_LEVELS.get(level, logging.INFO), "%s", message)


class _Forwarder:
    def __init__(self) -> None:
        self._reset()
        # A fork or the exit in the middle of a handler would leave its stream locked. These hooks
        # run before those of logging, which were registered earlier.
        os.register_at_fork(
            before=self._pause, after_in_parent=self._resume, after_in_child=self._reset
        )
        atexit.register(self._stop)

    def _reset(self) -> None:
        self._runners: set[Any] = set()
        self._on_duty = threading.Lock()
        self._delivering = threading.RLock()
        self._is_stopped = False

    def _pause(self) -> None:
        self._delivering.acquire(timeout=_PATIENCE_SECONDS)

    def _resume(self) -> None:
        with contextlib.suppress(RuntimeError):  # The pause gave up.
            self._delivering.release()

    def _stop(self) -> None:
        self._is_stopped = True
        self._pause()
        self._resume()

    def _has_work(self) -> bool:
        return bool(self._runners) and not self._is_stopped

    def _run(self) -> None:
        # It looks again after the release, for a runner that came while it seemed to be on duty.
        while self._has_work() and self._on_duty.acquire(blocking=False):
            try:
                while self._has_work():
                    self._deliver_all()
                    time.sleep(_PAUSE_SECONDS)
            finally:
                self._on_duty.release()

    def _deliver_all(self) -> None:
        text = ffi.new("char[]", _LONGEST_MESSAGE_BYTES)
        with self._delivering:
            for runner in self._runners.copy():
                if not self._is_stopped:
                    _deliver(runner, text)

    def watch(self, runner: Any) -> None:
        lib.repl_runner_keep_messages(runner)
        self._runners.add(runner)
        if self._has_work() and not self._on_duty.locked():
            # With no thread to be had, as at the exit, the messages come at the close.
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._run, name="librepl messages", daemon=True).start()

    def finish(self, runner: Any) -> None:
        """Delivers, on the calling thread, what a stopped runner has left."""
        self._runners.discard(runner)
        _deliver(runner, ffi.new("char[]", _LONGEST_MESSAGE_BYTES))


forwarder = _Forwarder()
