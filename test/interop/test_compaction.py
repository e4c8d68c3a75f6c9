"""librepl and a real broker compact the same history."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from harness.clients import Admin, consume
from harness.kafka import KafkaCluster
from harness.process import run, wait_until
from harness.tools import BUILD, dump, java, replctl

HISTORY = BUILD / "tools/keyed_history"


def without(names: set[str], items: list[Any]) -> list[Any]:
    return [{name: value for name, value in item.items() if name not in names} for item in items]


def records(partition: Path, *flags: str) -> list[Any]:
    return without({"timestamp"}, dump(partition, *flags))


def batches(partition: Path) -> list[Any]:
    """The headers, apart from what depends on the clock or on the compressor."""
    varying = {"base_timestamp", "max_timestamp", "crc", "bytes", "file", "position"}
    return without(varying, dump(partition, "--batches"))


def check_with_kafkas_tool(partition: Path) -> int:
    """Returns how many time index entries the tool doubts."""
    files = ",".join(map(str, partition.glob("0*")))
    tool = java("org.apache.kafka.tools.DumpLogSegments", "--deep-iteration", "--files", files)
    report = run(tool)
    headers = dump(partition, "--batches")
    assert report.stdout.count("isvalid: true") == len(headers)
    faults = r"isvalid: false|Mismatches|[Oo]ut of order|invalid bytes|not found|Exception"
    assert re.findall(faults, report.stdout + report.stderr) == []
    # The tool looks for an index entry's time in records, and an emptied batch keeps only the time.
    empty_times = {str(header["max_timestamp"]) for header in headers if header["count"] == 0}
    mismatch = r"Index timestamp: (\d+), log timestamp: (\S+)"
    doubted = re.findall(mismatch, report.stdout + report.stderr)
    for indexed, found in doubted:
        assert found == "-1"
        assert indexed in empty_times
    return len(doubted)


def test_librepl_compacts_as_kafka_does_and_kafka_serves_the_result(kafka: KafkaCluster) -> None:
    node = kafka.nodes[0]
    admin = Admin(kafka.bootstrap)
    admin.create_topic("ours")
    admin.create_topic("theirs", config={"cleanup.policy": "compact", "index.interval.bytes": "0"})
    node.stop()
    ours, theirs = node.data / "ours-0", node.data / "theirs-0"
    run([HISTORY, ours, "compact"])
    run([HISTORY, theirs])
    assert len(records(ours)) < len(records(theirs)) / 3
    assert any(batch["count"] == 0 for batch in batches(ours))
    assert any(batch["delete_horizon"] for batch in batches(ours))
    assert list(ours.glob("*.txnindex"))
    replctl("verify", ours)

    check_with_kafkas_tool(ours)

    # A writer removes the clean marker, without which Kafka would rebuild our indexes.
    indexes = {path: path.read_bytes() for path in ours.glob("*index")}
    replctl("recover", node.data)
    assert {path: path.read_bytes() for path in ours.glob("*index")} == indexes
    node.start()
    assert "Skipping recovery of" in node.process.output()
    checkpoint = node.data / "cleaner-offset-checkpoint"
    wait_until(lambda: "theirs 0 " in checkpoint.read_text(), "Kafka has compacted its copy")
    assert batches(ours) == batches(theirs)
    assert records(ours) == records(theirs)

    admin.wait_for_leader("ours")
    for isolation, flags in (("read_uncommitted", []), ("read_committed", ["--committed"])):
        assert consume(kafka.bootstrap, "ours", isolation=isolation) == [
            (record["offset"], record["value"] and record["value"].encode())
            for record in records(theirs, *flags)
        ]

    node.stop()
    assert check_with_kafkas_tool(theirs) > 0, "the tool doubts Kafka's own empty batches too"
