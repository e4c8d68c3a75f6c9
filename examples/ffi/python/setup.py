"""Builds the library with the project's Makefile, and puts it in the package."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cffi
from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent.parent


def declarations(header: Path, seen: set[Path]) -> Iterator[str]:
    """A header's middle is plain C, as cffi wants it. The headers that it includes come first."""
    if header in seen:
        return
    seen.add(header)
    text = header.read_text()
    for name in re.findall(r"#include <(librepl/.+)>", text):
        yield from declarations(ROOT / "include" / name, seen)
    yield from re.findall(r"visibility push\(default\)(.*)#pragma GCC", text, re.DOTALL)


def build_library(package: Path) -> None:
    # Through links, make sees no path with a space in it, and writes nothing among the sources.
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("Makefile", "examples", "include", "lib", "test"):
            Path(scratch, name).symlink_to(ROOT / name)
        environment = {"CFLAGS": "-O2", **os.environ, "MAKEFLAGS": f"-j{os.cpu_count() or 1}"}
        # The user's environment may have these names for another purpose.
        plain = ["BUILD=build", "COVERAGE=", "SAN=", "STATIC=", "TSAN="]
        goal = "build/librepl-ffi.so"
        subprocess.run(["make", "-s", *plain, goal], cwd=scratch, env=environment, check=True)
        shutil.copy(Path(scratch, goal), package)


class BuildWithLibrary(build_py):
    def run(self) -> None:
        if not (ROOT / "lib/librepl.map").exists():
            raise SystemExit("this package is built inside librepl's source tree, which is missing")
        super().run()
        package = (HERE if self.editable_mode else Path(self.build_lib)) / "librepl"
        build_library(package)
        ffi = cffi.FFI()
        ffi.cdef("".join(declarations(ROOT / "examples/ffi/runner/runner.h", set())))
        ffi.set_source("librepl._declarations", None)
        ffi.emit_python_code(str(package / "_declarations.py"))


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": WheelForAnyPython},
)
