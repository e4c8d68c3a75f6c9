"""Several processes on one directory: one writes, and the others are refused or only read."""

import fcntl
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.process import Process, run, wait_until
from harness.protocol import batch, fill
from harness.readme import readme_program
from harness.repld import Repld
from harness.tools import BUILD, ROOT

DRIVER = BUILD / "tools/log_driver"
APPENDED, DURABLE = 2, 3
FIRST_SEGMENT = f"{0:020}.log"


@pytest.fixture
def readme(tmp_path: Path) -> list[object]:
    """The command that runs the README's program in tmp_path."""
    source = readme_program(tmp_path, "first.c")
    sanitizers = ["-fsanitize=address,undefined"] if os.environ.get("SAN") else []
    library = BUILD / "librepl.so.1"
    run(["cc", f"-I{ROOT / 'include'}", *sanitizers, "-o", tmp_path / "first", source, library])
    return ["env", "-C", tmp_path, f"LD_LIBRARY_PATH={BUILD}", "./first"]


def contents(directory: Path) -> dict[Path, tuple[int, bytes]]:
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes() if path.is_file() else b"")
        for path in [directory, *directory.rglob("*")]
    }


def hold(log: Path) -> Process:
    holder = Process([DRIVER, "hold", log], log.parent.with_name(f"{log.name}.out"))
    holder.wait_for_output("holding")
    return holder


def test_readme_program_twice_at_once_loses_no_synced_record(readme: list[object]) -> None:
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: run(readme, status=None), range(40)))
    assert all("is locked" in done.stderr for done in runs if done.returncode)
    stored = sum(not done.returncode for done in runs)
    assert run(readme).stdout.splitlines() == [f"{n}: hello" for n in range(stored + 1)]


def test_readme_program_fails_on_damage(readme: list[object], tmp_path: Path) -> None:
    for _ in range(3):
        run(readme)
    segment = tmp_path / "greetings-0" / FIRST_SEGMENT
    segment.write_bytes(segment.read_bytes().replace(b"hello", b"jello", 1))
    assert "CRC" in run(readme, status=1).stderr


def test_recovery_example_fails_on_damage(tmp_path: Path) -> None:
    run([DRIVER, "churn", tmp_path / "t-0", 5, "delete"])
    os.truncate(tmp_path / "t-0" / FIRST_SEGMENT, 100)
    assert "t-0" in run([BUILD / "examples/recovery_threads", tmp_path], status=1).stderr


def test_lone_logs_share_a_parent_and_keep_brokers_out_of_it(tmp_path: Path) -> None:
    data = tmp_path / "data"
    first, second = hold(data / "t-0"), hold(data / "t-1")
    assert "t-0 is locked" in run([DRIVER, "hold", data / "t-0"], status=1).stderr
    first.kill()
    assert "is locked" in run(Repld(data).command(), status=None).stderr
    # This is the call that Java's FileLock makes.
    with (data / ".lock").open("r+") as lock:
        with pytest.raises(BlockingIOError):
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        second.kill()
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert "data is locked" in run([DRIVER, "hold", data / "t-0"], status=1).stderr


def test_a_brokers_log_can_be_read_but_not_written(tmp_path: Path) -> None:
    leader = Repld(tmp_path / "data").start("--topic", "t")
    log = leader.data / "t-0"
    fill(leader.port, "t", batch([b"x"]), 3)
    assert "data is locked" in run([DRIVER, "hold", log], status=1).stderr
    assert run([DRIVER, "read", log, APPENDED]).stdout == "0 x\n1 x\n2 x\n"

    leader.kill()
    with (log / FIRST_SEGMENT).open("ab") as segment:
        segment.write(batch([b"torn"])[:-2])
    before = contents(leader.data)
    assert run([DRIVER, "read", log, APPENDED]).stdout == "0 x\n1 x\n2 x\n"
    assert contents(leader.data) == before


@pytest.mark.parametrize("policy", ["delete", "compact"])
def test_a_reader_keeps_up_with_a_writer_that_never_waits(tmp_path: Path, policy: str) -> None:
    words = [tmp_path / "t-0", 50_000 if os.environ.get("FULL") else 2000, policy]
    (tmp_path / "t-0").mkdir()
    reader = Process([DRIVER, "follow", *words], tmp_path / "reader.out")
    reader.wait_for_output("following")
    written = run([DRIVER, "churn", *words]).stdout
    assert (reader.wait(), reader.output()) == (0, f"following\n{written}")


def test_spool_syncs_while_its_input_is_slow(tmp_path: Path) -> None:
    read = [DRIVER, "read", tmp_path / "spool-0", DURABLE]
    with subprocess.Popen(
        [BUILD / "examples/spool", tmp_path, "put"], stdin=subprocess.PIPE
    ) as put:
        assert put.stdin
        put.stdin.write(b"whole\nhalf of the next")
        put.stdin.flush()
        wait_until(lambda: run(read, status=None).stdout == "0 whole\n\n", "the line is durable")
    assert put.returncode == 0
    assert run(read).stdout == "0 whole\n\n1 half of the next\n"
