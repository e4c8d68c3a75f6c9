"""Runs a C benchmark, and gives Kafka's classes a turn on its files after each round."""

from __future__ import annotations

import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from bench.figures import KAFKA, LIBREPL, Figure, Figures, rounds, sized
from bench.jvm import JAVA, ask_java
from bench.targets import ROWS
from harness.s3 import Seaweed
from harness.tools import BUILD

# Further runs before the first that counts, so that the JIT compiler has finished.
EXTRA_WARM_UPS = sized(0, 2)
DELTA_SECONDS = sized(0.05, 0.25)
# Short rounds, whose times swing with the cost of fresh pages and with other guests of the host.
NOISY = {"append", "fetch"}


def kafka_turn(work: str, scratch: Path) -> float | None:
    """None for work that has no Kafka side."""
    if work.startswith("append"):
        return ask_java("append", scratch)
    if work.startswith("recovery"):
        if "cold" in work:
            with (scratch / "segment").open() as segment:
                os.posix_fadvise(segment.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return ask_java("recover", scratch)
    if not any(row.work == work for row in ROWS):
        return None
    if work.startswith("metadata delta"):
        return ask_java("change same" if "same" in work else "change random", DELTA_SECONDS)
    if work.startswith("metadata"):
        return ask_java("memory" if "memory" in work else "load", *scratch.glob("*.checkpoint"))
    return None


def run_program(name: str, home: Path, figures: Figures, env: Mapping[str, str] = {}) -> None:
    count = rounds(15 if name in NOISY else 5)
    settings = {"BENCH_JSON": "1", "BENCH_TURNS": "1", "BENCH_ROUNDS": str(count)}
    turns: dict[str, list[float]] = defaultdict(list)
    with subprocess.Popen(
        [BUILD / "bench" / name],
        env={**os.environ, **settings, **env, "TMPDIR": str(home)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as program:
        assert program.stdin and program.stdout
        for line in map(json.loads, program.stdout):
            if work := line.get("turn"):
                take_turn(work, home, turns[work])
                print(file=program.stdin, flush=True)
                continue
            figure = Figure(**line)
            figures.add(figure)
            if figure.side == LIBREPL and (samples := turns[figure.work]):
                figures.summarize(figure.work, KAFKA, figure.unit, samples[1:] or samples)
    if program.returncode:
        raise RuntimeError(f"{name} exited with {program.returncode}")


def take_turn(work: str, home: Path, samples: list[float]) -> None:
    scratch = next(home.glob("librepl-bench-*"), None)
    # A heap's size needs no warming, and does not vary.
    is_size = "memory" in work
    if not JAVA or not scratch or (is_size and samples):
        return
    for _ in range(0 if samples or is_size else EXTRA_WARM_UPS):
        kafka_turn(work, scratch)
    if (sample := kafka_turn(work, scratch)) is not None:
        samples.append(sample)


def measure_s3(home: Path, figures: Figures) -> None:
    server = Seaweed(home)
    server.make_bucket("bench")
    run_program("tier", home, figures, {**server.env, "BENCH_TIER_URL": "s3://bench"})


def measure_python(home: Path, figures: Figures) -> None:
    command = [str(BUILD / "bench/venv/bin/python"), "-m", "bench.python_package", str(home)]
    figures.extend(Figure(*fields) for fields in json.loads(subprocess.check_output(command)))
