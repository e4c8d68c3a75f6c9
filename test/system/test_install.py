"""An install from the tarball or from a clone builds and runs the README's program."""

import os
import re
import shlex
from pathlib import Path

import pytest

from harness.process import run
from harness.readme import readme_program
from harness.tools import ROOT

JOBS = f"-j{len(os.sched_getaffinity(0))}"
# The outer make's variables would turn these into sanitizer or coverage builds.
MAKE = ["env", "-u", "MAKEFLAGS", "-u", "SAN", "-u", "COVERAGE", "make", JOBS, "CFLAGS=-O0"]
CMAKE_PROJECT = """cmake_minimum_required(VERSION 3.13)
project(first C)
find_package(librepl 1.0 REQUIRED)
add_executable(first first.c)
target_link_libraries(first librepl::repl)
"""


def check_program(program: Path, prefix: Path) -> None:
    """It appends one record and prints them all, so a second run shows that the first lasted."""
    command = ["env", "-C", program.parent, f"LD_LIBRARY_PATH={prefix / 'lib'}", program]
    assert run(command).stdout == "0: hello\n"
    assert run(command).stdout == "0: hello\n1: hello\n"


@pytest.fixture(scope="module", params=["tarball", "clone"])
def source(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    place = tmp_path_factory.mktemp(request.param)
    if request.param == "clone":
        run(["git", "clone", "-q", ROOT.as_uri(), place / "librepl"])
    else:
        run([*MAKE, "-C", ROOT, "dist", f"BUILD={place / 'dist'}"])
        run(["tar", "-C", place, "-xf", *(place / "dist").glob("librepl-*.tar.gz")])
    return next(place.glob("librepl*"))


@pytest.fixture(scope="module")
def prefix(source: Path) -> Path:
    run([*MAKE, "-C", source, "install", f"PREFIX={source.parent / 'prefix'}"])
    return source.parent / "prefix"


@pytest.mark.parametrize(
    ("compiler", "name", "static"),
    [("cc", "first.c", False), ("c++", "first.cc", False), ("cc", "first.c", True)],
)
def test_readme_program_builds_with_pkg_config(
    prefix: Path, tmp_path: Path, compiler: str, name: str, static: bool
) -> None:
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "librepl"]
    flags = run(query, env={"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}).stdout
    words = [readme_program(tmp_path, name), *shlex.split(flags), *["-static"] * static]
    run([compiler, "-Wall", "-Werror", "-o", tmp_path / "first", *words])
    check_program(tmp_path / "first", prefix)
    assert ("librepl.so.1" in run(["objdump", "-p", tmp_path / "first"]).stdout) != static


@pytest.mark.parametrize("static", [False, True])
def test_the_host_manuals_broker_builds(prefix: Path, tmp_path: Path, static: bool) -> None:
    page = (prefix / "share/man/man7/librepl-host.7").read_text()
    source = page.split(".Bd -literal -offset 2n\n")[1].split(".Ed")[0].replace("\\e", "\\")
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "librepl-host"]
    flags = run(query, env={"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}).stdout
    if static:
        flags = re.sub(r"-l(repl\S*)", r"-l:lib\1.a", flags)
    program = tmp_path / "broker"
    run(["cc", "-Wall", "-Werror", "-o", program, "-xc", "-", *shlex.split(flags)], stdin=source)
    said = run(["env", "-C", tmp_path, f"LD_LIBRARY_PATH={prefix / 'lib'}", program]).stdout
    assert said.startswith("127.0.0.1:")
    assert (tmp_path / "data/meta.properties").exists()
    assert ("librepl-host.so.1" in run(["objdump", "-p", program]).stdout) != static


def test_readme_program_builds_with_cmake(prefix: Path, tmp_path: Path) -> None:
    readme_program(tmp_path, "first.c")
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_PROJECT)
    run(["cmake", "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}"])
    run(["env", "-u", "MAKEFLAGS", "cmake", "--build", tmp_path / "out"])
    check_program(tmp_path / "out/first", prefix)


def test_staged_install_hides_destdir_and_uninstalls(source: Path, tmp_path: Path) -> None:
    stage = tmp_path / "a stage"
    places = ["-C", source, "PREFIX=/opt/repl", f"DESTDIR={stage}"]
    run([*MAKE, "install", *places])
    installed = stage / "opt/repl"
    assert "libdir=/opt/repl/lib\n" in (installed / "lib/pkgconfig/librepl.pc").read_text()
    assert "repl_job_run" in (installed / "share/man/man3/repl_job_run.3").read_text()
    assert "repld" in run([installed / "bin/repld", "--help"]).stdout
    run([*MAKE, "uninstall", *places])
    assert [path for path in stage.rglob("*") if not path.is_dir()] == []


@pytest.mark.parametrize("source", ["tarball"], indirect=True)
def test_replctl_links_statically(source: Path, tmp_path: Path) -> None:
    program = tmp_path / "replctl"
    run([*MAKE, "-C", source, "STATIC=1", f"BUILD={tmp_path}", program])
    assert "NEEDED" not in run(["objdump", "-p", program]).stdout
    assert "dump" in run([program, "--help"]).stdout
