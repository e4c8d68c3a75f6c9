"""Checks that a folder of lib/ includes only those before it, and programs only public headers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYERS = [
    "base",
    "record",
    "protocol",
    "net",
    "log",
    "store",
    "tier",
    "fetch",
    "reader",
    "meta",
    "inspect",
    "replica",
    "server",
    "quorum",
    "controller",
    "broker",
    "coordinator",
    "node",
]
PUBLIC_HEADER_LAYERS = {
    "admin": "node",
    "env": "base",
    "conn": "net",
    "dump": "inspect",
    "verify": "inspect",
    "restore": "inspect",
    "repl": "node",
}
# The auxiliary vector is process memory: reading it for CPU features is no system call.
SYSTEM_HEADERS = re.compile(r"sys/(?!auxv).*|(unistd|fcntl|dirent|pthread|signal|time|stdlib)\.h")


def includes(path: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s+[<"]([^>"]+)[>"]', path.read_text(), re.MULTILINE)


def layer_of(header: str) -> str | None:
    folder, _, name = header.partition("/")
    if folder != "librepl":
        return folder if folder in LAYERS else None
    family = name.removesuffix(".h").split("_")[0]
    return PUBLIC_HEADER_LAYERS.get(family, family)


def faults() -> Iterator[str]:
    for path in sorted(ROOT.glob("lib/**/*.[ch]")):
        allowed = LAYERS[: LAYERS.index(path.relative_to(ROOT).parts[1]) + 1]
        for header in includes(path):
            if layer_of(header) not in (None, *allowed) or ".." in header:
                yield f"{path}: includes {header} from a higher layer"
            if SYSTEM_HEADERS.fullmatch(header) and path != ROOT / "lib/base/posix.c":
                yield f"{path}: includes {header}, but only base/posix.c may call the system"
    for path in sorted(ROOT.glob("examples/**/*.[ch]")):
        for header in [] if path.is_symlink() else includes(path):
            if (ROOT / "lib" / header).exists() or "lib/" in header:
                yield f"{path}: includes the private header {header}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
