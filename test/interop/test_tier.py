"""Tiered storage with a real S3 server, Kafka's Java clients and Kafka's brokers."""

from __future__ import annotations

import shutil
from pathlib import Path

import pytest

from harness.clients import Admin, consume, produce
from harness.kafka import KafkaCluster
from harness.process import run, wait_until
from harness.protocol import Client, batch
from harness.relay import Relay, flip_each_object_once
from harness.repld import Repld, RepldBroker, stored_batches
from harness.s3 import SECRET_KEY, Seaweed, s3_environment
from harness.tools import BUILD, REPLCTL, java, json_lines, replctl

LONE_PRODUCER = 9000


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory: pytest.TempPathFactory) -> Seaweed:
    server = Seaweed(tmp_path_factory.mktemp("seaweed"))
    server.make_bucket("tier")
    return server


def read_with_java(address: str) -> dict[str, list[int]]:
    lines = (line.split() for line in run(java("ReadTiered", address)).stdout.splitlines())
    return {name: [int(word) for word in words] for name, *words in lines}


def local_segments(node: Repld) -> list[int]:
    return sorted(int(path.stem) for path in (node.data / "t-0").glob("*.log"))


def test_a_topic_lives_in_s3_through_a_new_leader_and_the_loss_of_every_disk(
    tmp_path: Path, seaweed: Seaweed, full: bool
) -> None:
    segments, segment_bytes = (128, 16 << 20) if full else (24, 1 << 20)
    settings = {
        "segment.bytes": segment_bytes,
        "local.retention.bytes": 4 * segment_bytes,
        "remote.log.manager.task.interval.ms": 200,
    }
    url = "s3://tier/some/prefix"
    leader = Repld(tmp_path / "leader", {**settings, "node.id": 1})
    written = run([BUILD / "tools/write_transactions", leader.data, segments, segment_bytes])
    end, committed, aborted = map(int, written.stdout.split())
    bases = local_segments(leader)
    leader.start("--tier", url, env=seaweed.env)

    def list_tier() -> list[dict[str, int]]:
        return json_lines(run([REPLCTL, "tier", "ls", "--json", url], env=seaweed.env).stdout)

    leader.process.wait_until(
        lambda: len(local_segments(leader)) <= 5 and list_tier()[0]["end_offset"] == bases[-1],
        "every closed segment is in the tier",
    )
    local_start = local_segments(leader)[0]
    assert read_with_java(leader.address) == {
        "read_uncommitted": [committed, aborted],
        "read_committed": [committed, 0],
        "earliest": [0],
        "local": [local_start],
        "tiered": [bases[-1] - 1],
        "pending": [bases[-1]],
        "time": [0],
    }

    # Each keeps all that it copies, so what it holds is what it fetched.
    followers = []
    for number, skips_tiered in ((2, "false"), (3, "true")):
        own = {
            "node.id": number,
            "local.retention.bytes": -1,
            "follower.fetch.last.tiered.offset.enable": skips_tiered,
        }
        follower = Repld(tmp_path / f"follower-{number}", {**settings, **own})
        follower.start("--follow", leader.address, "--tier", url, env=seaweed.env)
        follower.wait_for("end_offset", end, "t")
        followers.append(follower)
    assert [local_segments(node)[0] for node in followers] == [local_start, bases[-1]]
    successor = followers[0]
    assert successor.batches("t") == leader.batches("t")

    leader.kill()
    for node in followers:
        node.stop()
    successor.settings["local.retention.bytes"] = 0
    successor.start("--tier", url, env=seaweed.env)
    with Client(successor.port) as client:
        assert client.produce("t", batch([b"again"], producer=LONE_PRODUCER, sequence=0)) == (0, 0)
        # A fetch comes back empty if the download outlasts remote.fetch.max.wait.ms.
        first = successor.process.wait_until(
            lambda: got if (got := client.fetch("t", 0)).error or got.batches else None,
            "the first segment is read",
        )
    assert (first.error, first.high_watermark, first.batches[0][:8]) == (0, end, bytes(8))
    successor.process.wait_until(lambda: list_tier()[0]["end_offset"] == end, "all is tiered")
    successor.kill()
    for node in (leader, *followers):
        assert SECRET_KEY not in node.process.output()
        shutil.rmtree(node.data)

    cluster = KafkaCluster(tmp_path / "kafka")
    broker = cluster.nodes[0]
    broker.format()
    run([REPLCTL, "tier", "restore", url, broker.data], env=seaweed.env)
    replctl("adopt", broker.data)
    cluster.start()
    served = read_with_java(cluster.bootstrap)
    assert served["read_uncommitted"] == [committed, aborted]
    assert served["read_committed"] == [committed, 0]
    broker.kill()
    shutil.rmtree(broker.data)


def test_a_mirror_is_tiered_and_its_retention_deletes_from_s3(
    tmp_path: Path, seaweed: Seaweed
) -> None:
    source = Repld(tmp_path / "source").start("--topic", "t")
    values = [b"%05d" % number * 200 for number in range(60)]
    produce(source.address, "t", values, config={"batch.num.messages": 1})
    settings = {
        "segment.bytes": 10_000,
        "local.retention.bytes": 10_000,
        "replica.fetch.max.bytes": 5000,
        "remote.log.manager.task.interval.ms": 100,
    }
    flags = ("--mirror", source.address, "--topic", "t", "--tier", "s3://tier/mirror")
    mirror = Repld(tmp_path / "mirror", settings).start(*flags, env=seaweed.env)
    mirror.wait_for("high_watermark", len(values), "t")
    mirror.process.wait_until(lambda: local_segments(mirror)[0] >= 30, "old segments have left")
    assert consume(mirror.address, "t") == list(enumerate(values))
    mirror.stop()

    mirror.settings["retention.bytes"] = 30_000
    mirror.start(*flags, env=seaweed.env)

    def first_segment_start() -> int:
        command = [REPLCTL, "tier", "ls", "--json", "s3://tier/mirror"]
        listed = json_lines(run(command, env=seaweed.env, status=None).stdout)
        return int(listed[0]["segments"][0]["start_offset"]) if listed else 0

    mirror.process.wait_until(lambda: first_segment_start() >= 20, "old objects are deleted")
    mirror.stop()


def test_seaweedfs_refuses_a_bit_flipped_on_the_way(tmp_path: Path, seaweed: Seaweed) -> None:
    node = Repld(tmp_path / "data", {"segment.bytes": 1000, "local.retention.bytes": 0})
    node.settings["remote.log.manager.task.retry.backoff.ms"] = 10
    records = batch([bytes(600)])
    with Relay(seaweed.port, flip_each_object_once()) as relay:
        env = s3_environment(relay.server_port)
        node.start("--topic", "t", "--tier", "s3://tier/flips", env=env)
        with Client(node.port) as client:
            assert [client.produce("t", records).error for _ in range(2)] == [0, 0]
            node.process.wait_until(lambda: local_segments(node)[0] > 0, "a segment has left")
            assert {each.status for each in relay.exchanges if each.flips_a_bit} - {0} == {400}
            served = node.process.wait_until(lambda: client.fetch("t", 0).batches, "it is read")
        node.stop()
    assert served[0][16:] == records[16:]


def test_kafka_decodes_the_record_in_a_commit(tmp_path: Path) -> None:
    node = Repld(tmp_path / "data", {"segment.bytes": 1000})
    node.start("--topic", "t", "--tier", f"file:{tmp_path / 'tier'}")
    with Client(node.port) as client:
        for _ in range(2):
            assert client.produce("t", batch([bytes(300)] * 2)).error == 0
    (commit,) = node.process.wait_until(
        lambda: list((tmp_path / "tier").rglob("[0-9]*-commit-*")), "a segment is copied"
    )
    assert run(java("ReadCommit", commit)).stdout == "t-0 0 1 COPY_SEGMENT_FINISHED true\n"


def test_a_wrong_key_or_bucket_is_an_error_and_not_an_empty_tier(seaweed: Seaweed) -> None:
    wrong = s3_environment(seaweed.port, secret="a-wrong-secret")
    refused = run([REPLCTL, "tier", "ls", "s3://tier"], env=wrong, status=3)
    assert "403 SignatureDoesNotMatch" in refused.stderr
    assert "a-wrong-secret" not in refused.stderr
    missing = run([REPLCTL, "tier", "ls", "s3://absent"], env=seaweed.env, status=3)
    assert "404 NoSuchBucket" in missing.stderr


def test_repld_rebuilds_from_a_java_leader_s_tier_and_joins_the_isr(tmp_path: Path) -> None:
    remote = tmp_path / "remote"
    remote.mkdir()
    plugin = "org.apache.kafka.server.log.remote.storage.LocalTieredStorage"
    tiering = {
        "remote.log.storage.system.enable": "true",
        "remote.log.storage.manager.class.name": plugin,
        "rsm.config.dir": remote,
        "remote.log.metadata.manager.listener.name": "PLAINTEXT",
        "rlmm.config.remote.log.metadata.topic.replication.factor": 1,
        "rlmm.config.remote.log.metadata.topic.min.isr": 1,
        "rlmm.config.remote.log.metadata.topic.num.partitions": 1,
        "remote.log.manager.task.interval.ms": 200,
        "log.retention.check.interval.ms": 200,
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 500,
    }
    cluster = KafkaCluster(tmp_path / "kafka", settings=tiering).start()
    admin = Admin(cluster.bootstrap)
    admin.wait_for_leader("__remote_log_metadata")
    broker = RepldBroker(cluster, 2)
    broker.settings["repl.tier.read.only"] = "true"
    broker.launch("--tier", f"file:{remote}").process.wait_until(
        lambda: 2 in admin.client.list_topics().brokers, "it is unfenced"
    )
    topic = {
        "remote.storage.enable": "true",
        "internal.segment.bytes": 10_000,
        "local.retention.bytes": 20_000,
    }
    admin.create_topic("t", [[1, 2]], topic)
    broker.stop()
    admin.wait_for_isr("t", [1])

    values = [b"%05d" % number * 200 for number in range(100)]
    produce(cluster.bootstrap, "t", values, config={"batch.num.messages": 1})
    leader_log = cluster.nodes[0].data / "t-0"
    wait_until(
        lambda: min(int(path.stem) for path in leader_log.glob("*.log")) >= 50,
        "Kafka has deleted tiered segments",
    )
    broker.launch("--tier", f"file:{remote}").process.wait_until(
        lambda: (state := admin.partition("t")) and set(state.isrs) == {1, 2}, "it joins the ISR"
    )
    copied = stored_batches(broker.data / "t-0")
    assert 0 < len(copied) <= 50
    assert copied[-1] == stored_batches(leader_log)[-1]
    assert (broker.data / "t-0/leader-epoch-checkpoint").read_text().split()[3] == "0"
    assert [path.name for path in remote.iterdir()] == ["kafka-tiered-storage"]
