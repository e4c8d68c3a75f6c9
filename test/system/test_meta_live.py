"""`replctl meta --controller` when there is no quorum to follow."""

from __future__ import annotations

from harness.process import free_port
from harness.tools import replctl


def test_an_unreachable_quorum_is_named() -> None:
    address = f"127.0.0.1:{free_port()}"
    # It names the address only if the refusal comes before the timeout.
    done = replctl("meta", "--controller", address, "--timeout-ms", 5000, status=3)
    assert f"cannot follow the controller quorum: {address}" in done.stderr
    assert done.stdout == ""


def test_a_bad_address_is_named() -> None:
    done = replctl("meta", "--controller", "no-port", status=None)
    assert done.returncode != 0
    assert '"no-port" is not HOST:PORT' in done.stderr
