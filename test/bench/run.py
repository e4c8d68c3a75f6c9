"""Runs the benchmarks and prints their table: make bench."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import admin, backup, coordinator, failover, one_server, produce, report
from bench.fairness import measure_fairness
from bench.figures import Figure, Figures, sized
from bench.in_process import measure_python, measure_s3, run_program
from bench.jvm import JAVA, end_java, java_version
from bench.replication import measure_replication
from bench.tls import measure_tls
from harness.process import Process
from harness.tools import BUILD

PROGRAMS = ("crc", "fetch", "append", "read", "recovery", "meta", "tier", "scale")
PARTS: dict[str, Callable[[Path, Figures], None]] = {
    **{name: partial(run_program, name) for name in PROGRAMS},
    "python": measure_python,
    "produce": produce.measure_produce,
    "replicated": produce.measure_replicated,
    "restart": produce.measure_restart,
    "threads": one_server.measure_threads,
    "server": one_server.measure_server,
    "tls": measure_tls,
    "partitions": one_server.measure_partitions,
    "admin": admin.measure_admin,
    "coordinator": coordinator.measure_coordinator,
    "fairness": measure_fairness,
    "replication": measure_replication,
    "failover": failover.measure_failover,
    "s3": measure_s3,
    "backup": backup.measure_backup,
}
SIZE = sized("short", "usual")
SAVED = BUILD / "bench" / f"results-{SIZE}"


def measure(part: str) -> bool:
    """Saves what the part measured, also if it then failed."""
    print(f"{part}:", file=sys.stderr)
    figures = Figures()
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="librepl-bench-") as home:
        try:
            PARTS[part](Path(home), figures)
        except Exception:
            traceback.print_exc()
            return False
        finally:
            end_java()
            Process.kill_since(0)
            (SAVED / f"{part}.json").write_text(json.dumps(figures))
    print(f"  took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return True


def saved_figures(parts: list[str]) -> list[Figure]:
    paths = [path for part in parts if (path := SAVED / f"{part}.json").exists()]
    return [Figure(*fields) for path in paths for fields in json.loads(path.read_text())]


def setting() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{os.cpu_count()} cores of {models[0] if models else platform.machine()}"
    linux = ".".join(platform.release().split(".")[:2])
    java = f"Java {java_version()}" if JAVA else "no Java"
    return f"Measured at the {SIZE} sizes on {machine}, with Linux {linux} and {java}."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", action="store_true", help="rewrite the table and the chart")
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; or none")
    options = parser.parse_args()
    parts = [part for part in options.parts or PARTS if part != "none"]
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()!r}; there are {', '.join(PARTS)}")
    SAVED.mkdir(parents=True, exist_ok=True)
    failed = [part for part in parts if not measure(part)]
    outcomes = report.outcomes_of(saved_figures(list(PARTS) if options.report else parts))
    print(f"{setting()}\n\n{report.table(outcomes, is_aligned=True)}", end="")
    if failed:
        print(f"failed: {' '.join(failed)}", file=sys.stderr)
    elif options.report:
        report.publish(outcomes, setting())
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
