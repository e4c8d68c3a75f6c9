"""Checks the top level of the tree, and the Go package's links. With --link it renews the links.

Go compiles only the C files in a package's own directory, and rebuilds only when a file there
changes. So the package has a link to each source, and to each header too.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOP_LEVEL = {"LICENSE", "Makefile", "README.md", "examples", "include", "lib", "man", "test"}
GO_INTERNAL = ROOT / "examples/ffi/go/internal"


def wanted_links() -> dict[Path, str]:
    """Each link, with its target."""
    files = {GO_INTERNAL / "runner" / p.name: p for p in ROOT.glob("examples/ffi/runner/*.[ch]")}
    for pattern in ("include/librepl/*.h", "lib/**/*.[ch]", "lib/**/*.def", "examples/host/*.[ch]"):
        for path in ROOT.glob(pattern):
            # Go takes no note of a suffix that it does not know.
            name = "-".join(path.relative_to(ROOT).parts[1:]).replace(".def", ".def.h")
            files[GO_INTERNAL / "library" / name] = path
    return {link: os.path.relpath(path, link.parent) for link, path in files.items()}


def links() -> dict[Path, str]:
    return {path: os.readlink(path) for path in GO_INTERNAL.glob("*/*") if path.is_symlink()}


def renew_links() -> None:
    for link, _ in links().items() - wanted_links().items():
        link.unlink()
    for link, target in wanted_links().items() - links().items():
        link.symlink_to(target)


def faults() -> Iterator[str]:
    names = {path.name for path in ROOT.iterdir() if not path.name.startswith(".")} - {"build"}
    for name in sorted(names ^ TOP_LEVEL):
        yield f"{name}: the top level is exactly {', '.join(sorted(TOP_LEVEL))} and dot files"
    for link, _ in sorted(links().items() ^ wanted_links().items()):
        yield f"{link.relative_to(ROOT)}: is missing or outdated; run `make go-links`"


if __name__ == "__main__":
    if sys.argv[1:] == ["--link"]:
        renew_links()
    else:
        sys.exit("\n".join(faults()) or None)
