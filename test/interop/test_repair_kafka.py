"""Kafka starts on a directory that repair has mended, and serves what it should."""

from __future__ import annotations

from pathlib import Path

from confluent_kafka import Producer

from harness.clients import Admin, consume
from harness.kafka import KafkaCluster
from harness.process import PATIENCE_SECONDS
from harness.store import batches_in, findings, flip
from harness.tools import dump, replctl


def abort_and_then_commit(bootstrap: str) -> None:
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": "one", "log_level": 0})
    producer.init_transactions(PATIENCE_SECONDS)
    for value, end in ((b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce("t", value, partition=0)
        producer.flush(PATIENCE_SECONDS)
        end(PATIENCE_SECONDS)


def test_kafka_takes_a_mended_directory_and_hides_what_was_aborted(tmp_path: Path) -> None:
    cluster = KafkaCluster(
        tmp_path, settings={"metadata.log.max.record.bytes.between.snapshots": 2000}
    ).start()
    node = cluster.nodes[0]
    Admin(cluster.bootstrap).create_topic("t")
    abort_and_then_commit(cluster.bootstrap)
    node.process.wait_until(lambda: len(dump(node.data / "t-0", "--batches")) == 4, "it commits")
    # Only a snapshot of Kafka's own can stand in for the start of its metadata log.
    node.process.wait_for_output("Successfully wrote snapshot")
    node.stop()

    identity = node.data / "meta.properties"
    settings = {line for line in identity.read_text().splitlines() if not line.startswith("#")}
    metadata, segment = node.data / "__cluster_metadata-0", node.data / f"t-0/{0:020}.log"
    emptied = [identity, node.data / "t-0/partition.metadata", metadata / "quorum-state"]
    emptied += [metadata / "partition.metadata", metadata / f"{0:020}-{0:010}.checkpoint"]
    for path in emptied:
        path.write_bytes(b"")
    with segment.open("r+b") as file:
        file.seek(batches_in(segment)[1].position)
        file.write(b"\xee" * 78)
    segment.with_suffix(".txnindex").unlink()
    flip(metadata / segment.name, 70)
    named = {each["file"] for each in findings(node.data, 1) if each["severity"] == "damage"}
    assert named == {str(path) for path in [*emptied, segment, metadata / segment.name]}

    replctl("repair", "--apply", node.data, "--cluster-id", cluster.cluster_id)
    assert set(identity.read_text().splitlines()) == settings
    node.start()
    Admin(cluster.bootstrap).wait_for_leader("t")
    assert consume(cluster.bootstrap, "t", isolation="read_committed") == [(2, b"yes")]
