"""`replctl dump` against what Kafka's own code read from the same files."""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import Any

import pytest

from harness.tools import dump, json_lines, writable_copy


def expected(path: Path) -> list[Any]:
    return json_lines(path.read_text(encoding="utf-8"))


def stored(partition: Path, *flags: str) -> list[Any]:
    """Each record of the coordinators' topics is also decoded, which Kafka's listing is not."""
    records = dump(partition, *flags)
    if partition.name.startswith(("__consumer_offsets-", "__transaction_state-")):
        assert all(record.pop("decoded")["type"] for record in records)
    return records


def test_every_partition_dumps_to_its_expected_records(corpus: Path) -> None:
    home = corpus / "kafka-4.4"
    files = sorted((home / "expected/records").iterdir())
    assert len(files) >= 20
    for file in files:
        partition = home / "data" / file.stem
        committed = home / "expected/committed" / file.name
        assert stored(partition) == expected(file), file.stem
        assert stored(partition, "--committed") == expected(
            committed if committed.exists() else file
        )


def test_committed_records_do_not_depend_on_the_indexes(corpus: Path, tmp_path: Path) -> None:
    partition = writable_copy(corpus / "kafka-4.4/data/txn-0", tmp_path / "txn-0")
    for index in partition.glob("*index"):
        index.unlink()
    records = expected(corpus / "kafka-4.4/expected/committed/txn-0.jsonl")
    for start in range(0, 700, 45):
        later = [record for record in records if record["offset"] >= start]
        assert dump(partition, "--committed", "--from-offset", start) == later


def test_tiered_segments_dump_alone_and_together(corpus: Path, tmp_path: Path) -> None:
    home = corpus / "kafka-4.4"
    segments = sorted((home / "tier").rglob("*.log"))
    alone = [record for segment in segments for record in dump(segment)]
    assert alone == expected(home / "expected/tier/records.jsonl")
    for segment in segments:
        shutil.copyfile(segment, tmp_path / f"{segment.name[:20]}.log")
    assert dump(tmp_path, "--committed") == expected(home / "expected/tier/committed.jsonl")


@pytest.mark.parametrize("name", ["hamlet-none", "hamlet-gzip", "hamlet-snappy", "numbers"])
def test_magic_0_dumps_to_its_expected_values(corpus: Path, name: str) -> None:
    def unquote(line: str) -> tuple[int, str]:
        offset, quoted = line.split(": ", 1)
        text = re.sub(r"\\(.)", lambda match: "\t" if match[1] == "t" else match[1], quoted[1:-1])
        return int(offset), text

    lines = (corpus / f"kafka-0.8/expected/{name}-0").read_text().splitlines()
    records = dump(corpus / f"kafka-0.8/data/{name}-0")
    assert [(record["offset"], record["value"]) for record in records] == list(map(unquote, lines))
    assert {record["timestamp"] for record in records} == {-1}


@pytest.mark.parametrize("name", ["kafka-2.0", "kafka-3.4", "segments"])
def test_other_directories_dump_as_many_records_as_they_count(corpus: Path, name: str) -> None:
    total = 0
    for partition in sorted({segment.parent for segment in (corpus / name).rglob("*.log")}):
        records = dump(partition)
        batches = [batch for batch in dump(partition, "--batches") if not batch["control"]]
        assert len(records) == sum(batch["count"] for batch in batches)
        assert dump(partition, "--committed") == records
        total += len(records)
    assert total > 0


def test_a_start_time_matches_a_search_of_the_records(corpus: Path) -> None:
    records = expected(corpus / "kafka-4.4/expected/records/codecs-1.jsonl")
    for record in records[:: len(records) // 10]:
        time = record["timestamp"]
        first = next(i for i, other in enumerate(records) if other["timestamp"] >= time)
        found = dump(corpus / "kafka-4.4/data/codecs-1", "--from-time", time, "--max", 5)
        assert found == records[first : first + 5]
