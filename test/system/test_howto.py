"""The manual's task pages, typed into a shell. interop/test_drop_in.py runs the one on Kafka."""

import os
import re
import signal
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.howto import Step, steps
from harness.process import free_port, wait_until
from harness.tools import BUILD, ROOT

TASKS = ["device", "replicate", "serve", "backup"]
# A reader would repeat these until the servers have got that far.
REPEATABLE = re.compile(r"\(?ask |kcat -[CL] ")


class Shell:
    """One bash, whose jobs are numbered as at a terminal. The pages' ports become free ones."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.ports: dict[str, int] = defaultdict(free_port)
        (home / "work").mkdir()
        with (home / "errors").open("wb") as errors:
            self.bash = subprocess.Popen(
                ["bash"],
                cwd=home / "work",
                env={**os.environ, "PATH": f"{BUILD}:{BUILD / 'examples'}:{os.environ['PATH']}"},
                stdin=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )

    def errors(self) -> str:
        return (self.home / "errors").read_text(errors="replace")

    def enter(self, command: str) -> tuple[int, str]:
        """Returns the exit status and the output."""
        command = re.sub(r"\b[79]0\d\d\b", lambda port: str(self.ports[port[0]]), command)
        status = self.home / "status"
        status.write_text("")
        # A terminal's shell forgets a job once it has reported its end, as `jobs` makes this one.
        print(
            f"{{ {command}\n}} </dev/null >../output; result=$?; jobs >&2; echo $result >../status",
            file=self.bash.stdin,
            flush=True,
        )
        code = int(wait_until(status.read_text, f"{command} ends"))
        return code, (self.home / "output").read_text()

    def gives(self, step: Step) -> bool:
        status, output = self.enter(step.command)
        return status == 0 and step.matches(output)

    def follow(self, step: Step) -> None:
        if REPEATABLE.match(step.command):
            wait_until(lambda: self.gives(step), f"{step} holds")
            return
        servers = self.errors().count(" serves ")
        assert self.gives(step), (step, (self.home / "output").read_text())
        if step.command.endswith("&"):
            wait_until(lambda: self.errors().count(" serves ") > servers, f"{step} serves")

    def close(self) -> None:
        os.killpg(self.bash.pid, signal.SIGKILL)
        self.bash.communicate()


@pytest.fixture
def shell(tmp_path: Path) -> Iterator[Shell]:
    made = Shell(tmp_path)
    yield made
    made.close()
    print(made.errors()[-8000:])


@pytest.mark.parametrize("task", TASKS)
def test_the_commands_give_what_the_page_shows(shell: Shell, task: str) -> None:
    for step in steps(task):
        shell.follow(step)


def test_every_task_page_is_run_and_linked() -> None:
    pages = {page.stem for page in (ROOT / "man").glob("librepl-howto-*.7")}
    assert pages == {f"librepl-howto-{task}" for task in [*TASKS, "replace"]}
    for start in "README.md", "man/librepl.7":
        assert set(re.findall(r"librepl-howto-\w+", (ROOT / start).read_text())) == pages
