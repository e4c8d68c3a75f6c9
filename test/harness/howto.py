"""The shell sessions that the manual's task pages show."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from harness.tools import BUILD, ROOT


@dataclass(frozen=True)
class Step:
    command: str
    shown: str

    def matches(self, output: str) -> bool:
        """In what the page shows, three dots stand for any text."""
        pattern = ".*".join(re.escape(part) for part in self.shown.split("..."))
        return bool(re.fullmatch(pattern, output, re.DOTALL))

    def words(self, replaced: Mapping[str, object]) -> list[object]:
        """A simple command of a built program, with the page's made-up names replaced."""
        program, *rest = shlex.split(self.command.removesuffix("&"))
        return [BUILD / program, *(replaced.get(word, word) for word in rest)]


def steps(task: str) -> list[Step]:
    """Each command after a prompt, with the lines that follow it."""
    page = (ROOT / f"man/librepl-howto-{task}.7").read_text()
    blocks = re.findall(r"^\.Bd -literal.*?\n(.*?)^\.Ed$", page, re.DOTALL | re.MULTILINE)
    assert blocks and all(block.startswith("$ ") for block in blocks)
    text = "".join(blocks).replace("\\&", "").replace("\\e", "\\")
    found = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
    return [Step(command, shown) for command, shown in found]
