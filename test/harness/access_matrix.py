"""Principals with their ACLs, and a request of each kind, for java/Principals.java.

An authorized request here changes nothing that a later one sees, or names its user with "#".
"""

from __future__ import annotations

from typing import Any

Json = dict[str, Any]

TOPIC, GROUP, CLUSTER, TRANSACTION = 2, 3, 4, 5
ANY, MATCH, LITERAL, PREFIXED = 1, 2, 3, 4
DENY, ALLOW = 2, 3
ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, ACTION, SHOW, CONFIGURE, IDEMPOTENT = range(
    2, 13
)
OPERATIONS = {
    TOPIC: [READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, SHOW, CONFIGURE],
    GROUP: [READ, DELETE, DESCRIBE, SHOW, CONFIGURE],
    CLUSTER: [CREATE, DELETE, ALTER, DESCRIBE, ACTION, SHOW, CONFIGURE, IDEMPOTENT],
    TRANSACTION: [WRITE, DESCRIBE],
}
# Each rule covers "t", "g", "x" and the names that start so. It leaves out "other".
PREFIXES = {TOPIC: "t", GROUP: "g", CLUSTER: "kafka-cluster", TRANSACTION: "x"}


def acl(user: str, kind: int, operation: int, permission: int = ALLOW, **changes: object) -> Json:
    return {
        "resourceType": kind,
        "resourceName": PREFIXES[kind],
        "resourcePatternType": LITERAL if kind == CLUSTER else PREFIXED,
        "principal": f"User:{user}",
        "host": "*",
        "operation": operation,
        "permissionType": permission,
        **changes,
    }


def everything(user: str, **changes: object) -> list[Json]:
    wildcard = {"resourceName": "*", "resourcePatternType": LITERAL}
    return [
        acl(user, kind, ALL, ALLOW, **({} if kind == CLUSTER else wildcard), **changes)
        for kind in OPERATIONS
    ]


def principals() -> dict[str, list[Json]]:
    """For each operation on each kind of resource, one who may do only that, and one all but it."""
    users: dict[str, list[Json]] = {"admin": [], "nobody": []}
    for kind, operations in OPERATIONS.items():
        for operation in operations:
            only, but = f"only-{kind}-{operation}", f"but-{kind}-{operation}"
            users[only] = [acl(only, kind, operation)]
            users[but] = [*everything(but), acl(but, kind, operation, DENY)]
    hosts = {"here": "127.0.0.1", "there": "127.0.0.2", "near": "127.0.0.0/8", "far": "10.0.0.0/8"}
    users |= {name: everything(name, host=host) for name, host in hosts.items()}
    users["literal"] = [acl("literal", kind, ALL, resourcePatternType=LITERAL) for kind in PREFIXES]
    users["undone"] = [
        acl("undone", TOPIC, WRITE, resourcePatternType=LITERAL),
        acl("undone", TOPIC, ALL, DENY),
    ]
    return users


def step(api: str, version: int = -1, /, **request: object) -> Json:
    return {"api": api, "version": version, "request": request}


NAMES = ["t", "t-absent", "other", "t bad"]
GROUPS = ["g", "g-absent", "other"]
WAIT = {"timeoutMs": 30000}


def each(field: str, names: list[str] = NAMES, **rest: object) -> list[Json]:
    return [{field: name, **rest} for name in names]


def produce(version: int, field: str, records: str, **rest: object) -> Json:
    topics = each(field, NAMES[:3], partitionData=[{"index": 0, "records": records}])
    return step("PRODUCE", version, acks=1, topicData=topics, **WAIT, **rest)


def fetch(version: int, field: str, **rest: object) -> Json:
    topics = each(field, NAMES[:3], partitions=[{"partition": 0, "partitionMaxBytes": 1}])
    return step("FETCH", version, topics=topics, **rest)


DATA = [
    produce(12, "name", "plain"),
    produce(-1, "topicId", "plain"),
    produce(11, "name", "transactional", transactionalId="x-absent"),
    fetch(12, "topic"),
    fetch(-1, "topicId"),
    *(
        step("LIST_OFFSETS", replicaId=replica, topics=each("name", partitions=[{"timestamp": -2}]))
        for replica in (-1, 9)
    ),
    *(
        step("OFFSET_FOR_LEADER_EPOCH", replicaId=replica, topics=each("topic", partitions=[{}]))
        for replica in (-1, 9)
    ),
    step("DELETE_RECORDS", topics=each("name", partitions=[{"offset": 0}]), **WAIT),
    step("INIT_PRODUCER_ID", 5, transactionalId=None),
    step("DESCRIBE_PRODUCERS", topics=each("name", partitionIndexes=[0])),
    step(
        "WRITE_TXN_MARKERS",
        1,
        markers=[{"producerId": 5, "topics": each("name", ["t-absent"], partitionIndexes=[0])}],
    ),
]

WITH_OPERATIONS = {"includeTopicAuthorizedOperations": True, "allowAutoTopicCreation": False}
CONFIGURED = [(2, "t"), (2, "t-absent"), (2, "other"), (4, "1"), (4, ""), (16, "m"), (32, "g")]
RESOURCES = [{"resourceType": kind, "resourceName": name} for kind, name in CONFIGURED]
TOPICS_AND_CLUSTER = [
    step("METADATA", topics=each("name"), **WITH_OPERATIONS),
    step("METADATA", topics=each("topicId", NAMES[:3], name=None), **WITH_OPERATIONS),
    step("METADATA", 10, topics=None, includeClusterAuthorizedOperations=True, **WITH_OPERATIONS),
    step("DESCRIBE_CLUSTER", includeClusterAuthorizedOperations=True),
    step("DESCRIBE_TOPIC_PARTITIONS", topics=each("name")),
    step("DESCRIBE_TOPIC_PARTITIONS", topics=[]),
    step(
        "CREATE_TOPICS",
        topics=each("name", [*NAMES, "new"], numPartitions=1, replicationFactor=1),
        validateOnly=True,
        **WAIT,
    ),
    step(
        "CREATE_PARTITIONS",
        topics=each("name", count=2, assignments=None),
        validateOnly=True,
        **WAIT,
    ),
    step("DELETE_TOPICS", topics=each("name", ["t-absent", "absent", "t-of-#"]), **WAIT),
    step("DESCRIBE_CONFIGS", resources=[{**r, "configurationKeys": ["none"]} for r in RESOURCES]),
    step("ALTER_CONFIGS", resources=RESOURCES, validateOnly=True),
    step("INCREMENTAL_ALTER_CONFIGS", resources=RESOURCES, validateOnly=True),
    step("LIST_CONFIG_RESOURCES", resourceTypes=[4]),
    step("DESCRIBE_LOG_DIRS", topics=[]),
    step(
        "ALTER_REPLICA_LOG_DIRS",
        dirs=[{"path": "/none", "topics": each("name", ["t"], partitions=[0])}],
    ),
    step("ELECT_LEADERS", topicPartitions=each("topic", ["t"], partitions=[0]), **WAIT),
    step(
        "ALTER_PARTITION_REASSIGNMENTS",
        topics=each("name", ["t"], partitions=[{"replicas": None}]),
        **WAIT,
    ),
    step("LIST_PARTITION_REASSIGNMENTS", topics=None, **WAIT),
    step("UPDATE_FEATURES", featureUpdates=[], validateOnly=True, **WAIT),
    step("UNREGISTER_BROKER", brokerId=9),
    step("DESCRIBE_QUORUM", topics=each("topicName", ["__cluster_metadata"], partitions=[{}])),
]

ANY_ACL = {
    **dict.fromkeys(
        ("resourceTypeFilter", "patternTypeFilter", "operation", "permissionType"), ANY
    ),
    **dict.fromkeys(("resourceNameFilter", "principalFilter", "hostFilter")),
}
PASSING = [{"entityType": "user", "entityName": "passing"}]
SECURITY = [
    step("DESCRIBE_ACLS", **{**ANY_ACL, "principalFilter": "User:undone"}),
    step("CREATE_ACLS", creations=[acl("literal", TOPIC, ALL, resourcePatternType=LITERAL)]),
    step("DELETE_ACLS", filters=[{**ANY_ACL, "principalFilter": "User:absent"}]),
    step("DESCRIBE_USER_SCRAM_CREDENTIALS", users=each("name", ["absent"])),
    step("ALTER_USER_SCRAM_CREDENTIALS", deletions=each("name", ["absent"], mechanism=1)),
    step("DESCRIBE_CLIENT_QUOTAS", components=[{"entityType": "user", "match": "absent"}]),
    step(
        "ALTER_CLIENT_QUOTAS",
        entries=[{"entity": PASSING, "ops": [{"key": "producer_byte_rate", "value": 1}]}],
        validateOnly=True,
    ),
]

STRANGER = {"groupId": "g", "memberId": "stranger"}
COMMITS = each("name", NAMES[:3], partitions=[{"committedOffset": 1}])
ASKED = each("name", NAMES[:3], partitionIndexes=[0])
GROUP_REQUESTS = [
    step("FIND_COORDINATOR", keyType=0, coordinatorKeys=GROUPS),
    step("FIND_COORDINATOR", 3, keyType=0, key="g"),
    step("JOIN_GROUP", groupId="g", sessionTimeoutMs=1, protocolType="consumer"),
    step("SYNC_GROUP", 4, **STRANGER),
    step("HEARTBEAT", **STRANGER),
    step("LEAVE_GROUP", groupId="g", members=[{"memberId": "stranger"}]),
    step("CONSUMER_GROUP_HEARTBEAT", groupId="g-absent", memberId="stranger", memberEpoch=5),
    step(
        "CONSUMER_GROUP_HEARTBEAT",
        groupId="g-absent",
        memberId="stranger",
        memberEpoch=5,
        subscribedTopicNames=["t"],
    ),
    step("OFFSET_COMMIT", 9, groupId="g", topics=COMMITS),
    step("OFFSET_COMMIT", groupId="g", topics=each("topicId", NAMES[:3], partitions=[{}])),
    step("OFFSET_FETCH", 7, groupId="g", topics=ASKED),
    step("OFFSET_FETCH", 9, groups=each("groupId", GROUPS, topics=ASKED)),
    step("OFFSET_FETCH", 9, groups=each("groupId", ["g"], topics=None)),
    step(
        "OFFSET_DELETE",
        groupId="g",
        topics=each("name", NAMES[:3], partitions=[{"partitionIndex": 7}]),
    ),
    step("DESCRIBE_GROUPS", groups=GROUPS, includeAuthorizedOperations=True),
    step("CONSUMER_GROUP_DESCRIBE", groupIds=GROUPS, includeAuthorizedOperations=True),
    step("LIST_GROUPS"),
    step("DELETE_GROUPS", groupsNames=["g-absent", "absent"]),
]

PRODUCER = {"transactionalId": "x-absent", "producerId": 777}
TRANSACTION_REQUESTS = [
    step("FIND_COORDINATOR", keyType=1, coordinatorKeys=["x", "other"]),
    step("INIT_PRODUCER_ID", 5, transactionalId="x", transactionTimeoutMs=60000),
    *(
        step(
            "ADD_PARTITIONS_TO_TXN",
            3,
            v3AndBelowTransactionalId="x-absent",
            v3AndBelowTopics=each("name", names, partitions=[0]),
        )
        for names in (["t"], NAMES[:3])
    ),
    step(
        "ADD_PARTITIONS_TO_TXN",
        transactions=[
            {**PRODUCER, "verifyOnly": True, "topics": each("name", ["t"], partitions=[0])}
        ],
    ),
    step("ADD_OFFSETS_TO_TXN", groupId="g", **PRODUCER),
    step("TXN_OFFSET_COMMIT", 4, groupId="g", topics=COMMITS, **PRODUCER),
    step("END_TXN", **PRODUCER),
    step("DESCRIBE_TRANSACTIONS", transactionalIds=["x", "x-absent", "other"]),
    step("LIST_TRANSACTIONS"),
]

STEPS = [*DATA, *TOPICS_AND_CLUSTER, *SECURITY, *GROUP_REQUESTS, *TRANSACTION_REQUESTS]
