"""Where the built programs and the outside tools are. A missing tool is fetched, or is an error."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from harness.process import run

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("REPL_BUILD") or ROOT / "build")
CACHE = Path(os.environ.get("REPL_CACHE") or Path.home() / ".cache/librepl")
REPLCTL = BUILD / "replctl"
REPLD = BUILD / "repld"
JAVA_SOURCES = ROOT / "test/interop/java"


def replctl(*words: object, status: int | None = 0) -> CompletedProcess[str]:
    return run([REPLCTL, *words], status=status)


def json_lines(text: str) -> list[Any]:
    return [json.loads(line) for line in text.split("\n") if line]


def dump(path: Path, *flags: object) -> list[Any]:
    """The objects that `replctl dump --json` prints."""
    return json_lines(replctl("dump", "--json", *flags, path).stdout)


def writable_copy(source: Path, target: Path) -> Path:
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for path in [target, *target.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)
    return target


def digest(sources: Iterable[Path]) -> str:
    """For the name of a cached directory that must be made again when its sources change."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """A directory in the cache, which `make` fills on first use."""
    place = CACHE / name
    ready = place / ".ready"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ready.exists():
            shutil.rmtree(place, ignore_errors=True)
            make(place)
            ready.touch()
    return place


def maven_jars(name: str, pom: Path) -> str:
    """The class path of all that the file names."""

    def fetch(place: Path) -> None:
        goal = "dependency:copy-dependencies"
        run(["mvn", "-q", "-B", "-f", pom, goal, f"-DoutputDirectory={place / 'libs'}"])

    return str(cached(name, fetch) / "libs/*")


def kafka_jars() -> str:
    """The class path of the Kafka release that pom.xml names."""
    pom = ROOT / "test/interop/pom.xml"
    return maven_jars(f"kafka-{digest([pom])}", pom)


def kafka_3_jars(release: str) -> str:
    """The class path of the broker of a 3.x release."""

    def fetch(place: Path) -> None:
        pom = ["-f", ROOT / "test/interop/pom-3.xml", f"-Dkafka.version={release}"]
        goal = "dependency:copy-dependencies"
        run(["mvn", "-q", "-B", *pom, goal, f"-DoutputDirectory={place / 'libs'}"])

    return str(cached(f"kafka-{release}", fetch) / "libs/*")


def conda_package(spec: str) -> Path:
    """The prefix that holds conda-forge's NAME or NAME=VERSION, with all that it needs."""

    def fetch(place: Path) -> None:
        channel = ["--override-channels", "-c", "conda-forge"]
        run(["micromamba", "create", "-q", "-y", "-p", place, *channel, spec])

    return cached(spec.replace("=", "-"), fetch)


def npm_modules(spec: str) -> Path:
    """The NODE_PATH that holds npm's NAME@VERSION."""

    def fetch(place: Path) -> None:
        run(["npm", "install", "--prefix", place, "--ignore-scripts", "--no-audit", spec])

    return cached(spec.replace("@", "-"), fetch) / "node_modules"


def go_program(name: str, *build: str) -> Path:
    """What `go BUILD...` makes in interop/franz, whose go.mod names franz-go's release."""
    module = ROOT / "test/interop/franz"

    def make(place: Path) -> None:
        run(["go", "-C", module, *build, "-buildvcs=false", "-o", place / name])

    return cached(f"{name}-{digest(sorted(module.iterdir()))}", make) / name


def java_classes(folder: Path = JAVA_SOURCES) -> Path:
    sources = sorted(folder.glob("*.java"))

    def compile_into(place: Path) -> None:
        lint = ["-Xlint:all,-path,-classfile,-processing", "-Werror", "-proc:none"]
        run(["javac", "-J-XX:TieredStopAtLevel=1", *lint, "-cp", jars, "-d", place, *sources])

    jars = kafka_jars()
    return cached(f"classes-{digest(sources)}", compile_into)


def class_archive() -> Path:
    """Where the first broker's start leaves its classes, ready parsed, for one JVM and its jars."""
    jvm = Path(shutil.which("java") or "java").resolve().parents[1] / "release"
    return CACHE / f"archive-{digest([jvm, ROOT / 'test/interop/pom.xml'])}/classes.jsa"


def java(
    main: str,
    *words: object,
    heap: str = "256m",
    log_level: str = "WARN",
    jars: str = "",
    flags: Iterable[str] = (),
) -> list[object]:
    """The command that runs a class from Kafka's jars or, with no package, from interop/java.

    Tests are short, so the JVM is tuned to start quickly. Kafka's messages go to standard error.
    """
    class_path = jars or (kafka_jars() if "." in main else f"{kafka_jars()}:{java_classes()}")
    if not jars and (class_archive().parent / ".ready").exists():
        flags = [*flags, f"-XX:SharedArchiveFile={class_archive()}"]
    return [
        "java",
        *flags,
        f"-Xmx{heap}",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-XX:-UsePerfData",
        "-Djava.net.preferIPv4Stack=true",
        f"-Dlog4j2.configurationFile={JAVA_SOURCES / 'log4j2.properties'}",
        f"-Dlog.level={log_level}",
        "-cp",
        class_path,
        main,
        *words,
    ]
