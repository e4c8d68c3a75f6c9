"""A read-only log against what Kafka's own code read from the same files."""

from pathlib import Path

import pytest

from harness.process import run
from harness.tools import BUILD, json_lines, writable_copy

COMMITTED, APPENDED = 1, 2


@pytest.mark.parametrize("removed", ["nothing", "*index", "*.snapshot"])
def test_every_partition_has_its_expected_offsets(
    corpus: Path, tmp_path: Path, removed: str
) -> None:
    home = corpus / "kafka-4.4"
    data = writable_copy(home / "data", tmp_path / "data")
    for path in data.glob(f"*/{removed}"):
        path.unlink()
    lines = (data / "log-start-offset-checkpoint").read_text().splitlines()[2:]
    starts = {f"{topic}-{index}": int(start) for topic, index, start in map(str.split, lines)}
    committed = sorted((home / "expected/committed").iterdir())
    assert committed
    for isolation, files in {
        APPENDED: sorted((home / "expected/records").iterdir()),
        COMMITTED: committed,
    }.items():
        for file in files:
            printed = run([BUILD / "tools/log_driver", "offsets", data / file.stem, isolation])
            offsets = [record["offset"] for record in json_lines(file.read_text(encoding="utf-8"))]
            assert list(map(int, printed.stdout.split())) == [
                offset for offset in offsets if offset >= starts.get(file.stem, 0)
            ], file.stem
