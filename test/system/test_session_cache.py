"""The example that serves fetch sessions from its own storage."""

import re

from harness.process import run
from harness.tools import BUILD


def test_rounds_read_only_the_partitions_that_changed() -> None:
    output = run([BUILD / "examples/session_cache"]).stdout
    assert re.findall(r"(\d+) partitions read", output) == ["1000", "0", "2", "2", "0"]
    assert re.findall(r"(\S+) has offset 0", output) == ["sensors-7", "sensors-901"]
