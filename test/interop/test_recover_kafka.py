"""A real broker and librepl take turns on one data directory."""

from __future__ import annotations

import itertools
import os
import re
import shutil
import struct
from pathlib import Path
from typing import Any

import pytest
from confluent_kafka import Producer

from harness.clients import Admin, consume, produce
from harness.kafka import KafkaCluster, KafkaNode
from harness.process import PATIENCE_SECONDS, run
from harness.repld import Repld
from harness.store import DRIVER, MARKER, batches_in, events, findings, fingerprint, flip
from harness.tools import dump, java, replctl

PARTITIONS = 3
MANY_PARTITIONS = 8


@pytest.fixture
def kafka(tmp_path: Path) -> KafkaCluster:
    """A broker for one test, which may register again soon after it is killed."""
    settings = {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}
    return KafkaCluster(tmp_path, settings=settings).start()


def start_without_recovery(node: KafkaNode) -> None:
    node.start()
    output = node.process.output()
    assert "Skipping recovery of" in output
    scans = re.findall(r".*(?:Recovering unflushed segment|Could not find offset index).*", output)
    assert [line for line in scans if "__cluster_metadata" not in line] == []


def kill_under_load(
    node: KafkaNode | Repld, acknowledged_count: int, partitions: int = PARTITIONS
) -> dict[tuple[int, int], bytes]:
    """Returns the acknowledged values by partition and offset."""
    acknowledged: dict[tuple[int, int], bytes] = {}

    def note(error: object, message: Any) -> None:
        if error is None:
            acknowledged[message.partition(), message.offset()] = message.value()

    settings = {"bootstrap.servers": node.address, "enable.idempotence": True, "log_level": 0}
    producer = Producer({**settings, "batch.size": 16384})
    for number in itertools.count():
        producer.produce(
            "load", b"%0500d" % number, partition=number % partitions, on_delivery=note
        )
        producer.poll(PATIENCE_SECONDS if len(producer) > 5000 else 0)
        if len(acknowledged) >= acknowledged_count:
            break
    node.kill()
    producer.purge()
    producer.flush(PATIENCE_SECONDS)
    return acknowledged


def test_kafka_killed_under_load_restarts_without_recovery(kafka: KafkaCluster, full: bool) -> None:
    node = kafka.nodes[0]
    admin = Admin(kafka.bootstrap)
    admin.create_topic("load", [[1]] * PARTITIONS, {"segment.bytes": 1 << 20})
    admin.create_topic("sparse", config={"preallocate": "true", "segment.bytes": 1 << 20})
    admin.create_topic("txn")
    produce(kafka.bootstrap, "sparse", [b"only"])
    writer = Producer({"bootstrap.servers": node.address, "transactional.id": "t", "log_level": 0})
    writer.init_transactions(PATIENCE_SECONDS)
    for value, end in ((b"no", writer.abort_transaction), (b"yes", writer.commit_transaction)):
        writer.begin_transaction()
        writer.produce("txn", value)
        writer.flush(PATIENCE_SECONDS)
        end(PATIENCE_SECONDS)

    assert "locked" in replctl("recover", node.data, status=3).stderr
    assert "locked" in replctl("repair", "--apply", node.data, status=3).stderr
    replctl("verify", node.data)

    acknowledged = kill_under_load(node, 500_000 if full else 20_000)
    with max(node.data.glob("load-0/*.log")).open("ab") as log:
        log.write(b"\0\0\0\0\0\0\0\1 a torn batch")
    replctl("verify", node.data)
    assert events("recover", "--threads", 2, node.data)[-1]["bytes_cut"] > 0
    assert [one for one in findings(node.data) if "__cluster_metadata" not in one["file"]] == []

    start_without_recovery(node)
    for partition in range(PARTITIONS):
        admin.wait_for_leader("load", partition)
        (last,) = produce(kafka.bootstrap, "load", [b"after"], partition)
        served = dict(consume(kafka.bootstrap, "load", partition))
        assert list(served) == list(range(last + 1))
        assert all(served[at] == value for (p, at), value in acknowledged.items() if p == partition)
    assert consume(kafka.bootstrap, "sparse") == [(0, b"only")]
    assert consume(kafka.bootstrap, "txn", isolation="read_committed") == [(2, b"yes")]


def lose_unsynced_tails(data: Path) -> int:
    """Cuts each log back to its own last sync, as a power cut may. Returns the bytes lost."""
    lost = 0
    for partition in data.glob("load-*"):
        if not (hints := partition / "repl.hints").exists():
            continue
        (recorded,) = struct.unpack_from(">I", (partition / "repl.resume").read_bytes(), 74)
        (hinted,) = struct.unpack_from(">I", hints.read_bytes().ljust(64, b"\0"), 30)
        synced = max(recorded, hinted)  # The positions of two anchors; see librepl-files(5).
        (segment,) = partition.glob("*.log")
        lost += segment.stat().st_size - synced
        os.truncate(segment, synced)
    return lost


def test_kafka_serves_what_only_the_journal_held_and_a_stale_one_changes_nothing(
    kafka: KafkaCluster, tmp_path: Path
) -> None:
    node = kafka.nodes[0]
    admin = Admin(kafka.bootstrap)
    admin.create_topic("load", [[1]] * MANY_PARTITIONS)
    node.stop()
    server = Repld(node.data).start("--take-over", "--set", "node.id=1")
    acknowledged = kill_under_load(server, 20_000, MANY_PARTITIONS)
    crashed = Path(shutil.copytree(node.data, tmp_path / "crashed"))
    assert lose_unsynced_tails(node.data) > 0
    assert "journaled" in [found["kind"] for found in findings(node.data)]
    assert dump(node.data / "repl.journal.0", "--max", 1)
    assert events("recover", node.data)[-1]["journal_bytes_restored"] > 0
    assert list(node.data.glob("repl.journal.*")) == []

    start_without_recovery(node)
    for partition in range(MANY_PARTITIONS):
        admin.wait_for_leader("load", partition)
        served = dict(consume(kafka.bootstrap, "load", partition))
        assert all(served[at] == value for (p, at), value in acknowledged.items() if p == partition)
    node.stop()

    # This time Kafka gets the directory first, and writes where the journal's entries belong.
    shutil.rmtree(node.data)
    crashed.rename(node.data)
    lose_unsynced_tails(node.data)
    node.start()
    for partition in range(0, MANY_PARTITIONS, 4):
        admin.wait_for_leader("load", partition)
        produce(kafka.bootstrap, "load", [b"after"], partition)
    node.kill()
    before = fingerprint(node.data, "load-*/*.log")
    assert before and (node.data / "repl.journal.0").exists()
    assert events("recover", node.data)[-1]["journal_bytes_restored"] == 0
    assert fingerprint(node.data, "load-*/*.log") == before


def test_kafka_serves_what_librepl_wrote_and_repaired(kafka: KafkaCluster) -> None:
    node = kafka.nodes[0]
    admin = Admin(kafka.bootstrap)
    admin.create_topic("written")
    admin.create_topic("mended")
    values = [b"%0200d" % number for number in range(300)]
    produce(kafka.bootstrap, "mended", values, config={"batch.num.messages": 10})
    node.stop()

    holder = Repld(node.data).start("--take-over", "--set", "node.id=1")
    node.launch()
    assert node.process.wait() != 0
    assert "Failed to acquire lock" in node.process.output()
    holder.stop()

    run([DRIVER, "history", node.data, "written"])
    written = dump(node.data / "written-0")
    assert len(written) < 600 and written[-1]["offset"] == 1199
    segment = node.data / "mended-0/00000000000000000000.log"
    lost = batches_in(segment)[5]
    flip(segment, lost.position + 100)
    replctl("repair", "--apply", node.data)
    assert (node.data / MARKER).read_bytes() == b""

    files = [path for name in ("written-0", "mended-0") for path in (node.data / name).glob("0*")]
    tool = java("org.apache.kafka.tools.DumpLogSegments", "--files", ",".join(map(str, files)))
    report = run(tool)
    assert report.stdout.count("isvalid: true") > len(written) / 2
    faults = r"isvalid: false|[Mm]ismatch|[Oo]ut of order|invalid bytes|Exception"
    assert re.findall(faults, report.stdout + report.stderr) == []

    start_without_recovery(node)
    admin.wait_for_leader("written")
    assert consume(kafka.bootstrap, "written") == [
        (record["offset"], record["value"].encode()) for record in written
    ]
    assert consume(kafka.bootstrap, "mended") == [
        (at, value) for at, value in enumerate(values) if not lost.first <= at <= lost.last
    ]


def test_what_kafka_expires_compacts_and_deletes_in_between_is_no_damage(tmp_path: Path) -> None:
    idle = {"log.retention.check.interval.ms": 10**9, "log.cleaner.backoff.ms": 10**9}
    kafka = KafkaCluster(tmp_path, settings=idle).start()
    node = kafka.nodes[0]
    admin = Admin(kafka.bootstrap)
    small = {"internal.segment.bytes": 2000}
    admin.create_topic("expired", config={**small, "retention.bytes": 6000})
    admin.create_topic("compacted", config={**small, "cleanup.policy": "compact"})
    admin.create_topic("deleted", config=small)
    producer = Producer({"bootstrap.servers": node.address, "batch.num.messages": 1})
    for topic, number in itertools.product(("expired", "compacted", "deleted"), range(60)):
        producer.produce(topic, b"%0200d" % number, b"key")
    assert producer.flush(PATIENCE_SECONDS) == 0
    node.stop()
    Repld(node.data).start("--take-over", "--set", "node.id=1").stop()
    assert len(list(node.data.glob("*/repl.segments.deleted"))) == 3

    node.settings = dict.fromkeys([*idle, "log.initial.task.delay.ms"], 100)
    node.start()
    assert list(node.data.glob("*/repl.segments.deleted")) == []
    admin.result(admin.client.delete_topics(["deleted"])["deleted"])
    cleaned = node.data / "cleaner-offset-checkpoint"
    node.process.wait_until(
        lambda: (
            not (node.data / f"expired-0/{0:020}.log").exists()
            and not (node.data / "deleted-0").exists()
            and "compacted" in cleaned.read_text()
        ),
        "it has expired, deleted and compacted",
    )
    node.kill()
    replctl("verify", node.data)
    replctl("recover", node.data)
    replctl("verify", node.data)

    min(node.data.glob("expired-0/*.log")).unlink()
    assert "gap" in [found["kind"] for found in findings(node.data, status=1)]
