"""The Rust and Go packages, each as a dependency of a project outside the checkout.

Their own tests run from that project too, so that each compiles the library once.
"""

import shutil
import subprocess
from pathlib import Path

from harness.tools import ROOT

# Each compiles the library and a client.
BUILD_SECONDS = 1200


def copy_project(language: str, manifest: str, home: Path) -> Path:
    project = home / "a user's project"
    shutil.copytree(ROOT / "test/ffi" / language, project)
    text = (project / manifest).read_text()
    (project / manifest).write_text(text.replace("../../..", str(ROOT)))
    return project


def test_rust(tmp_path: Path) -> None:
    project = copy_project("rust", "Cargo.toml", tmp_path)
    command = ["cargo", "test", "-q", "--locked", "-p", "librepl", "-p", "user"]
    subprocess.run(command, cwd=project, check=True, timeout=BUILD_SECONDS)


def test_go(tmp_path: Path, full: bool) -> None:
    project = copy_project("go", "go.mod", tmp_path)
    for tags in ("", "librepl_installed") if full else ("",):
        flags = ["-count=1", "-vet=off", f"-tags={tags}"]
        command = ["go", "test", *flags, ".", "librepl"]
        subprocess.run(command, cwd=project, check=True, timeout=BUILD_SECONDS)
