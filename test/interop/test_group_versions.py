"""The group requests at every version, sent to Kafka and to a lone repld, with equal answers.
Each then takes over the other's __consumer_offsets, and says of it what the other said."""

from __future__ import annotations

import base64
import contextlib
import json
import re
import struct
from pathlib import Path
from typing import Any

import confluent_kafka

from harness.clients import Admin
from harness.kafka import KafkaCluster
from harness.process import PATIENCE_SECONDS, run, wait_until
from harness.repld import lone_node
from harness.tools import java

Json = dict[str, Any]
Answers = list[tuple[str, Any]]
# EveryVersion puts in the group's latest member id, and the id of the topic last described.
MEMBER, TOPIC_ID = "@member", "@topic"
SETTINGS = {
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.max.session.timeout.ms": 1_000_000,
    "group.consumer.session.timeout.ms": 1_000_000,
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}
LONG_MS = 1_000_000


def step(api: str, since: int = 0, until: int = 99, /, **request: object) -> Json:
    return {"api": api, "since": since, "until": until, "request": request}


def embedded(*rest: bytes) -> str:
    """Version 0 of a subscription to "t" or, with its partitions, of an assignment."""
    return base64.b64encode(b"\0\0\0\0\0\1\0\1t" + b"".join(rest) + b"\xff" * 4).decode()


def join(group: str, since: int = 0, until: int = 99, **changes: object) -> Json:
    plain = {
        "groupId": group,
        "sessionTimeoutMs": LONG_MS,
        "rebalanceTimeoutMs": LONG_MS,
        "memberId": "",
        "groupInstanceId": None,
        "protocolType": "consumer",
        "protocols": [{"name": "range", "metadata": embedded()}],
        "reason": None,
    }
    return step("JOIN_GROUP", since, until, **{**plain, **changes})


def as_member(api: str, group: str, since: int = 0, until: int = 99, **changes: object) -> Json:
    plain = {"groupId": group, "generationId": 1, "memberId": MEMBER, "groupInstanceId": None}
    share = {"memberId": MEMBER, "assignment": embedded(struct.pack(">iii", 2, 0, 1))}
    syncing = {"protocolType": "consumer", "protocolName": "range", "assignments": [share]}
    return step(api, since, until, **{**plain, **syncing, **changes})


def leave(group: str, member: str, since: int = 0, instance: str | None = None) -> Json:
    named = {"memberId": member, "groupInstanceId": instance, "reason": None}
    return step("LEAVE_GROUP", since, groupId=group, memberId=member, members=[named])


def commit(group: str, since: int = 0, epoch: int = -1, member: str = "") -> Json:
    def offset(index: int, metadata: str | None) -> Json:
        place = {"partitionIndex": index, "committedOffset": 17, "committedLeaderEpoch": 0}
        return {**place, "committedMetadata": metadata}

    offsets = [offset(0, "note"), offset(1, None), offset(2, "x" * 4097), offset(9, "")]
    topics = [
        {"name": "t", "topicId": TOPIC_ID, "partitions": offsets},
        {"name": "absent", "topicId": "B" * 21 + "A", "partitions": offsets[:1]},
    ]
    who = {"generationIdOrMemberEpoch": epoch, "memberId": member, "groupInstanceId": None}
    return step("OFFSET_COMMIT", since, groupId=group, retentionTimeMs=-1, topics=topics, **who)


def fetch(group: str, since: int = 0, every: bool = False, **who: object) -> Json:
    listed = [
        {"name": "t", "topicId": TOPIC_ID, "partitionIndexes": [0, 1, 2, 9]},
        {"name": "absent", "topicId": "B" * 21 + "A", "partitionIndexes": [0]},
    ]
    asked = {"groupId": group, "topics": None if every else listed}
    groups = [{**asked, "memberId": None, "memberEpoch": -1, **who}]
    return step("OFFSET_FETCH", since, groups=groups, requireStable=True, **asked)


def beat(
    group: str, member: str, epoch: int, owned: list[int] | None = None, **changes: object
) -> Json:
    held = [{"topicId": TOPIC_ID, "partitions": owned}] if owned else []
    plain = {
        "groupId": group,
        "memberId": member,
        "memberEpoch": epoch,
        "instanceId": None,
        "rackId": None,
        "rebalanceTimeoutMs": LONG_MS,
        "subscribedTopicNames": ["t"],
        "subscribedTopicRegex": None,
        "serverAssignor": "range",
        "topicPartitions": held,
    }
    return step(
        "CONSUMER_GROUP_HEARTBEAT",
        1 if "subscribedTopicRegex" in changes else 0,
        **{**plain, **changes},
    )


def describe(*groups: str) -> list[Json]:
    return [
        step("DESCRIBE_GROUPS", groups=groups, includeAuthorizedOperations=True),
        step("CONSUMER_GROUP_DESCRIBE", groupIds=groups, includeAuthorizedOperations=True),
    ]


def delete_offsets(group: str) -> Json:
    partitions = [{"partitionIndex": 0}, {"partitionIndex": 9}]
    topics = [{"name": name, "partitions": partitions} for name in ("t", "absent")]
    return step("OFFSET_DELETE", groupId=group, topics=topics)


def commit_in_transaction(group: str, **changes: object) -> Json:
    producer = {"transactionalId": "x", "producerId": "@producer", "producerEpoch": 0}
    return step("TXN_OFFSET_COMMIT", **{**commit(group)["request"], **producer, **changes})


LEARN_TOPIC_ID = step(
    "METADATA",
    12,
    12,
    topics=[{"name": "t", "topicId": "A" * 22}],
    allowAutoTopicCreation=False,
    includeTopicAuthorizedOperations=False,
)
CLASSIC = [
    join(""),
    join("c#", sessionTimeoutMs=1),
    join("c#", memberId="stranger"),
    join("c#"),
    join("c#", 4, memberId=MEMBER),
    join("c#", protocolType="connect"),
    join("c#", protocols=[{"name": "other", "metadata": ""}]),
    join("c#", memberId=MEMBER),
    commit("c9", epoch=1, member=MEMBER),
    *describe("c9", "absent", ""),
    *(
        as_member(api, group, **changes)  # type: ignore[arg-type]
        for api in ("SYNC_GROUP", "HEARTBEAT")
        for group, changes in [
            ("", {}),
            ("absent", {"memberId": "m"}),
            ("c#", {"generationId": 2}),
            ("c#", {"memberId": "stranger"}),
            ("c#", {"groupInstanceId": "stranger", "since": 3}),
            ("c#", {}),
        ]
    ),
    as_member("SYNC_GROUP", "c#", 5, protocolName="other"),
    as_member("SYNC_GROUP", "c#", 5, protocolName=None),
    *(commit("c5", epoch=epoch, member=who) for epoch, who in [(1, MEMBER), (2, MEMBER), (-1, "")]),
    *describe("c5"),
    delete_offsets("c5"),
    step("DELETE_GROUPS", groupsNames=["c5", "absent"]),
    leave("absent", "m"),
    leave("", "m"),
    leave("c#", "stranger"),
    leave("c#", MEMBER),
    *describe("c5"),
    join("s#", 5, groupInstanceId="i"),
    *(as_member("SYNC_GROUP", f"s{v}", 5, groupInstanceId="i") for v in range(5, 10)),
    join("s#", 5, groupInstanceId="i"),
    as_member("HEARTBEAT", "s9", 3, groupInstanceId="i", memberId="old"),
    leave("s5", "", 3, "i"),
]
OFFSETS = [
    commit("o#"),
    commit("absent", epoch=1, member="m"),
    commit("", 10),
    fetch("o#"),
    fetch("o#", 2, every=True),
    *map(delete_offsets, ["o9", "absent", ""]),
    step("DELETE_GROUPS", groupsNames=["o#"]),
    fetch("o3", 9),
    step(
        "INIT_PRODUCER_ID",
        0,
        0,
        transactionalId="x",
        transactionTimeoutMs=900_000,
    ),
    commit_in_transaction("x", producerId=77777),
    commit_in_transaction("x"),
    commit_in_transaction("x", generationIdOrMemberEpoch=5, memberId="m"),
    fetch("x", 7),
    commit_in_transaction(""),
]
CONSUMER = [
    beat("", "a", 0),
    beat("n#", "a", 1),
    beat("n#", "a", -2),
    beat("n#", "a", 0, [0]),
    beat("n#", "a", 0, rebalanceTimeoutMs=-1),
    beat("n#", "a", 0, serverAssignor="sticky"),
    beat("n#", "a", 0, subscribedTopicRegex="("),
    beat("n#", "a", 0),
    beat("n#", "stranger", 2),
    beat("n#", "a", 3),
    beat("n#", "b", 0, instanceId="i", rackId="r"),
    beat("n#", "a", 2, [0, 1, 2]),
    *describe("n1"),
    *(commit("n1", 8, epoch, "a") for epoch in (1, 2, 3)),
    beat("n#", "a", 2, [2]),
    beat("n#", "a", 2, [2]),
    beat("n#", "b", 3, instanceId="i"),
    beat("n#", "a", 3, rebalanceTimeoutMs=-1, subscribedTopicNames=None, topicPartitions=None),
    *(fetch("n1", 9, memberId=who, memberEpoch=n) for who, n in [("a", 3), ("a", 2), ("z", 3)]),
    delete_offsets("n1"),
    beat("n#", "c", 0, instanceId="i"),
    beat("n#", "b", -2, instanceId="i"),
    beat("n#", "c", 0, instanceId="i"),
    beat("n#", "b", 3, instanceId="i"),
    beat("n#", "a", -1),
    beat("n0", "c", -1),
    *describe("n0", "n1"),
    join("n0", 3, 3),
    as_member("SYNC_GROUP", "n0", 5),
]
MIXED = [
    *(join(f"m{v}", 3, 3) for v in (0, 1)),
    as_member("SYNC_GROUP", "m#", 0, 1),
    beat("m#", "zz", 0),
    *describe("m0"),
    as_member("HEARTBEAT", "m#", 0, 1),
    beat("m0", "zz", -1),
    as_member("HEARTBEAT", "m0"),
    join("m0", 9, memberId=MEMBER),
    as_member("SYNC_GROUP", "m0", 5, generationId=3),
    join("m1", 9, memberId=MEMBER),
    as_member("SYNC_GROUP", "m1", generationId=2),
    beat("c5", "a", 0),
]
LISTS = [
    step("LIST_GROUPS", statesFilter=states, typesFilter=types)
    for states, types in [([], []), (["sTABLE"], []), ([], ["Consumer"]), (["none"], [])]
]
# Kafka resolves a pattern in another thread, and the group changes when that is done.
BY_PATTERN = beat("p", "a", 0, subscribedTopicNames=[], subscribedTopicRegex="t.*")
PATTERN = [BY_PATTERN | {"awaited": '"partitions"'}] * 3
STORED = [
    LEARN_TOPIC_ID,
    *describe("c4", "c5", "s9", "n0", "n1", "m0", "m1", "o3", "o9", "p"),
    *(fetch(group, 9, every=True) for group in ("c5", "n1", "o3", "o9", "o10")),
]


def comparable(value: object) -> object:
    """Without what is random, in the order of a hash table, or a server's own prose."""
    if isinstance(value, list):
        return sorted((comparable(item) for item in value), key=json.dumps)
    if isinstance(value, dict):
        return {k: comparable(v) for k, v in value.items() if k not in ("errorMessage", "topicId")}
    if isinstance(value, str):
        return re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}$", "UUID", value)
    return value


def answers(script: list[Json], ports: list[int], file: Path) -> list[Answers]:
    file.write_text(json.dumps(script))
    output = run(java("EveryVersion", file, *ports)).stdout
    file.with_suffix(".out").write_text(output)
    lines = [line.split(" ", 3) for line in output.splitlines()]
    kept = [line for line in lines if line[1] not in ("Metadata", "InitProducerId")]
    return [
        [(f"{api} {v}", json.loads(text)) for at, api, v, text in kept if at == str(port)]
        for port in ports
    ]


def expect_same(ours: Answers, theirs: Answers) -> None:
    pairs = [(a[0], comparable(a[1]), comparable(b[1])) for a, b in zip(ours, theirs, strict=True)]
    faults = [f"{n} {api}\n  {a}\n  {b}" for n, (api, a, b) in enumerate(pairs) if a != b]
    assert not faults, "\n".join(faults)


def wait_for_coordinator(address: str) -> None:
    reader = confluent_kafka.Consumer({"bootstrap.servers": address, "group.id": "g"})

    def is_loaded() -> bool:
        with contextlib.suppress(confluent_kafka.KafkaException):
            return bool(reader.committed([confluent_kafka.TopicPartition("t", 0)], 5))
        return False

    wait_until(is_loaded, f"{address} has loaded its groups")
    reader.close()


def test_every_version_is_answered_as_kafka_does_and_each_loads_the_others_records(
    tmp_path: Path,
) -> None:
    cluster = KafkaCluster(tmp_path, settings=SETTINGS).start()
    kafka = cluster.nodes[0]
    ours = lone_node(tmp_path / "data", SETTINGS).start()
    for address in (ours.address, kafka.address):
        Admin(address).create_topic("t", [[1]] * 3)
        wait_for_coordinator(address)
        named = {"bootstrap.servers": address, "transactional.id": "first"}
        confluent_kafka.Producer(named).init_transactions(PATIENCE_SECONDS)
    script = [LEARN_TOPIC_ID, *CLASSIC, *OFFSETS, *CONSUMER, *MIXED, *LISTS, *PATTERN, *STORED]
    we_said, kafka_said = answers(script, [ours.port, kafka.port], tmp_path / "script.json")
    ours.stop()
    kafka.stop()

    kafka.data, ours.data = ours.data, kafka.data
    ours.settings["cluster.id"] = cluster.cluster_id
    kafka.start()
    ours.start()
    wait_for_coordinator(ours.address)
    wait_for_coordinator(kafka.address)
    we_read, kafka_read = answers(STORED, [ours.port, kafka.port], tmp_path / "stored.json")
    expect_same(we_read, kafka_said[-len(we_read) :])
    expect_same(we_said[-len(kafka_read) :], kafka_read)
    # Kafka resolves a pattern after the heartbeat, and so gets to other epochs.
    count = len(we_said) - len(we_read) - len(PATTERN)
    assert count >= 450
    expect_same(we_said[:count], kafka_said[:count])
