"""replctl recover, verify and repair on real files, and what a store costs."""

from __future__ import annotations

import fcntl
import json
import os
import pty
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest

from harness.process import run
from harness.store import DRIVER, MARKER, crash, events, findings, fingerprint, flip
from harness.tools import BUILD, REPLCTL, dump, replctl

MIB = 1 << 20
GIB_IN_KIB = 1 << 20


@pytest.fixture
def data(tmp_path: Path) -> Iterator[Path]:
    yield tmp_path / "data"
    shutil.rmtree(tmp_path / "data", ignore_errors=True)


def test_a_segment_that_a_file_server_has_leased_is_recovered(data: Path) -> None:
    crash(data, 1, 10, 10, GIB_IN_KIB)
    with next(data.glob("*/*.log")).open("rb") as segment:
        asked = []

        def let_go(number: int, _frame: object) -> None:
            asked.append(number)
            fcntl.fcntl(segment, fcntl.F_SETLEASE, fcntl.F_UNLCK)

        try:
            fcntl.fcntl(segment, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            pytest.skip("this file system has no leases")
        before = signal.signal(signal.SIGIO, let_go)
        try:
            replctl("recover", data)
        finally:
            signal.signal(signal.SIGIO, before)
    assert asked
    assert findings(data) == []


def test_progress_events_rise_to_totals_that_come_first(data: Path) -> None:
    crash(data / "a", 3, 0, 20 << 10, GIB_IN_KIB)
    crash(data / "b", 2, 10, 10, GIB_IN_KIB)
    printed = events("recover", "--threads", 3, data / "a", f"{data}/b/")
    for name, total in ((str(data / "a"), 60 * MIB), (f"{data}/b/", 20 << 10)):
        *progress, result = (event for event in printed if event["dir"] == name)
        scan = [event for event in progress if event["phase"] != "listing"]
        assert {event["bytes_total"] for event in scan} == {total}
        done = [event["bytes_done"] for event in scan]
        assert (done[0], done[-1]) == (0, total)
        assert all(0 <= after - before <= 16 * MIB for before, after in pairwise(done))
        assert (scan[-1]["logs_remaining"], scan[-1]["segments_remaining"]) == (0, 0)
        assert all(len(event["workers"]) == 3 for event in scan)
        assert result["clean"] and not result["was_clean"]
        assert (Path(name) / MARKER).read_bytes() == b""
    busy = (sum(bool(w["bytes_remaining"]) for w in event.get("workers", [])) for event in printed)
    assert max(busy) == 3
    assert findings(data / "a") == []


def test_a_terminal_gets_a_bar_and_a_pipe_gets_lines(data: Path) -> None:
    crash(data / "piped", 1, 0, 20 << 10, GIB_IN_KIB)
    shutil.copytree(data / "piped", data / "shown")
    piped = replctl("recover", data / "piped")
    assert "100%, 20.0 MiB of 20.0 MiB" in piped.stderr and " left" in piped.stderr
    assert "\033" not in piped.stderr and "recovered 1 partition" in piped.stdout

    ours, theirs = pty.openpty()
    command = [str(REPLCTL), "recover", str(data / "shown")]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    assert b"\rrecovering [####################] 100%" in shown


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_recovery_that_is_ended_keeps_its_finished_work(data: Path, number: int) -> None:
    """The pipe fills and holds the recovery up, so that the signal comes before its end."""
    crash(data, 12, 0, 4 << 10, GIB_IN_KIB)
    ours, theirs = os.pipe()
    fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, 4096)
    long_name = f"{data}{'/.' * 1000}"
    command = [str(REPLCTL), "recover", "--json", "--threads", "1", long_name]
    with subprocess.Popen(command, stdout=theirs) as process, open(ours, "rb", 0) as output:
        os.close(theirs)
        while json.loads(output.readline())["bytes_done"] == 0:
            continue
        process.send_signal(number)
        output.read()
    assert process.returncode == (3 if number == signal.SIGINT else -number)
    assert not (data / MARKER).exists()
    assert 0 < events("recover", data)[-1]["bytes_read"] <= 44 * MIB
    assert events("verify", data)[-1]["records"] == 48 << 10


def test_a_restart_reads_only_what_was_not_synced(data: Path, full: bool) -> None:
    synced_kib = 2 * GIB_IN_KIB if full else 64 << 10
    crash(data, 1, synced_kib, 1 << 10, GIB_IN_KIB * 3 // 4)
    cost = json.loads(run([DRIVER, "visit", data]).stdout)
    print(cost)
    assert cost["records"] == synced_kib + (1 << 10)
    assert MIB <= cost["read_to_open"] < 8 * MIB


def test_many_partitions_and_segments_need_few_descriptors_and_little_memory(
    data: Path, tmp_path: Path, full: bool
) -> None:
    partitions = 10_000 if full else 300
    crash(tmp_path / "model", 1, 10, 0, 1)
    for partition in range(partitions):
        shutil.copytree(tmp_path / "model/t-0", data / f"t-{partition}")
    limited = ["sh", "-c", 'ulimit -n 256 && cd "$0" && exec "$@"', tmp_path]
    cost = json.loads(run([*limited, DRIVER, "visit", data.name]).stdout)
    print(cost)
    assert (cost["partitions"], cost["segments"]) == (partitions, 10 * partitions)
    assert max(cost["held_when_open"], cost["held_when_idle"]) <= 4096 * partitions
    (data / MARKER).unlink()
    run([*limited, REPLCTL, "recover", "--threads", 8, data])
    summary = json.loads(run([*limited, REPLCTL, "verify", "--json", data]).stdout)
    assert summary["records"] == 11 * partitions


def test_one_flipped_byte_in_synced_data(data: Path) -> None:
    crash(data, 2, 50, 5, 20)
    before = dump(data / "t-1")
    segment = data / "t-1/00000000000000000020.log"
    flip(segment, 7 * 1024 + 500)
    damaged = fingerprint(data)

    assert f"{segment}, position 7168, 1024 bytes, offset 27: " in (
        replctl("verify", data, status=1).stdout
    )
    assert "plan: remove these bytes" in replctl("repair", data, status=1).stdout
    assert fingerprint(data) == damaged
    replctl("recover", data, status=None)
    assert fingerprint(data, "*.log").items() <= damaged.items()

    bad_batch = segment.read_bytes()[7168 : 7168 + 1024]
    kept = [
        event["file"] for event in events("repair", "--apply", data) if event["event"] == "kept"
    ]
    assert [Path(file).read_bytes() for file in kept] == [bad_batch]
    assert dump(data / "t-1") == [record for record in before if record["offset"] != 27]
    assert findings(data) == []
    assert (data / MARKER).read_bytes() == b""


def test_recover_cuts_a_torn_tail_but_never_damage(data: Path) -> None:
    crash(data, 2, 5, 5, GIB_IN_KIB)
    run([DRIVER, "visit", data])
    (data / MARKER).unlink()
    (data / "t-1/repl.resume").unlink()
    flip(data / "t-1/00000000000000000000.log", 2 * 1024 + 100)
    with (data / "t-0/00000000000000000000.log").open("ab") as log:
        log.write(b"half a batch")
    damaged = fingerprint(data / "t-1", "*.log")
    cut, offline, result = (
        e for e in events("recover", data, status=1) if e["event"] != "progress"
    )
    assert (cut["partition"], cut["bytes"], cut["offset"]) == (0, 12, 11)
    assert (offline["partition"], offline["position"], offline["offset"]) == (1, 2048, 2)
    assert not result["clean"] and not (data / MARKER).exists()
    assert fingerprint(data / "t-1", "*.log") == damaged


def test_a_wrong_or_locked_directory_is_refused_and_left_alone(data: Path, tmp_path: Path) -> None:
    crash(data, 1, 1, 1, GIB_IN_KIB)
    (tmp_path / "empty").mkdir()
    before = fingerprint(tmp_path)
    assert "No such file" in replctl("recover", tmp_path / "none", status=3).stderr
    assert "not a data directory" in replctl("recover", tmp_path / "empty", status=3).stderr
    assert "one partition" in replctl("recover", data / "t-0", status=3).stderr
    replctl("recover", "--threads", 0, data, status=2)
    (tmp_path / "link").symlink_to(data / "t-0")
    with (data / ".lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        assert "locked" in replctl("recover", data, status=3).stderr
        for path in (data, tmp_path / "link", f"{data}/t-0/."):
            assert "locked" in replctl("repair", "--apply", path, status=3).stderr
        replctl("verify", data)
    (tmp_path / "link").unlink()
    assert fingerprint(tmp_path) == before


def test_new_files_belong_to_the_owner_of_the_directory(data: Path) -> None:
    crash(data, 1, 1, 1, GIB_IN_KIB)
    owner = 12345 if os.geteuid() == 0 else os.geteuid()
    for path in [data, *data.rglob("*")]:
        os.chown(path, owner, -1)
    replctl("recover", data)
    assert {path.stat().st_uid for path in data.rglob("*")} == {owner}


def test_file_names_cannot_drive_the_terminal(data: Path) -> None:
    crash(data, 1, 1, 0, GIB_IN_KIB)
    (data / "\033[2Jx").mkdir()
    for command in ("verify", "recover"):
        done = replctl(command, data)
        assert "\\x1b[2Jx" in done.stdout + done.stderr


def test_spool_forwards_each_line_once_and_drops_the_oldest_at_its_cap(data: Path) -> None:
    spool = [BUILD / "examples/spool", data]
    run([*spool, "put"], stdin="one\ntwo\n")
    assert run([*spool, "send"]).stdout == "one\ntwo\n"
    run([*spool, "put"], stdin="three\n")
    assert run([*spool, "send"]).stdout == "three\n"
    assert run([*spool, "send"]).stdout == ""
    lines = [f"{number:0100000}\n" for number in range(800)]
    run([*spool, "put"], stdin="".join(lines))
    assert sum(path.stat().st_size for path in data.rglob("*")) <= 64 * MIB
    sending = run([*spool, "send"])
    sent = sending.stdout.splitlines(keepends=True)
    assert len(sent) > 500 and sent == lines[-len(sent) :]
    assert f" {len(lines) - len(sent)} lines were dropped" in sending.stderr
    assert run([*spool, "send"]).stderr == ""
