"""verify, recover and repair on directories that real brokers wrote."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from harness.store import MARKER, batches_in, events, findings, fingerprint, flip
from harness.tools import dump, replctl, writable_copy

DIRECTORIES = ["kafka-0.8/data", "kafka-2.0", "kafka-3.4", "kafka-4.4/data", "segments"]
METADATA_LOG = "__cluster_metadata-0"


def unclean_copy(source: Path, target: Path) -> Path:
    writable_copy(source, target)
    (target / MARKER).unlink(missing_ok=True)
    return target


def entries(checkpoint: Path) -> set[str]:
    return set(checkpoint.read_text().splitlines()[2:])


@pytest.mark.parametrize("name", DIRECTORIES)
def test_every_directory_and_partition_verifies(corpus: Path, name: str) -> None:
    summary = events("verify", corpus / name)[-1]
    assert summary["damaged"] == 0 and summary["records"] > 0
    partitions = sorted({path.parent for path in (corpus / name).glob("*/*.log")})
    assert summary["partitions"] == len(partitions)
    replctl("verify", *partitions)
    replctl("verify", *sorted((corpus / name).glob("*/00000*")))


def test_a_clean_directory_of_the_present_release_has_no_finding(corpus: Path) -> None:
    assert findings(corpus / "kafka-4.4/data") == []


@pytest.mark.parametrize("name", DIRECTORIES)
def test_recovery_changes_no_record_and_leaves_nothing_to_note(
    corpus: Path, tmp_path: Path, name: str
) -> None:
    data = unclean_copy(corpus / name, tmp_path / "data")
    if name == "kafka-3.4":
        for log in data.glob("*/*.log"):
            for ending, size in ((".index", 10485760), (".timeindex", 10485756)):
                log.with_suffix(ending).touch()
                os.truncate(log.with_suffix(ending), size)
    replctl("recover", data)
    assert (data / MARKER).read_bytes() == b""
    assert fingerprint(data, "*.log") == fingerprint(corpus / name, "*.log")
    assert findings(data) == []


def test_derived_files_are_rebuilt_as_kafka_wrote_them(corpus: Path, tmp_path: Path) -> None:
    source = corpus / "kafka-4.4/data"
    data = unclean_copy(source, tmp_path / "data")
    for pattern in ("*.*index", "*.snapshot", "leader-epoch-checkpoint"):
        for path in data.glob(f"[!_]*/{pattern}"):
            path.unlink()
    replctl("recover", data)
    assert findings(data) == []
    aborts = fingerprint(source / "txn-0", "*.txnindex")
    assert aborts and fingerprint(data / "txn-0", "*.txnindex") == aborts
    assert fingerprint(data / METADATA_LOG) == fingerprint(source / METADATA_LOG)
    assert (data / "txn-0/00000000000000000671.snapshot").exists()
    for checkpoint in source.glob("*-checkpoint"):
        assert entries(data / checkpoint.name) == entries(checkpoint)


def test_files_as_people_have_them_give_the_same_result(corpus: Path, tmp_path: Path) -> None:
    source = corpus / "kafka-4.4/data"
    data = unclean_copy(source, tmp_path / "data")
    for pattern in ("*-checkpoint", "meta.properties", "partition.metadata"):
        for path in data.rglob(pattern):
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    (data / "replication-offset-checkpoint").write_bytes(b"")
    os.truncate(max(data.glob("codecs-0/*.log")), 1 << 20)
    for name in ("lost+found", f"old-0.{'a' * 32}-delete", f"lost-0.{'b' * 32}-stray"):
        (data / name).mkdir()
        (data / name / "00000000000000000000.log").write_text("junk")
    (data / "codecs-1/.DS_Store").write_text("junk")
    (data / "codecs-2").rename(tmp_path / "elsewhere")
    (data / "codecs-2").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "link").symlink_to(data)

    expected = events("verify", source)[-1]["records"]
    assert events("verify", f"{tmp_path}/link/", status=1)[-1]["records"] == expected
    replctl("recover", f"{tmp_path}/link/")
    # Kafka does not read checkpoints in that form, and does not start beside lost+found.
    assert {finding["kind"] for finding in findings(data, 1)} >= {"bad-epochs", "foreign"}
    replctl("repair", "--apply", data, status=1)
    assert [finding["kind"] for finding in findings(data, 1)] == ["foreign"]
    assert events("verify", data, status=1)[-1]["records"] == expected
    assert fingerprint(data / "codecs-0", "*.log") == fingerprint(source / "codecs-0", "*.log")


@pytest.mark.parametrize("partition", ["codecs-1", "codecs-4", "compacted-0", "txn-0"])
def test_a_flipped_byte_costs_one_batch(corpus: Path, tmp_path: Path, partition: str) -> None:
    data = unclean_copy(corpus / "kafka-4.4/data", tmp_path / "data")
    before = dump(data / partition)
    segment = max((data / partition).glob("*.log"), key=lambda path: path.stat().st_size)
    candidates = [batch for batch in batches_in(segment) if batch.size > 100]
    lost = candidates[len(candidates) // 2]
    flip(segment, lost.position + 90)
    damaged = fingerprint(data, "*.log")

    (finding,) = findings(data, status=1)
    assert (finding["file"], finding["position"]) == (str(segment), lost.position)
    assert finding["first_offset"] <= lost.first and finding["last_offset"] >= lost.last
    replctl("recover", data, status=None)
    assert fingerprint(data, "*.log") == damaged
    replctl("repair", "--apply", data)
    assert findings(data) == []
    assert dump(data / partition) == [
        record for record in before if not lost.first <= record["offset"] <= lost.last
    ]


def test_a_damaged_batch_of_magic_0_is_removed(corpus: Path, tmp_path: Path) -> None:
    partition = writable_copy(corpus / "kafka-0.8/data/numbers-0", tmp_path / "numbers-0")
    before = dump(partition)
    segment = min(partition.glob("*.log"))
    flip(segment, segment.stat().st_size // 2)
    replctl("repair", "--apply", partition)
    after = dump(partition)
    assert len(after) == len(before) - 1 and all(record in before for record in after[:50])


def test_damage_to_the_metadata_log_is_mended_from_an_older_snapshot(
    corpus: Path, tmp_path: Path
) -> None:
    data = writable_copy(corpus / "kafka-4.4/data", tmp_path / "data")
    snapshot = max((data / METADATA_LOG).glob("*.checkpoint"))
    segment = data / METADATA_LOG / "00000000000000000000.log"
    whole = replctl("meta", data).stdout
    flip(snapshot, 300)
    flip(segment, 300)
    assert {finding["file"] for finding in findings(data, 1)} == {str(snapshot), str(segment)}
    replctl("verify", snapshot, status=1)
    replctl("repair", "--apply", data)
    assert findings(data) == []
    assert replctl("meta", data).stdout == whole
