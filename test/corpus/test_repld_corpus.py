"""repld on directories that Kafka wrote."""

from __future__ import annotations

import re
from pathlib import Path

import pytest

from harness.clients import consume
from harness.process import run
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
    cases = [("committed", "txn", 0), ("records", "compacted", 0), ("records", "txn", 0)]
    for kind, topic, partition in cases + [("records", "codecs", index) for index in range(6)]:
        path = next((expected / kind).glob(f"{topic}-{partition}.*"))
        isolation = "read_committed" if kind == "committed" else "read_uncommitted"
        offsets = [offset for offset, _ in consume(node.address, topic, partition, isolation)]
        assert offsets == [record["offset"] for record in json_lines(path.read_text())]
    node.stop()
    for path in (corpus / "kafka-4.4/data/__cluster_metadata-0").iterdir():
        assert (node.data / "__cluster_metadata-0" / path.name).read_bytes() == path.read_bytes()
