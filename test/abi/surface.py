"""Describes the parts of the interface that must not change, from headers and from a build."""

import ctypes
import re
from pathlib import Path
from subprocess import CompletedProcess

from harness.process import run
from harness.tools import BUILD, REPLCTL, REPLD, ROOT

RELEASES = ROOT / "test/abi/releases"
LIBRARIES = ["librepl", "librepl-host"]
CLIENT_SOURCES = sorted((ROOT / "test/abi/client").glob("*.c"))


def headers(include: Path) -> list[Path]:
    return sorted(include.glob("librepl/*.h"))


def includes(include: Path) -> str:
    return "".join(f"#include <librepl/{path.name}>\n" for path in headers(include))


def header_text(include: Path) -> str:
    text = "".join(path.read_text() for path in headers(include))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def prototypes(include: Path) -> list[str]:
    """The declarations of functions and of callback types."""
    return re.findall(r"^\w[^;{}#]*\);", header_text(include), re.MULTILINE)


def layout(include: Path, scratch: Path) -> dict[str, int]:
    """Each constant, the place and size of each field, and the size of each fixed struct."""
    text = header_text(include)
    terms = re.findall(r"#define (REPL_(?!VERSION_MINOR|VERSION_PATCH)\w+) ", text)
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL):
        body = re.sub(r"\(\*(\w+)\)\(.*?\)", r" \1", body, flags=re.DOTALL)
        fields = re.findall(r"(\w+)(?:\[\w+\])?[,;]", body)
        terms += [f"offsetof({name}, {field})" for field in fields]
        terms += [f"sizeof((({name} *)0)->{field})" for field in fields]
        if fields[0] != "size":
            terms.append(f"sizeof({name})")
    prints = "".join(f'printf("%lld\\n", (long long)({term}));\n' for term in terms)
    source = f"{includes(include)}#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
    run(["cc", f"-I{include}", "-o", scratch / "layout", "-xc", "-"], stdin=source)
    return dict(zip(terms, map(int, run([scratch / "layout"]).stdout.split()), strict=True))


def defaults(names: list[str]) -> list[str]:
    """NAME=VALUE for each of these settings that a new engine knows."""
    library = ctypes.CDLL(str(BUILD / "librepl.so"))
    engine, value = ctypes.c_void_p(), ctypes.create_string_buffer(1024)
    assert library.repl_engine_new(None, ctypes.byref(engine), None) == 0
    room = ctypes.c_size_t(len(value))
    found = [
        f"{name}={value.value.decode()}"
        for name in names
        if library.repl_engine_get(engine, name.encode(), value, room, None) == 0
    ]
    library.repl_engine_free(engine)
    return found


def setting_names() -> list[str]:
    page = (BUILD / "man/librepl.conf.5").read_text()
    items = re.findall(r"^\.(?:It )?Cm (.*)", page, re.MULTILINE)
    return sorted({name for item in items for name in re.findall(r"\w[\w.]*", item)})


def flags() -> list[str]:
    """Each command with each flag that its help names."""
    commands = re.findall(r"^  ([a-z]+) ", run([REPLCTL, "--help"]).stdout, re.MULTILINE)
    found = set()
    for program, *words in [(REPLD,), *((REPLCTL, command) for command in commands)]:
        text = run([program, *words, "--help"]).stdout
        for flag in re.findall(r"^ +(--[a-z-]+)", text, re.MULTILINE):
            found.add(" ".join([Path(program).name, *map(str, words), flag]))
    return sorted(found)


def write_baseline(library: str, target: Path) -> None:
    # --headers-dir goes by base name, and would take lib/node/node.h for a public header.
    public = ["--drop-private-types"]
    for header in headers(ROOT / "include"):
        public += ["--header-file", str(header.relative_to(ROOT))]
    portable = ["--no-corpus-path", "--no-comp-dir-path", "--no-architecture", "--no-elf-needed"]
    brief = ["--exported-interfaces-only", "--no-show-locs", "--no-parameter-names"]
    files = ["--out-file", target, BUILD / f"{library}.so"]
    run(["env", "-C", ROOT, "abidw", *public, *portable, *brief, *files])
    described = set(re.findall(r"<class-decl name='(\w+)' size", target.read_text()))
    declared = set(re.findall(r"struct (\w+) \{", header_text(ROOT / "include")))
    of_host = {name for name in declared if name.startswith("repl_host")}
    own = of_host if library == "librepl-host" else declared - of_host
    assert own <= described <= declared, "abidw must see just the public structs; is -g in CFLAGS?"


def compare_baselines(old: Path, new: Path) -> CompletedProcess[str]:
    return run(["abidiff", "--no-added-syms", "--no-default-suppression", old, new], status=None)


def build_client(include: Path, program: Path) -> Path:
    link = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lrepl"]
    run(["cc", "-std=c11", f"-I{include}", "-o", program, *CLIENT_SOURCES, *link])
    return program
