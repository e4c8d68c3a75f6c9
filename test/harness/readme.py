"""What the README tells its readers to type."""

import re
from pathlib import Path

from harness.tools import ROOT


def readme_program(directory: Path, name: str) -> Path:
    block = re.search(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert block
    (directory / name).write_text(block[1])
    return directory / name
