"""The Python package beside the sqlite3 module, run by the interpreter that has the wheel."""

from __future__ import annotations

import contextlib
import json
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import librepl

from bench.figures import LIBREPL, Figures, sized

COUNT = sized(50_000, 1_000_000)
VALUE_BYTES = 100


def read_rate(read: Callable[[], Iterable[object]]) -> float:
    count, start = 0, time.perf_counter()
    for _ in read():
        count += 1
    elapsed = time.perf_counter() - start
    assert count == COUNT
    return count / elapsed


def measure_reads(home: Path, figures: Figures) -> None:
    values = [b"%*d" % (VALUE_BYTES, number) for number in range(COUNT)]
    with librepl.Log(home / "t-0") as log, contextlib.closing(sqlite3.connect(home / "db")) as db:
        db.execute("PRAGMA journal_mode=WAL")
        db.execute("CREATE TABLE log (offset INTEGER PRIMARY KEY, value BLOB)")
        db.executemany("INSERT INTO log VALUES (?, ?)", ((log.append(v), v) for v in values))
        db.commit()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        log.sync()
        del values
        query = "SELECT offset, value FROM log ORDER BY offset"
        sides = {
            LIBREPL: lambda: read_rate(lambda: log),
            "sqlite3": lambda: read_rate(lambda: db.execute(query)),
        }
        figures.compare("Python read in order", "records/s", sides, 9)


def start_ms() -> float:
    start = time.perf_counter()
    with librepl.Broker():
        return 1000 * (time.perf_counter() - start)


if __name__ == "__main__":
    measured = Figures()
    measured.compare("Python broker start", "ms", {LIBREPL: start_ms}, 15, warm_ups=0)
    measure_reads(Path(sys.argv[1]), measured)
    print(json.dumps(measured))
