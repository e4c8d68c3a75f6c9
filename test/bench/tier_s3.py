"""Runs the remote-read benchmark against a local SeaweedFS: python3 -m bench.tier_s3, in test/."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

from harness.process import Process
from harness.seaweed import Seaweed
from harness.tools import BUILD


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        try:
            server = Seaweed(Path(home))
            server.make_bucket("bench")
            env = {**os.environ, **server.env, "BENCH_TIER_URL": "s3://bench"}
            subprocess.run([BUILD / "bench/tier"], env=env, check=True)
        finally:
            Process.kill_since(0)


if __name__ == "__main__":
    main()
