"""The admin requests at every version, sent to Kafka and to a lone repld, with equal answers."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from harness.clients import Admin
from harness.kafka import KafkaCluster
from harness.process import run, wait_until
from harness.repld import lone_node
from harness.tools import java

TOPIC, BROKER, LOGGER, METRICS, GROUP = 2, 4, 8, 16, 32
TIMEOUT = {"timeoutMs": 60000}
# What differs between any two clusters, or is a server's own prose.
PARTICULAR = {
    *("topicId", "clusterId", "port", "logDir", "totalBytes", "usableBytes", "errorMessage"),
    *("highWatermark", "logEndOffset", "lastFetchTimestamp", "lastCaughtUpTimestamp"),
    *("replicaDirectoryId", "nodes"),
}
Json = dict[str, Any]


def step(api: str, since: int = 0, **request: object) -> Json:
    return {"api": api, "since": since, "request": request}


def topic(name: str, count: int = 1, factor: int = 1, **rest: object) -> Json:
    plain = {"name": name, "numPartitions": count, "replicationFactor": factor}
    return {**plain, "assignments": [], "configs": [], **rest}


def setting(name: str, value: str | None, operation: int = 0) -> Json:
    return {"name": name, "value": value, "configOperation": operation}


def resource(kind: int, name: str, *configs: Json, keys: list[str] | None = None) -> Json:
    named = {"resourceType": kind, "resourceName": name}
    return {**named, "configs": configs, "configurationKeys": keys}


def placed(*lists: list[int]) -> list[Json]:
    return [{"partitionIndex": index, "brokerIds": ids} for index, ids in enumerate(lists)]


NEW_TOPICS = [
    topic("made-#", 3, configs=[setting("cleanup.policy", "compact")]),
    topic("doomed-#"),
    topic("placed-#", -1, -1, assignments=placed([1], [1])),
    topic("bad name"),
    topic("none", 0),
    topic("wide", 1, 2),
    topic("elsewhere", -1, -1, assignments=placed([7])),
    topic("odd", configs=[setting("retention.ms", "soon")]),
    topic("unknown", configs=[setting("no.such", "1")]),
    topic("old"),
]
BAD_SETTINGS = [
    resource(TOPIC, "absent", setting("retention.ms", "1")),
    resource(TOPIC, "made-3", setting("segment.bytes", "1")),
    resource(BROKER, "1", setting("num.partitions", "5")),
]
CHANGES = [
    step("CREATE_TOPICS", topics=NEW_TOPICS, validateOnly=False, **TIMEOUT),
    step("CREATE_TOPICS", topics=[topic("dry")], validateOnly=True, **TIMEOUT),
    step("CREATE_TOPICS", topics=[topic("huge", 1_000_000)], validateOnly=False, **TIMEOUT),
    step(
        "CREATE_PARTITIONS",
        topics=[
            {"name": name, "count": count, "assignments": None}
            for name, count in [("placed-#", 4), ("old", 1), ("absent", 2)]
        ],
        validateOnly=False,
        **TIMEOUT,
    ),
    step(
        "DELETE_TOPICS",
        6,
        topics=[{"name": name, "topicId": "A" * 22} for name in ("doomed-#", "absent")],
        **TIMEOUT,
    ),
    step(
        "ALTER_CONFIGS",
        resources=[resource(TOPIC, "made-2", setting("max.message.bytes", "100#")), *BAD_SETTINGS],
        validateOnly=False,
    ),
    step(
        "INCREMENTAL_ALTER_CONFIGS",
        resources=[
            *BAD_SETTINGS,
            resource(TOPIC, "made-4", setting("cleanup.policy", "delete", 2)),
            resource(TOPIC, "old", setting("cleanup.policy", "compact", 2)),
            resource(BROKER, "", setting("log.retention.bytes", "12345#"), setting("custom", "x")),
            resource(GROUP, "g", setting("consumer.session.timeout.ms", "50000")),
            resource(METRICS, "m", setting("interval.ms", "1000")),
        ],
        validateOnly=False,
    ),
    step(
        "INCREMENTAL_ALTER_CONFIGS",
        resources=[resource(BROKER, "1", setting("log.cleaner.threads", "many"))],
        validateOnly=False,
    ),
    step(
        "INCREMENTAL_ALTER_CONFIGS",
        resources=[resource(BROKER, "1", setting("log.retention.bytes", "54321#"))],
        validateOnly=False,
    ),
    step(
        "ELECT_LEADERS",
        electionType=0,
        topicPartitions=[{"topic": "old", "partitions": [0, 9]}],
        **TIMEOUT,
    ),
    step(
        "ALTER_PARTITION_REASSIGNMENTS",
        allowReplicationFactorChange=True,
        topics=[
            {
                "name": "made-2",
                "partitions": [
                    {"partitionIndex": index, "replicas": replicas}
                    for index, replicas in enumerate([[1], [7], None, [1]])
                ],
            }
        ],
        **TIMEOUT,
    ),
    step("CREATE_TOPICS", 7, topics=[topic("last")], validateOnly=False, **TIMEOUT),
]
NAMES = [{"name": name} for name in ("old", "made-3", "absent", "made-2")]
QUESTIONS = [
    step(
        "DESCRIBE_CONFIGS",
        resources=[
            resource(
                TOPIC, "made-2", keys=["max.message.bytes", "cleanup.policy", "retention.bytes"]
            ),
            resource(TOPIC, "old", keys=["cleanup.policy", "max.message.bytes", "no.such"]),
            resource(TOPIC, "absent"),
            resource(TOPIC, "bad name"),
            resource(BROKER, "1", keys=["log.retention.bytes", "num.partitions", "node.id"]),
            resource(BROKER, ""),
            resource(BROKER, "7"),
            resource(METRICS, "m", keys=["interval.ms"]),
        ],
        includeSynonyms=synonyms,
        includeDocumentation=False,
    )
    for synonyms in (False, True)
] + [
    step("LIST_CONFIG_RESOURCES", resourceTypes=[]),
    step("LIST_CONFIG_RESOURCES", 1, resourceTypes=[BROKER, GROUP]),
    step("LIST_CONFIG_RESOURCES", 1, resourceTypes=[3]),
    step(
        "DESCRIBE_CLUSTER",
        includeClusterAuthorizedOperations=True,
        endpointType=1,
        includeFencedBrokers=False,
    ),
    step(
        "METADATA",
        8,
        topics=[{"name": "made-2", "topicId": "A" * 22}],
        allowAutoTopicCreation=False,
        includeClusterAuthorizedOperations=False,
        includeTopicAuthorizedOperations=True,
    ),
    *(
        step("DESCRIBE_TOPIC_PARTITIONS", topics=names, responsePartitionLimit=limit, cursor=cursor)
        for names, limit, cursor in [
            ([], 2000, None),
            (NAMES, 3, None),
            (NAMES, 4, None),
            (NAMES, 9, {"topicName": "made-3", "partitionIndex": 1}),
            (NAMES, 9, {"topicName": "other", "partitionIndex": 0}),
        ]
    ),
    step("DESCRIBE_LOG_DIRS", topics=[{"topic": "old", "partitions": [0, 9]}]),
    step(
        "DESCRIBE_PRODUCERS",
        topics=[{"name": name, "partitionIndexes": [0, 9]} for name in ("old", "absent", "b d")],
    ),
    step("LIST_PARTITION_REASSIGNMENTS", topics=None, **TIMEOUT),
    step(
        "DESCRIBE_QUORUM",
        topics=[{"topicName": "__cluster_metadata", "partitions": [{"partitionIndex": 0}]}],
    ),
]


def comparable(value: object) -> object:
    """Kafka gives most lists in the order of a hash table. Only synonyms have a meaningful one."""
    if isinstance(value, list):
        return sorted((comparable(item) for item in value), key=json.dumps)
    if isinstance(value, dict):
        kept = {name: item for name, item in value.items() if name not in PARTICULAR}
        return {name: v if name == "synonyms" else comparable(v) for name, v in kept.items()}
    return value


def answers(script: list[Json], ports: list[int], file: Path) -> list[list[tuple[str, object]]]:
    file.write_text(json.dumps(script))
    output = run(java("EveryVersion", file, *ports)).stdout
    file.with_suffix(".out").write_text(output)
    lines = [line.split(" ", 3) for line in output.splitlines()]
    return [
        [(f"{api} {v}", comparable(json.loads(text))) for at, api, v, text in lines if at == str(p)]
        for p in ports
    ]


def test_every_version_of_each_admin_request_is_answered_as_kafka_does(tmp_path: Path) -> None:
    kafka = KafkaCluster(tmp_path, settings={"log.retention.ms": None}).start()
    ours = lone_node(tmp_path / "data").start()
    ports = [kafka.nodes[0].port, ours.port]
    for address in (kafka.bootstrap, ours.address):
        Admin(address).create_topic("old")
    theirs, own = answers(CHANGES, ports, tmp_path / "changes.json")
    wait_until(lambda: (kafka.nodes[0].data / "last-0").exists(), "Kafka has begun the last")
    # Kafka applies a batch's settings after its topics, and only then shows a later change.
    for address in (kafka.bootstrap, ours.address):
        Admin(address).create_topic("later")
    more_theirs, more_own = answers(QUESTIONS, ports, tmp_path / "questions.json")
    assert len(own + more_own) >= 70
    for ours_said, kafka_said in zip(own + more_own, theirs + more_theirs, strict=True):
        assert ours_said == kafka_said
