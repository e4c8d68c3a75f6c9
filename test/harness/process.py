"""Child processes, free ports and waiting on conditions."""

from __future__ import annotations

import os
import random
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Command = Sequence[object]

# Only a guard against hangs: no test may depend on speed.
PATIENCE_SECONDS = 240.0

_port_claims: list[socket.socket] = []


def free_port() -> int:
    """A loopback port below the ephemeral range, where no outgoing connection can take it.

    A UDP socket on a second loopback address claims the number, so that no test beside this one
    gets it while its server is down.
    """
    while True:
        port = random.SystemRandom().randrange(10_000, 22_000)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        with socket.socket() as probe:
            try:
                claim.bind(("127.0.0.2", port))
                probe.bind(("127.0.0.1", port))
            except OSError:
                claim.close()
                continue
        _port_claims.append(claim)
        return port


def port_is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(
    condition: Callable[[], T | None],
    what: str,
    timeout: float = PATIENCE_SECONDS,
    longest_pause: float = 0.25,
) -> T:
    """Returns the first true result of the condition."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, longest_pause)
    return result


def run(
    command: Command,
    *,
    status: int | None = 0,
    stdin: str | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 4 * PATIENCE_SECONDS,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end and checks its exit status, unless that is None."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        input=stdin or "",
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env={**os.environ, **(env or {})},
        timeout=timeout,
        check=False,
    )
    if status is not None and done.returncode != status:
        raise AssertionError(
            f"{' '.join(words)} exited with {done.returncode}, not {status}:\n"
            f"{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
        )
    return done


class Process:
    """A background process whose output goes to a file. The test's fixtures end it."""

    running: list[Process] = []

    def __init__(self, command: Command, log: Path, env: Mapping[str, str] | None = None) -> None:
        self.log = log
        with log.open("wb") as sink:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(env or {})},
            )
        Process.running.append(self)

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], T | None], what: str) -> T:
        """Like wait_until, but fails at once, with the output, if the process ends first."""

        def check() -> T | None:
            ended = self.popen.poll() is not None
            result = condition()
            if ended and not result:
                raise AssertionError(f"it ended before {what}:\n{self.output()[-4000:]}")
            return result

        try:
            return wait_until(check, what)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.output()[-4000:]}") from None

    def wait_for_output(self, pattern: str) -> re.Match[str]:
        return self.wait_until(lambda: re.search(pattern, self.output()), f"it prints {pattern!r}")

    def send(self, number: signal.Signals) -> None:
        self.popen.send_signal(number)

    def wait(self) -> int:
        return self.popen.wait(PATIENCE_SECONDS)

    def stop(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        self.send(signal.SIGTERM)
        return self.wait()

    def kill(self) -> None:
        self.send(signal.SIGKILL)
        self.wait()

    @staticmethod
    def kill_since(count: int) -> None:
        """Kills every process that was started after the first `count`."""
        while len(Process.running) > count:
            Process.running.pop().kill()
