"""The metadata that a real controller wrote."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from harness.metadata import DRIVER, LOSSES, check_every_level, image
from harness.process import run
from harness.tools import json_lines, replctl

LOG = "kafka-4.4/data/__cluster_metadata-0"
EXPECTED = "kafka-4.4/expected/metadata"


def shaped_like(expected: Any, ours: Any, key: str = "") -> Any:
    """Ours, without the members that the corpus does not list."""
    if isinstance(expected, list):
        return [shaped_like(a, b) for a, b in zip(expected, ours, strict=True)]
    if isinstance(expected, dict) and key not in ("configs", "features"):
        return {name: shaped_like(value, ours[name], name) for name, value in expected.items()}
    return ours


def test_images_are_those_that_kafka_read(corpus: Path) -> None:
    files = sorted((corpus / EXPECTED).glob("*.json"))
    assert len(files) == 4
    for file in files:
        expected = json.loads(file.read_text())
        source = corpus / LOG / ("" if file.stem == "latest" else file.stem)
        assert shaped_like(expected, image(source)) == expected


def test_the_log_alone_leads_to_each_snapshot(corpus: Path, tmp_path: Path) -> None:
    segment = next((corpus / LOG).glob("*.log"))
    (tmp_path / segment.name).write_bytes(segment.read_bytes())
    for snapshot in sorted((corpus / LOG).glob("*.checkpoint"))[1:]:
        loaded = image(snapshot, "--secrets")
        assert image(tmp_path, "--secrets", "--offset", loaded["offset"]) == loaded


def test_every_record_is_listed_and_encodes_to_the_same_bytes(corpus: Path) -> None:
    kinds = re.findall(
        r'payload: {"type":"(\w+)_RECORD"', (corpus / EXPECTED / "log.txt").read_text()
    )
    for file in [*(corpus / LOG).glob("*.checkpoint"), *(corpus / LOG).glob("*.log")]:
        records = json_lines(replctl("meta", "--records", "--json", file).stdout)
        listed = [record["type"] for record in records if not record["control"]]
        assert int(run([DRIVER, "reencode", file]).stdout) == len(listed) > 0
        assert file.suffix != ".log" or listed == kinds


def test_kafka_loads_the_image_at_every_level(corpus: Path, tmp_path: Path) -> None:
    present = set(LOSSES) - {"migration state", "delegation token"}
    check_every_level(max((corpus / LOG).glob("*.checkpoint")), present, tmp_path)
