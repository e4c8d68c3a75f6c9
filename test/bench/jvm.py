"""Java as Kafka's own scripts run it: G1, both compilers, and a heap of a fixed size."""

from __future__ import annotations

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from harness.process import run
from harness.tools import java_classes, kafka_jars

SOURCES = Path(__file__).resolve().parent / "java"
JAVA = shutil.which("java", path=f"{home}/bin" if (home := os.environ.get("JAVA_HOME")) else None)
BROKER_FLAGS = [
    "-Xms1g",
    "-Xmx1g",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
]


def java_command(flags: list[str], main: str, *words: object) -> list[str]:
    return [
        str(JAVA),
        "-XX:+UseG1GC",
        *flags,
        "-Djava.net.preferIPv4Stack=true",
        f"-Dlog4j2.configurationFile={SOURCES / 'log4j2.properties'}",
        "-cp",
        f"{kafka_jars()}:{java_classes(SOURCES)}",
        main,
        *map(str, words),
    ]


def java_version() -> str:
    return run([JAVA, "--version"]).stdout.split()[1]


@cache
def _turns() -> subprocess.Popen[str]:
    """It ends with its input, when this program does."""
    command = java_command(["-Xms3g", "-Xmx3g"], "Turns")
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def end_java() -> None:
    """Its clients would go on calling servers that are gone."""
    if _turns.cache_info().currsize:
        _turns().kill()
        _turns().wait()
        _turns.cache_clear()


def ask_java(*words: object) -> float:
    """Runs a command of Turns.java."""
    turns = _turns()
    assert turns.stdin and turns.stdout
    print(*words, sep="\t", file=turns.stdin, flush=True)
    if not (answer := turns.stdout.readline()):
        _turns.cache_clear()
        raise RuntimeError(f"Kafka failed at {words}")
    return float(answer)
