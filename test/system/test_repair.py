"""replctl verify names what stops Kafka, and repair mends it without harming other replicas."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from harness.metadata import control_batch, has_rejoined, image, scripted_log, voters_record
from harness.process import run
from harness.protocol import batch, fill
from harness.repld import Repld
from harness.store import batches_in, events, findings, fingerprint
from harness.tools import dump, replctl

FIRST = f"{0:020}.log"
METADATA = "__cluster_metadata-0"
IDENTITY = "version=1\nnode.id=1\ncluster.id=c\n"
QUORUM_STATE = (
    '{"clusterId":"c","leaderId":9,"leaderEpoch":1,"votedId":-1,"appliedOffset":0,'
    '"currentVoters":[{"voterId":9}],"data_version":0}'
)
# Node 1 is the one replica of "alone", and shares "orders" with node 2.
ALONE = (
    "TOPIC name=alone topic_id=#2;"
    "PARTITION@0 topic_id=#2 partition_id=0 replicas=[1] isr=[1] leader=1"
)


def write_partition(data: Path, topic: str, topic_id: str) -> None:
    (folder := data / f"{topic}-0").mkdir()
    stored = [offset.to_bytes(8, "big") + batch([b"value"])[8:] for offset in range(5)]
    (folder / FIRST).write_bytes(b"".join(stored))
    (folder / "partition.metadata").write_text(f"version: 0\ntopic_id: {topic_id}")


def broker(data: Path, script: str = "") -> Path:
    """The directory of a broker that is no voter, with five records in each partition."""
    data.mkdir()
    (data / "meta.properties").write_text(IDENTITY)
    scripted_log(data / METADATA, "|".join(filter(None, [ALONE, script])))
    (data / METADATA / "quorum-state").write_text(QUORUM_STATE)
    for topic in image(data)["topics"]:
        write_partition(data, topic["name"], topic["id"])
    replctl("repair", "--apply", data)
    return data


@pytest.fixture
def data(tmp_path: Path) -> Path:
    return broker(tmp_path / "data")


def damage(path: Path, status: int = 1) -> list[Any]:
    return [each for each in findings(path, status) if each["severity"] == "damage"]


def edit(path: Path, change: Callable[[bytes], bytes]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(change(path.read_bytes() if path.exists() else b""))


def spoil_batch(segment: Path, index: int) -> None:
    at = batches_in(segment)[index].position + 63
    edit(segment, lambda old: old[:at] + bytes([old[at] ^ 1]) + old[at + 1 :])


def offsets(partition: Path) -> list[int]:
    return [record["offset"] for record in dump(partition)]


UNIQUE = "0" * 32
MENDED: dict[str, tuple[str, Callable[[bytes], bytes]]] = {
    "empty id": ("alone-0/partition.metadata", lambda old: b""),
    "cut id": ("alone-0/partition.metadata", lambda old: old[:-3]),
    "blank after id": ("alone-0/partition.metadata", lambda old: old + b" "),
    "metadata log's id": (f"{METADATA}/partition.metadata", lambda old: b""),
    "empty identity": ("meta.properties", lambda old: b""),
    "cut identity": ("meta.properties", lambda old: old[:18]),
    "marked identity": ("meta.properties", lambda old: b"\xef\xbb\xbf" + old),
    "wide identity": ("meta.properties", lambda old: old.decode().encode("utf-16")),
    "blank line in epochs": ("alone-0/leader-epoch-checkpoint", lambda old: b"0\n0\n\n"),
    "marked watermarks": ("replication-offset-checkpoint", lambda old: b"\xef\xbb\xbf0\n0\n"),
    "empty quorum-state": (f"{METADATA}/quorum-state", lambda old: b""),
    "cut quorum-state": (f"{METADATA}/quorum-state", lambda old: old[:-9]),
    "empty bootstrap": ("bootstrap.checkpoint", lambda old: b""),
    "empty snapshot": (f"{METADATA}/{17:020}-{1:010}.checkpoint", lambda old: b""),
    "misnamed snapshot": (f"{METADATA}/copy.checkpoint", lambda old: b"x"),
    "misnamed segment": ("alone-0/copy.log", lambda old: b"x"),
    "deleted partition": (f"old-0.{UNIQUE}-delete/partition.metadata", lambda old: b""),
}


@pytest.mark.parametrize("name", MENDED)
def test_what_stops_kafka_is_named_and_mended(data: Path, name: str) -> None:
    file, change = MENDED[name]
    ids = fingerprint(data, "*.metadata")
    edit(data / file, change)
    before = fingerprint(data)
    assert [each["file"] for each in damage(data)] == [str(data / file)]
    replctl("repair", data, status=1)
    assert fingerprint(data) == before
    replctl("repair", "--apply", data)
    assert damage(data, status=0) == []
    assert ids.items() <= fingerprint(data, "*.metadata").items()
    assert {*IDENTITY.split()} <= {*(data / "meta.properties").read_text().split()}
    assert offsets(data / "alone-0") == [0, 1, 2, 3, 4]


def test_a_lost_topic_id_is_put_back(data: Path, tmp_path: Path) -> None:
    file = data / "alone-0/partition.metadata"
    whole = file.read_bytes()
    file.unlink()
    (data / "alone-0/repl.resume").unlink()
    assert "stray" in damage(data)[0]["message"]
    (data / METADATA).rename(tmp_path / METADATA)
    file.touch()
    replctl("repair", "--apply", data, status=1)
    replctl("repair", "--apply", data, "--metadata", tmp_path)
    assert file.read_bytes() == whole


def test_an_identity_that_nothing_gives_is_asked_for(tmp_path: Path) -> None:
    write_partition(tmp_path, "t", "A" * 21 + "w")
    (file := tmp_path / "meta.properties").touch()
    assert "cluster id and the node id" in replctl("repair", "--apply", tmp_path, status=1).stdout
    replctl("repair", "--apply", tmp_path, "--cluster-id", "c", "--node-id", 1)
    assert file.read_text() == IDENTITY


def test_what_only_a_person_can_settle_is_named(data: Path, tmp_path: Path) -> None:
    for name in ("lost+found", f"a-0.{UNIQUE}-future", f"a-0.{'1' * 32}-future"):
        (data / name).mkdir()
    assert [(each["kind"], each["remedy"]) for each in damage(data)] == [
        ("duplicate", None),
        ("foreign", None),
    ]
    first, second = tmp_path / "first", tmp_path / "second"
    for folder, letter in ((first, "B"), (second, "C")):
        folder.mkdir()
        (folder / "meta.properties").write_text(f"{IDENTITY}directory.id={letter * 21}A\n")
        write_partition(folder, "t", "A" * 21 + "w")
        replctl("verify", folder)
    assert "is the same partition" in replctl("verify", first, second, status=1).stdout


def test_a_metadata_log_that_does_not_replay_is_damage(tmp_path: Path) -> None:
    (tmp_path / "meta.properties").write_text(IDENTITY)
    scripted_log(tmp_path / METADATA, "BROKER_REGISTRATION_CHANGE broker_id=3 fenced=1")
    cause = replctl("meta", tmp_path, status=1).stderr.strip().removeprefix("replctl: ")
    assert "broker 3 is not registered" in cause
    for path in (tmp_path, tmp_path / METADATA):
        assert [each["message"].endswith(cause) for each in damage(path)] == [True]


def test_a_snapshot_that_the_log_cannot_replace_stays(data: Path) -> None:
    (snapshot := data / METADATA / f"{18:020}-{1:010}.checkpoint").touch()
    replctl("repair", "--apply", data, status=1)
    assert snapshot.exists()


def test_a_voters_log_and_vote_are_not_given_up(data: Path) -> None:
    segment, state = data / METADATA / FIRST, data / METADATA / "quorum-state"
    edit(segment, lambda old: old + control_batch(17, 6, voters_record([1, 2, 3])))
    state.write_text("")
    assert "vote twice" in replctl("repair", "--apply", data, status=1).stdout
    state.write_text(QUORUM_STATE.replace(":9}", ':1},{"voterId":2}'))
    spoil_batch(segment, 1)
    before = segment.read_bytes()
    for flags in ([], ["--cut"], ["--salvage"]):
        replctl("repair", "--apply", data, *flags, status=1)
        assert segment.read_bytes() == before


@pytest.mark.parametrize("snapshot_end", [15, 17, 18])
def test_damage_below_a_snapshot_costs_a_voter_nothing(data: Path, snapshot_end: int) -> None:
    log = data / METADATA
    edit(log / FIRST, lambda old: old + control_batch(17, 6, voters_record([1, 2, 3])))
    (log / "quorum-state").unlink()
    replctl("meta", log, "--offset", snapshot_end - 1, "--write", log)
    whole = image(data)
    spoil_batch(log / FIRST, 0)
    assert "at its snapshot" in replctl("repair", "--apply", data).stdout
    assert [file.name for file in log.glob("*.log")] == [f"{snapshot_end:020}.log"]
    assert image(data) == whole
    assert findings(data) == []


def test_the_metadata_log_is_mended_or_fetched_again(data: Path) -> None:
    segment = data / METADATA / FIRST
    whole, second = segment.read_bytes(), batches_in(segment)[1].position
    edit(segment, lambda old: old[: second + 9] + b"\x01" + old[second + 10 :])
    replctl("repair", "--apply", data)
    assert segment.read_bytes() == whole
    spoil_batch(segment, 1)
    assert "no voter" in replctl("repair", "--apply", data).stdout
    assert segment.read_bytes() == whole[:second]


@pytest.mark.parametrize(
    ("topic", "isr", "flags", "left"),
    [
        ("orders", "[1,2]", [], [0, 1]),
        ("orders", "[2]", [], [0, 1]),
        ("orders", "[1,2]", ["--salvage"], [0, 1, 3, 4]),
        ("alone", "[1,2]", [], [0, 1, 3, 4]),
        ("orders", "[1]", [], None),
        ("orders", "[1]", ["--cut"], [0, 1]),
    ],
)
def test_a_brokers_log_is_cut_where_another_replica_is_in_sync(
    tmp_path: Path, topic: str, isr: str, flags: list[str], left: list[int] | None
) -> None:
    change = f"PARTITION_CHANGE topic_id=#1 partition_id=0 isr={isr} eligible_leader_replicas=[]"
    partition = broker(tmp_path / "data", change) / f"{topic}-0"
    spoil_batch(partition / FIRST, 2)
    before = (partition / FIRST).read_bytes()
    assert events("verify", partition, status=1)[-1]["records"] == 4
    said = replctl("repair", "--apply", partition, *flags, status=0 if left else 1).stdout
    if left is None:
        assert "only this replica is in sync" in said
        assert (partition / FIRST).read_bytes() == before
        return
    assert offsets(partition) == left
    assert ("another replica is in sync" in said) == (left == [0, 1] and isr != "[1]")
    files = [partition / FIRST, *partition.glob("repl.removed.*")]
    assert sum(file.stat().st_size for file in files) == len(before)


@pytest.mark.parametrize("victim", ["leader", "follower", "mirror"])
def test_a_cut_node_gets_its_records_back_and_does_not_lead(tmp_path: Path, victim: str) -> None:
    leader = Repld(tmp_path / "leader").start("--topic", "t")
    role = ["--mirror" if victim == "mirror" else "--follow"]
    topics = ["--topic", "t"] if victim == "mirror" else []
    copy = Repld(tmp_path / "copy").start(*role, leader.address, *topics)
    fill(leader.port, "t", batch([b"value"]), 50)
    copy.wait_for("end_offset", 50, "t")
    in_sync = 1 if victim == "mirror" else 2
    copy.wait_for("in_sync_replicas", in_sync, "t")
    leader.stop()
    copy.stop()
    whole = leader.batches("t")
    cut, good = (leader, copy) if victim == "leader" else (copy, leader)
    spoil_batch(cut.data / "t-0" / FIRST, 10)
    assert "fill a hole" in replctl("repair", "--apply", cut.data).stdout
    assert cut.batches("t") == whole[:10]
    if victim != "mirror":
        assert "a repair has cut" in run(cut.command(), status=3).stderr
    before = image(good.data)["offset"] if victim == "follower" else None
    good.start()
    cut.start(*role, good.address, *topics)
    cut.wait_for("end_offset", 50, "t")
    if before is not None:
        good.process.wait_until(
            lambda: has_rejoined(good.data, before), "the follower is in sync anew"
        )
    cut.wait_for("in_sync_replicas", in_sync, "t")
    good.stop()
    cut.stop()
    assert cut.batches("t") == good.batches("t") == whole
    if victim != "mirror":
        cut.start().stop()


def test_a_topics_name_in_a_brokers_file_expires_nothing(tmp_path: Path) -> None:
    (file := tmp_path / "server.properties").write_text("retention.ms=1\nlog.retention.hours=-1\n")
    node = Repld(tmp_path / "data", {"log.retention.check.interval.ms": 10, "segment.bytes": 200})
    node.start("--config", file, "--topic", "t")
    fill(node.port, "t", batch([b"value"]), 20)
    node.stop()
    assert "line 1 is ignored, as Kafka ignores it" in node.process.output()
    assert len(node.batches("t")) == 20
    other = file.rename(tmp_path / "repld.properties")
    assert "different values" in run(node.command("--config", other), status=2).stderr
