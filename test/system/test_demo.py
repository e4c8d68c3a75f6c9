"""The demo, on a small directory. test/corpus runs it on one that Kafka wrote."""

from __future__ import annotations

import re
from pathlib import Path

from harness.process import run
from harness.protocol import batch, fill
from harness.repld import Repld
from harness.tools import BUILD, REPLD


def test_the_demo_replicates_a_copy_of_the_directory(tmp_path: Path) -> None:
    source = Repld(tmp_path / "the data").start("--topic", "t:2")
    fill(source.port, "t", batch([bytes(1000)]), 500)
    source.stop()
    before = {path: path.stat().st_mtime_ns for path in source.data.rglob("*")}
    (tmp_path / "work").mkdir()
    shown = run([BUILD / "demo", REPLD, tmp_path / "work", source.data])
    assert "has taken over" in shown.stdout
    assert "3001 records are acknowledged" in shown.stdout
    same = re.search(r"All three hold the same (\d+) batches", shown.stdout)
    assert same
    assert int(same[1]) > 500
    assert "recovering: 100%" in shown.stderr
    assert {path: path.stat().st_mtime_ns for path in source.data.rglob("*")} == before


def test_the_demo_refuses_a_directory_with_no_records(tmp_path: Path) -> None:
    (tmp_path / "empty").mkdir()
    shown = run([BUILD / "demo", REPLD, tmp_path, tmp_path / "empty"], status=1)
    assert "there are no records" in shown.stderr
