"""A program pays only for what it calls. The figure is for a build with the default flags."""

import re
from pathlib import Path

from harness.process import run
from harness.readme import readme_program
from harness.tools import BUILD, ROOT

MOST_BYTES = 350_000


def test_readme_program_links_only_the_log(tmp_path: Path) -> None:
    program = tmp_path / "first"
    source = readme_program(tmp_path, "first.c")
    codecs = run(["pkg-config", "--libs", "zlib", "liblz4", "libzstd", "snappy"]).stdout.split()
    flags = ["-O2", f"-I{ROOT / 'include'}", "-o", program]
    run(["cc", *flags, source, BUILD / "librepl.a", *codecs])
    linked = set(re.findall(r" T (repl_[a-z]+)_", run(["nm", program]).stdout))
    assert "repl_log" in linked
    assert linked & {"repl_node", "repl_conn", "repl_tier", "repl_meta", "repl_store"} == set()
    run(["strip", program])
    assert program.stat().st_size < MOST_BYTES
