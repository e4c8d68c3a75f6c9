"""What the built library imports and exports, and that headers and manual agree with it."""

import re
from pathlib import Path

import pytest

from harness.process import run
from harness.tools import BUILD, ROOT

HEADERS = sorted((ROOT / "include/librepl").glob("*.h"))
HOST_HEADER = ROOT / "include/librepl/host.h"
CORE_HEADERS = [header for header in HEADERS if header != HOST_HEADER]
PAGES = [*sorted((ROOT / "man").glob("*.[1357]")), BUILD / "man/librepl.conf.5"]
FUNCTION_PAGES = [page for page in PAGES if page.suffix == ".3"]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", f"-I{ROOT / 'include'}"]

# Pure computation, the codecs, and what compilers and sanitizers insert.
HARMLESS = re.compile(
    r"repl_.*|mem(chr|cmp|cpy|move|set)|bcmp|str(n?len|n?cmp|r?chr|c?spn|pbrk|str|cpy)"
    r"|v?snprintf|getauxval|(in|de)flate.*|crc32.*|LZ4.*|ZSTD.*|snappy_.*"
    r"|_GLOBAL_OFFSET_TABLE_|__.*"
)
SOCKETS_AND_THREADS = re.compile(
    r"(pthread|thrd|mtx|epoll)_.*|socket|bind|listen|accept4?|connect|send.*|recv.*|p?poll"
    r"|p?select|getaddrinfo|fork|clone|signal|sigaction|abort|_?exit|__assert_fail|f?printf|puts"
)


def imports() -> list[tuple[str, str]]:
    """Each object file of the archive with each symbol that it needs."""
    listing = run(["nm", "-u", "-A", BUILD / "librepl.a"]).stdout
    found = re.findall(r":(\w+\.o):\s+U (\S+)", listing)
    assert ("posix.o", "fdatasync") in found
    return found


def declared_functions(headers: list[Path] = HEADERS) -> set[str]:
    text = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in headers), flags=re.DOTALL)
    return set(re.findall(r"\b(repl_\w+)\((?!\*)", text))


def page_names(page: Path) -> list[str]:
    return re.findall(r"^\.Nm (\S+)", page.read_text().split("\n.Nd ")[0], re.MULTILINE)


def test_library_has_no_socket_thread_or_exit_call() -> None:
    assert [pair for pair in imports() if SOCKETS_AND_THREADS.fullmatch(pair[1])] == []


def test_only_the_posix_backend_calls_the_system() -> None:
    others = [pair for pair in imports() if pair[0] != "posix.o"]
    assert [pair for pair in others if not HARMLESS.fullmatch(pair[1])] == []


def test_library_has_no_writable_globals() -> None:
    symbols = run(["objdump", "-t", BUILD / "librepl.a"]).stdout
    assert " O .rodata" in symbols
    writable = re.findall(r" O \.t?(?:bss|data)(?!\.rel\.ro)\S*\s+\w+ (?:\.hidden )?(\S+)", symbols)
    assert [name for name in writable if not name.startswith(("__", "."))] == []


@pytest.mark.parametrize(
    ("name", "folder", "headers"),
    [("librepl", "lib", CORE_HEADERS), ("librepl-host", "examples/host", [HOST_HEADER])],
    ids=["librepl", "librepl-host"],
)
def test_headers_symbol_map_and_exports_name_the_same_functions(
    name: str, folder: str, headers: list[Path]
) -> None:
    declared = declared_functions(headers)
    table = run(["nm", "-D", "--defined-only", BUILD / f"{name}.so"]).stdout
    assert set(re.findall(r" T (\w+)", table)) == declared
    assert set(re.findall(r"(repl_\w+);", (ROOT / folder / f"{name}.map").read_text())) == declared


def test_manual_has_each_function_once() -> None:
    names = [name for page in FUNCTION_PAGES for name in page_names(page)]
    assert sorted(names) == sorted(declared_functions())


def test_archives_keep_to_their_prefix_and_share_no_name() -> None:
    listing = run(["nm", "-g", "--defined-only", BUILD / "librepl.a", BUILD / "librepl-host.a"])
    names = re.findall(r" [TDRB] (?!__)(\S+)", listing.stdout)
    assert [name for name in names if not name.startswith("repl_")] == []
    assert len(names) == len(set(names))


def test_umbrella_header_includes_the_rest() -> None:
    used = run(["cc", "-MM", f"-I{ROOT / 'include'}", ROOT / "include/librepl/repl.h"]).stdout
    assert [header.name for header in CORE_HEADERS if str(header) not in used] == []


@pytest.mark.parametrize("header", HEADERS, ids=lambda path: path.name)
def test_header_stands_alone_in_c_and_cxx_without_padding(header: Path) -> None:
    source = f"#include <librepl/{header.name}>\n"
    run(["cc", "-std=c99", "-Wpadded", *STRICT, "-xc", "-"], stdin=source)
    run(["c++", "-std=c++11", *STRICT, "-xc++", "-"], stdin=source)


@pytest.mark.parametrize("page", FUNCTION_PAGES, ids=lambda path: path.name)
def test_synopsis_declares_the_pages_functions_as_the_headers_do(page: Path) -> None:
    text = re.sub(".\b", "", run(["mandoc", "-T", "ascii", page]).stdout)
    synopsis = text.split("\nSYNOPSIS\n")[1].split("\nDESCRIPTION\n")[0]
    assert [name for name in page_names(page) if f"{name}(" not in synopsis] == []
    run(["cc", "-std=c11", *STRICT, "-xc", "-"], stdin=synopsis)


def test_manual_is_well_formed_and_its_references_resolve() -> None:
    assert run(["mandoc", "-T", "lint", "-W", "warning", *PAGES]).stdout == ""
    known = {page.name for page in PAGES} | {f"{name}.3" for name in declared_functions()}
    for page in PAGES:
        references = re.findall(r"Xr ((?:lib)?repl\S*) (\d)", page.read_text())
        assert {".".join(parts) for parts in references} - known == set(), page


def test_limits_in_the_manual_are_the_settings_defaults() -> None:
    page = (ROOT / "man/librepl.7").read_text()
    rows = re.findall(r"Ta (?:3 x )?(\d+)( [MG]iB)?(?: \+ (\d+))? Ta ([a-z.]+)\n", page)
    assert len(rows) > 10
    settings = (BUILD / "man/librepl.conf.5").read_text()
    for count, unit, extra, name in rows:
        value = int(count) * {"": 1, " MiB": 1 << 20, " GiB": 1 << 30}[unit] + int(extra or 0)
        entry = re.search(rf"\.It Cm {name}\s.*?Default:\n\.Li (\S+)", settings, re.DOTALL)
        assert entry and int(entry[1]) == value, name
