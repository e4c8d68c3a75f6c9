"""The tier that Kafka's LocalTieredStorage wrote."""

from __future__ import annotations

from pathlib import Path

import pytest

from harness.tools import dump, json_lines, replctl


@pytest.mark.parametrize("folder", ["tier", "tier/kafka-tiered-storage"])
def test_it_restores_to_the_records_that_kafka_read(
    corpus: Path, tmp_path: Path, folder: str
) -> None:
    url = f"file:{corpus / 'kafka-4.4' / folder}"
    expected = corpus / "kafka-4.4/expected/tier"
    (listed,) = json_lines(replctl("tier", "ls", "--json", url).stdout)
    assert [segment["start_offset"] for segment in listed["segments"]] == [
        0,
        30,
        261,
        265,
        524,
        530,
    ]
    assert (listed["topic"], listed["end_offset"], listed["hole_offset"]) == ("tiered", 771, -1)

    for _ in range(2):  # The second run finds nothing left to do.
        replctl("tier", "restore", url, tmp_path / "data", "--topic", "tiered")
    restored = tmp_path / "data/tiered-0"
    assert dump(restored) == json_lines((expected / "records.jsonl").read_text())
    assert dump(restored, "--committed") == json_lines((expected / "committed.jsonl").read_text())
    for name in ("leader-epoch-checkpoint", "partition.metadata"):
        original = corpus / "kafka-4.4/data/tiered-0" / name
        assert (restored / name).read_text() == original.read_text()
    replctl("verify", tmp_path / "data")
