"""The observer and cluster membership against three real controllers."""

from __future__ import annotations

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from confluent_kafka.admin import _acl, _resource

from harness.clients import Admin
from harness.kafka import KafkaCluster, KafkaNode, random_id, write_properties
from harness.process import Process, free_port, wait_until
from harness.protocol import request, string
from harness.tools import BUILD, REPLCTL, json_lines, replctl

CREATE_TOPICS = 19
STALE_PARTITION_EPOCH = 95
SETTINGS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 5000,
    "super.users": "User:ANONYMOUS",
    "metadata.log.max.record.bytes.between.snapshots": 2048,
}


def start_quorum(home: Path) -> KafkaCluster:
    roles = ["broker,controller", "controller", "controller"]
    return KafkaCluster(home, roles, SETTINGS).start()


@pytest.fixture(scope="module")
def quorum(tmp_path_factory: pytest.TempPathFactory) -> KafkaCluster:
    return start_quorum(tmp_path_factory.mktemp("quorum"))


def live_image(quorum: KafkaCluster) -> Any:
    command = ["meta", "--json", "--controller", quorum.voters, "--timeout-ms", 60_000]
    return json_lines(replctl(*command).stdout)[0]


def leader_of(quorum: KafkaCluster) -> KafkaNode:
    paths = [node.data / "__cluster_metadata-0/quorum-state" for node in quorum.controllers]

    def agreed() -> int:
        newest = max((json_lines(path.read_text())[0] for path in paths), key=epoch_of)
        return max(int(newest["leaderId"]), 0)

    def epoch_of(state: Any) -> int:
        return int(state["leaderEpoch"])

    return quorum.nodes[wait_until(agreed, "the quorum has a leader") - 1]


class Member:
    """A run of join_cluster on a directory that Kafka could take over."""

    def __init__(
        self, cluster: KafkaCluster, home: Path, node_id: int, *words: str, cluster_id: str = ""
    ) -> None:
        self.data = home / "data"
        self.data.mkdir(parents=True)
        identity = {"cluster.id": cluster_id or cluster.cluster_id, "directory.id": random_id()}
        write_properties(
            self.data / "meta.properties", {**identity, "node.id": node_id, "version": 1}
        )
        self.command = [
            BUILD / "tools/join_cluster",
            self.data,
            *identity.values(),
            f"node.id={node_id}",
            f"controller.quorum.voters={cluster.voters}",
            "broker.heartbeat.interval.ms=200",
            "controller.quorum.fetch.max.bytes=700",
            *words,
        ]
        self.start()

    def start(self) -> None:
        self.process = Process(self.command, self.data.parent / "member.log")

    def stop(self) -> None:
        assert self.process.stop() == 0
        assert "state stopped" in self.process.output()
        assert "in time" not in self.process.output()

    def refusal(self) -> str:
        assert self.process.wait() == 1
        assert [path.name for path in self.data.iterdir()] == ["meta.properties"]
        return self.process.output().splitlines()[-1]


def watch(quorum: KafkaCluster, log: Path) -> Callable[..., Any]:
    """Starts watching. The result waits for a change with the given members, and returns it."""
    watcher = Process([REPLCTL, "meta", "--json", "--watch", "--controller", quorum.voters], log)
    watcher.wait_for_output('"topics"')

    def change(text: str = "", **members: object) -> Any:
        def find() -> Any:
            lines = [line for line in watcher.output().split("\n")[:-1] if line.startswith("{")]
            seen = json_lines("\n".join(line for line in lines if text in line))
            return next((item for item in seen if members.items() <= item.items()), None)

        return watcher.wait_until(find, f"it shows {members} {text}")

    return change


def test_the_observer_tracks_changes_through_a_leader_kill(tmp_path: Path) -> None:
    # Not the shared quorum: the node that this test restarts ends with the test.
    quorum = start_quorum(tmp_path / "quorum")
    change = watch(quorum, tmp_path / "watch.log")
    member = Member(quorum, tmp_path / "member", 20)
    member.process.wait_for_output("state active")
    admin = Admin(quorum.bootstrap)
    admin.create_topic("before", [[1]] * 20, {"retention.ms": 1234567})
    change(action="added", kind="partition", topic="before", partition=19)
    change("1234567", action="added", kind="config")
    acl = _acl.AclBinding(
        _resource.ResourceType.TOPIC,
        "before",
        _resource.ResourcePatternType.LITERAL,
        "User:alice",
        "*",
        _acl.AclOperation.READ,
        _acl.AclPermissionType.ALLOW,
    )
    admin.result(admin.client.create_acls([acl])[acl])
    change("User:alice", action="added")

    epoch = live_image(quorum)["epoch"]
    leader = leader_of(quorum)
    leader.kill()
    wait_until(lambda: live_image(quorum)["epoch"] > epoch, "a new leader has committed")
    member.stop()
    change('"fenced":true', action="changed")
    leader.start()
    admin.result(admin.client.delete_topics(["before"])["before"])
    admin.create_topic("after")
    change(action="removed", kind="topic", topic="before")
    change(action="added", kind="topic", topic="after")

    # With a snapshot there, a fetch from offset 0 is answered with that in place of the log.
    directory = leader_of(quorum).data / "__cluster_metadata-0"
    wait_until(lambda: len(list(directory.glob("*.checkpoint"))) > 1, "there is a snapshot")
    live = live_image(quorum)
    stored = replctl("meta", "--json", "--offset", live["offset"], directory)
    assert live == json_lines(stored.stdout)[0]
    assert "after" in [topic["name"] for topic in live["topics"]]
    assert len(live["acls"]) == 1


def create_topic_request(name: str, replicas: list[int]) -> str:
    assignment = struct.pack(f">iii{len(replicas)}i", 1, 0, len(replicas), *replicas)
    topic = string(name) + struct.pack(">ih", -1, -1) + assignment + struct.pack(">i", 0)
    body = struct.pack(">i", 1) + topic + struct.pack(">i?", 30_000, False)
    return request(CREATE_TOPICS, 4, body, correlation=77)[4:].hex()


def test_a_member_lives_a_brokers_life_and_leaves_kafka_its_directory(
    quorum: KafkaCluster, tmp_path: Path
) -> None:
    Admin(quorum.bootstrap).create_topic("filler", [[1]] * 30)
    directory = leader_of(quorum).data / "__cluster_metadata-0"
    wait_until(lambda: len(list(directory.glob("*.checkpoint"))) > 1, "there is a snapshot")
    follower = Member(quorum, tmp_path / "follower", 12)
    follower.process.wait_for_output("state active")
    assert "after 0 downloads" not in follower.process.output()
    own_snapshots = "metadata.log.max.record.bytes.between.snapshots=100"
    forward = "forward:" + create_topic_request("members", [11, 12])
    leader = Member(quorum, tmp_path / "leader", 11, own_snapshots, forward)

    response = leader.process.wait_for_output(r"forwarded: error 0, response (\w+)\n")[1]
    created = struct.pack(">iii", 77, 0, 1) + string("members") + struct.pack(">h", 0)
    assert response.startswith(created.hex())
    leader.process.wait_for_output("verdict on epoch 0: error 0, 1 in sync")
    leader.process.wait_for_output(f"verdict on epoch 0: error {STALE_PARTITION_EPOCH},")
    blocks = [
        int(member.process.wait_for_output(r"producer ids: error 0, 1000 from (\d+)\n")[1])
        for member in (leader, follower)
    ]
    assert abs(blocks[0] - blocks[1]) >= 1000
    image = live_image(quorum)
    members = next(topic for topic in image["topics"] if topic["name"] == "members")
    assert members["partitions"][0]["isr"] == [11]

    leader.stop()
    leader.command.remove(forward)
    leader.start()
    leader.process.wait_for_output("state active")
    assert f"{len(image['topics'])} topics, after 0 downloads" in leader.process.output()
    leader.stop()
    follower.stop()
    assert all(broker["fenced"] for broker in live_image(quorum)["brokers"] if broker["id"] > 10)

    newest = max(leader.data.glob("__cluster_metadata-0/*.checkpoint"))
    successor = quorum.add(11)
    successor.data = leader.data
    successor.start()
    assert Admin(successor.address).wait_for_leader("members") == 11
    assert f"handleLoadSnapshot({newest.stem})" in successor.process.output()
    assert "Fetching snapshot" not in successor.process.output()


def test_a_refused_member_names_the_cause_and_touches_nothing(
    quorum: KafkaCluster, tmp_path: Path
) -> None:
    brief = "initial.broker.registration.timeout.ms=3000"
    stranger = Member(quorum, tmp_path / "stranger", 30, cluster_id=random_id())
    voter = Member(quorum, tmp_path / "voter", 2)
    duplicate = Member(quorum, tmp_path / "duplicate", 31)
    duplicate.process.wait_for_output("state active")
    twin = Member(quorum, tmp_path / "twin", 31, brief)
    nowhere = f"controller.quorum.bootstrap.servers=127.0.0.1:{free_port()}"
    lost = Member(quorum, tmp_path / "lost", 32, brief, nowhere)
    assert "the controller's cluster id is not" in stranger.refusal()
    assert "node.id 2 is the id of a controller" in voter.refusal()
    assert "node.id 31 is in use by another broker" in twin.refusal()
    assert "cannot reach the controller quorum: 127.0.0.1:" in lost.refusal()
    duplicate.stop()


def test_a_cluster_at_an_unsupported_level_refuses_the_member(tmp_path: Path) -> None:
    cluster = KafkaCluster(tmp_path, ["controller"], {"unstable.feature.versions.enable": "true"})
    cluster.nodes[0].format("--release-version", "4.5-IV0")
    cluster.start()
    refusal = Member(cluster, tmp_path / "member", 11).refusal()
    assert "feature level" in refusal
    assert "metadata.version 7 to 33" in refusal
