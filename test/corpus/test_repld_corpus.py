"""repld on directories that Kafka wrote."""

from __future__ import annotations

import re
from pathlib import Path

import pytest

from harness.clients import consume
from harness.process import run, wait_until
from harness.repld import Repld
from harness.tools import BUILD, REPLD, json_lines, writable_copy


@pytest.mark.parametrize("directory", ["kafka-4.4/data", "kafka-2.0"])
def test_the_demo_passes(corpus: Path, tmp_path: Path, directory: str) -> None:
    shown = run([BUILD / "demo", REPLD, tmp_path, corpus / directory]).stdout
    assert re.search(r"All three hold the same [1-9]\d* batches", shown)
    full, idle = re.findall(r"is (\d+) bytes; an idle one in the session is (\d+)", shown)[0]
    assert int(idle) < 64 < int(full)


def test_a_client_reads_what_kafka_read(corpus: Path, tmp_path: Path) -> None:
    node = Repld(writable_copy(corpus / "kafka-4.4/data", tmp_path / "data")).start("--take-over")
    expected = corpus / "kafka-4.4/expected"

    def offsets_in(kind: str, topic: str, partition: int) -> list[int]:
        path = next((expected / kind).glob(f"{topic}-{partition}.*"))
        return [record["offset"] for record in json_lines(path.read_text())]

    def read(topic: str, partition: int, isolation: str = "read_uncommitted") -> list[int]:
        return [offset for offset, _ in consume(node.address, topic, partition, isolation)]

    for topic, partition in [("compacted", 0), ("txn", 0), *(("codecs", i) for i in range(6))]:
        assert read(topic, partition) == offsets_in("records", topic, partition)
    # The transaction that Kafka left open has long timed out. Its abort frees the records after it.
    committed = [*offsets_in("committed", "txn", 0), 667, 668, 669, 670]
    wait_until(lambda: read("txn", 0, "read_committed") == committed, "it is aborted")
    node.stop()
    for path in (corpus / "kafka-4.4/data/__cluster_metadata-0").iterdir():
        assert (node.data / "__cluster_metadata-0" / path.name).read_bytes() == path.read_bytes()
