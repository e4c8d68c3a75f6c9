"""Kafka and repld on the same security settings: ACLs, SASL and quotas, with real clients."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.admin._scram import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from confluent_kafka.cimpl import NewTopic
from kafka import KafkaProducer

from harness import access_matrix as matrix
from harness.access_matrix import Json, acl, each, step
from harness.clients import commit_offsets
from harness.kafka import KafkaCluster, write_properties
from harness.process import PATIENCE_SECONDS, free_port, run, wait_until
from harness.repld import Repld, RepldBroker, lone_node, stored_batches
from harness.tools import REPLCTL, java

MODULES = "org.apache.kafka.common.security"
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
USERS = matrix.principals()
PASSWORDS = " ".join(f'user_{name}="{name}-secret"' for name in USERS)
ADMIN = 'username="admin" password="admin-secret"'
PLAIN_USERS = f"{MODULES}.plain.PlainLoginModule required {ADMIN} {PASSWORDS};"
SCRAM_LOGIN = f"{MODULES}.scram.ScramLoginModule required {ADMIN};"
SECURE = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:admin",
    "listener.security.protocol.map": (
        "INSIDE:SASL_PLAINTEXT,OUTSIDE:SASL_SSL,CONTROLLER:SASL_PLAINTEXT"
    ),
    "inter.broker.listener.name": "INSIDE",
    "sasl.enabled.mechanisms": ",".join(MECHANISMS),
    "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
    "sasl.mechanism.controller.protocol": "PLAIN",
    "listener.name.controller.sasl.enabled.mechanisms": "PLAIN",
    "listener.name.controller.plain.sasl.jaas.config": PLAIN_USERS,
    **{
        f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": (
            PLAIN_USERS if mechanism == "PLAIN" else SCRAM_LOGIN
        )
        for listener in ("inside", "outside")
        for mechanism in MECHANISMS
    },
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "repl.peers": "",
}


class Servers(NamedTuple):
    kafka: KafkaCluster
    ours: Repld
    kafka_tls_port: int
    certificate: Path

    @property
    def ports(self) -> list[int]:
        return [self.kafka.nodes[0].port, self.ours.port]


def login(port: int, mechanism: str = "PLAIN", user: str = "admin", **more: Any) -> dict[str, Any]:
    return {
        "bootstrap.servers": f"127.0.0.1:{port}",
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": mechanism,
        "sasl.username": user,
        "sasl.password": f"{user}-secret",
        "log_level": 0,
        **more,
    }


def write(settings: dict[str, Any], topic: str, values: list[bytes]) -> None:
    errors: list[object] = []
    producer = Producer(settings)
    for value in values:
        producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    producer.flush(PATIENCE_SECONDS)
    assert errors == [None] * len(values)


def prepare(port: int) -> None:
    """Users for SCRAM, the matrix's topics, and a group and a transaction that have been used."""
    admin = AdminClient(login(port))
    for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
        user = UserScramCredentialUpsertion(
            "admin", ScramCredentialInfo(mechanism, 4096), b"admin-secret"
        )
        admin.alter_user_scram_credentials([user])["admin"].result(PATIENCE_SECONDS)
    for made in admin.create_topics([NewTopic(name, 1, 1) for name in ("t", "other")]).values():
        made.result(PATIENCE_SECONDS)
    for topic in ("t", "other"):
        write(login(port), topic, [b"first"])
    consumer = Consumer({**login(port), "group.id": "g"})
    commit_offsets(consumer, TopicPartition("t", 0, 1))
    consumer.close()
    Producer({**login(port), "transactional.id": "x"}).init_transactions(PATIENCE_SECONDS)


@pytest.fixture(scope="module")
def servers(tmp_path_factory: pytest.TempPathFactory) -> Servers:
    home = tmp_path_factory.mktemp("secure")
    certificate, key, store = home / "certificate.pem", home / "key.pem", home / "store.pem"
    subject = ["-subj", "/CN=server", "-addext", "subjectAltName=IP:127.0.0.1"]
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key]
    run(["openssl", "req", "-x509", *new_key, *subject, "-out", certificate])
    store.write_text(key.read_text() + certificate.read_text())
    settings = {**SECURE, "ssl.keystore.type": "PEM", "ssl.keystore.location": store}
    kafka = KafkaCluster(home, settings=settings)
    node, tls_port = kafka.nodes[0], free_port()
    node.settings["listeners"] = (
        f"INSIDE://{node.address},OUTSIDE://127.0.0.1:{tls_port},CONTROLLER://{node.controller_address}"
    )
    node.format("--add-scram", "SCRAM-SHA-512=[name=admin,password=admin-secret]")
    node.launch()
    ours = lone_node(home / "repld", SECURE)
    ours.settings["listeners"] = str(ours.settings["listeners"]).replace("PLAINTEXT:", "INSIDE:")
    prepare(ours.start().port)
    node.wait_until_started()
    prepare(node.port)
    return Servers(kafka, ours, tls_port, certificate)


def ask(ports: list[int], users: list[str], steps: list[Json], file: Path) -> list[list[Any]]:
    """For each port, each user's answers, as (user, api, answer)."""
    file.write_text(json.dumps({"users": users, "steps": steps}))
    output = run(java("Principals", file, *ports)).stdout
    file.with_suffix(".out").write_text(output)
    lines = [line.split(" ", 3) for line in output.splitlines()]
    return [
        [(u, api, json.loads(text)) for at, u, api, text in lines if at == str(p)] for p in ports
    ]


# What tells who may see or do what. The rest of an answer is the business of other tests.
TELLING = (
    *("failure", "errorCode", "partitionErrorCode", "topicConfigErrorCode"),
    *("authorizedOperations", "topicAuthorizedOperations", "clusterAuthorizedOperations"),
    *("name", "topic", "topicName", "groupId", "key", "transactionalId", "resourceName"),
    *("principal", "host", "operation", "permissionType", "patternType", "resourceType"),
    *("user", "mechanism", "iterations", "entityType", "entityName", "value"),
)


def gist(value: object) -> object:
    if isinstance(value, list):
        items = (gist(item) for item in value if isinstance(item, dict))
        return sorted((item for item in items if item), key=json.dumps)
    assert isinstance(value, dict)
    nested = {
        name: gist(v) for name, v in value.items() if isinstance(v, list) and name != "configs"
    }
    plain = {name: v for name, v in value.items() if name in TELLING and v}
    return {**plain, **{name: v for name, v in nested.items() if v}}


def differences(theirs: list[Any], ours: list[Any], step_count: int) -> Iterator[str]:
    """The first for each step."""
    seen = set()
    for index, (kafka, own) in enumerate(zip(theirs, ours, strict=True)):
        is_failure = "failure" in kafka[2] | own[2]
        if (is_failure or gist(kafka[2]) != gist(own[2])) and index % step_count not in seen:
            seen.add(index % step_count)
            yield f"{own[0]}, {own[1]} (step {index % step_count}):"
            yield f"  Kafka {gist(kafka[2])}\n  repld {gist(own[2])}"


def expect_equal_answers(ports: list[int], users: list[str], steps: list[Json], file: Path) -> None:
    theirs, ours = ask(ports, users, steps, file)
    assert len(ours) == len(users) * len(steps)
    found = list(differences(theirs, ours, len(steps)))
    assert not found, "\n".join(found)


def quota(value: float, key: str = "producer_byte_rate", **entity: str | None) -> Json:
    parts = [{"entityType": t.replace("_", "-"), "entityName": name} for t, name in entity.items()]
    return {"entity": parts, "ops": [{"key": key, "value": value}]}


def test_each_principal_gets_kafkas_answer_to_each_request(
    servers: Servers, tmp_path: Path, full: bool
) -> None:
    grants = step("CREATE_ACLS", creations=[rule for rules in USERS.values() for rule in rules])
    doomed = each("name", [f"t-of-{user}" for user in USERS], numPartitions=1, replicationFactor=1)
    setup = [grants, step("CREATE_TOPICS", topics=doomed, timeoutMs=30000)]
    expect_equal_answers(servers.ports, ["admin"], setup, tmp_path / "setup.json")
    logs = [servers.kafka.nodes[0].data / f"{topic['name']}-0" for topic in doomed]
    wait_until(lambda: all(map(Path.exists, logs)), "Kafka has applied them")
    users = [name for i, name in enumerate(USERS) if full or i < 2 or i % 9 == 0]
    expect_equal_answers(servers.ports, users, matrix.STEPS, tmp_path / "matrix.json")


def test_acls_credentials_and_quotas_are_managed_as_in_kafka(
    servers: Servers, tmp_path: Path
) -> None:
    literal = {"resourcePatternType": matrix.LITERAL}
    rules = [acl("m", 2, 3), acl("m", 2, 3), acl("m", 2, 4, **literal), acl("m", 3, 3, matrix.DENY)]
    rules += [acl("m", 2, 3, resourceName=name, **literal) for name in ("*", "tt", "")]
    rules += [acl("m", 4, 7, resourceName="mine"), acl("m", 2, 3, principal="m")]
    rules += [acl("m", 2, 3, host=host) for host in ("10.0.0.0/33", "::1/64", "10.1.2.3/8", "")]
    salted = {"salt": "s", "saltedPassword": "p" * 32}
    credentials = [("a", 1, 4096), ("b", 2, 16384), ("few", 1, 4095), ("many", 1, 16385)]
    credentials += [("", 1, 4096), ("odd", 3, 4096), ("twice", 1, 4096), ("twice", 2, 4096)]
    quotas = [quota(1e9, user="q"), quota(2e9, user="q", client_id=None), quota(3e9, client_id="c")]
    quotas += [quota(1.5, "request_percentage", user="p"), quota(1.5, user="r"), quota(0, user="s")]
    quotas += [quota(900, "connection_creation_rate", ip="127.0.0.9"), quota(1, ip="127.0.0.8")]
    quotas += [
        quota(1, "none", user="u"),
        quota(1, user="v", ip=None),
        quota(1, team="w"),
        quota(1),
    ]
    changes = [
        step("CREATE_ACLS", creations=rules),
        step(
            "ALTER_USER_SCRAM_CREDENTIALS",
            upsertions=[
                {"name": n, "mechanism": m, "iterations": i, **salted} for n, m, i in credentials
            ],
        ),
        step("ALTER_CLIENT_QUOTAS", entries=quotas),
        step(
            "CREATE_TOPICS",
            topics=each("name", ["mark"], numPartitions=1, replicationFactor=1),
            timeoutMs=30000,
        ),
    ]
    expect_equal_answers(servers.ports, ["admin"], changes, tmp_path / "changes.json")
    wait_until((servers.kafka.nodes[0].data / "mark-0").exists, "Kafka has applied them")
    own = {**matrix.ANY_ACL, "principalFilter": "User:m"}
    filters = [
        {**own, "patternTypeFilter": kind, "resourceNameFilter": name}
        for kind in (1, 2, 3, 4)
        for name in ("t", "tt", None)
    ]
    matches: list[list[tuple[str, int, str | None]]] = [
        [],
        [("user", 0, "q")],
        [("user", 2, None)],
        [("ip", 2, None)],
        [("team", 2, None)],
    ]
    matches += [[("user", 2, None), (other, 1, None)] for other in ("client-id", "ip", "user")]
    questions = [
        *(step("DESCRIBE_ACLS", version, **each) for each in filters for version in (1, 3)),
        step("DELETE_ACLS", filters=filters[3:]),
        step("DESCRIBE_USER_SCRAM_CREDENTIALS", users=None),
        step("DESCRIBE_USER_SCRAM_CREDENTIALS", users=each("name", ["a", "b", "b", "few"])),
        step("ALTER_USER_SCRAM_CREDENTIALS", deletions=each("name", ["a", "b"], mechanism=1)),
        *(
            step(
                "DESCRIBE_CLIENT_QUOTAS",
                components=[
                    {"entityType": t, "matchType": how, "match": name} for t, how, name in parts
                ],
                strict=strict,
            )
            for parts in matches
            for strict in (False, True)
        ),
    ]
    expect_equal_answers(servers.ports, ["admin"], questions, tmp_path / "questions.json")


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_real_clients_log_in(servers: Servers, mechanism: str) -> None:
    ours = servers.ours
    before = len(ours.batches("other"))
    write(login(ours.port, mechanism), "other", [b"librdkafka"])
    python = KafkaProducer(
        bootstrap_servers=ours.address,
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism=mechanism,
        sasl_plain_username="admin",
        sasl_plain_password="admin-secret",
    )
    python.send("other", b"kafka-python").get(PATIENCE_SECONDS)
    python.close()
    assert len(ours.batches("other")) == before + 2
    errors: list[object] = []
    wrong = login(ours.port, mechanism, error_cb=errors.append) | {"sasl.password": "hunter2"}
    stranger = Producer(wrong)
    stranger.produce("other", b"never")
    wait_until(
        lambda: stranger.poll(0.05) is not None and "wrong user name or password" in str(errors),
        "the client is told",
    )
    ours.process.wait_for_output("refused a login as admin from 127.0.0.1: wrong password")
    assert "hunter2" not in ours.process.output()
    assert "-secret" not in ours.process.output()


def test_javas_producer_logs_in_again_and_keeps_to_its_quota(
    servers: Servers, tmp_path: Path
) -> None:
    settings = {name: value for name, value in servers.ours.settings.items() if "sasl" in name}
    ours = Repld(tmp_path / "data", {**settings, "quota.window.num": 2})
    ours.settings["listener.security.protocol.map"] = SECURE["listener.security.protocol.map"]
    flags = ("--topic", "t", "--listen", f"INSIDE://{ours.address}")
    ours.start(*flags)
    user = UserScramCredentialUpsertion(
        "admin", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), b"admin-secret"
    )
    admin = AdminClient(login(ours.port))
    admin.alter_user_scram_credentials([user])["admin"].result(PATIENCE_SECONDS)
    limit = step("ALTER_CLIENT_QUOTAS", entries=[quota(100_000, user="admin")])
    ask([ours.port], ["admin"], [limit], tmp_path / "quota.json")
    # Sessions are short only from here on, since Principals.java does not log in again.
    ours.stop()
    ours.settings["connections.max.reauth.ms"] = 700
    ours.start(*flags)
    client = {
        "bootstrap.servers": ours.address,
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.jaas.config": SCRAM_LOGIN,
    }
    load = [
        "--topic=t",
        "--num-records=300",
        "--record-size=1000",
        "--throughput=-1",
        "--print-metrics",
    ]
    config = write_properties(tmp_path / "client.properties", client)
    report = run(
        java("org.apache.kafka.tools.ProducerPerformance", *load, "--command-config", config)
    ).stdout
    metrics = dict(re.findall(r"producer-metrics:([\w-]+):\S* *: (\S+)", report))
    assert float(metrics["produce-throttle-time-max"]) > 0
    assert float(metrics["successful-reauthentication-total"]) > 0
    assert float(metrics["record-error-total"]) == 0
    ours.wait_for("end_offset", 300, "t")


def test_a_mirror_copies_kafka_over_sasl_ssl(servers: Servers, tmp_path: Path) -> None:
    settings = {
        "security.protocol": "SASL_SSL",
        "ssl.truststore.location": servers.certificate,
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.jaas.config": SCRAM_LOGIN.replace("admin-secret", "hunter2"),
    }
    flags = ["--mirror", f"127.0.0.1:{servers.kafka_tls_port}", "--topic", "other"]
    mirror = Repld(tmp_path / "data", settings).launch(*flags)
    mirror.process.wait_for_output("refused the login with SCRAM-SHA-256: .*invalid credentials")
    assert "hunter2" not in mirror.process.output()
    mirror.kill()
    mirror.settings["sasl.jaas.config"] = SCRAM_LOGIN
    mirror.start(*flags)
    source = stored_batches(servers.kafka.nodes[0].data / "other-0")
    assert source
    mirror.process.wait_until(lambda: mirror.batches("other") == source, "it has the same batches")


def test_a_broker_joins_kafka_with_no_list_of_peers_and_forwards_who_asks(servers: Servers) -> None:
    ours = RepldBroker(servers.kafka, 2)
    ours.settings |= {**SECURE, "listeners": f"INSIDE://{ours.address}"}
    ours.start()
    admin = AdminClient(login(ours.port))
    topics = [NewTopic(f"led-by-{ids[0]}", 1, replica_assignment=[ids]) for ids in ([1, 2], [2, 1])]
    for name, made in admin.create_topics(topics).items():
        made.result(PATIENCE_SECONDS)
        write(login(ours.port, "SCRAM-SHA-256"), name, [b"on both"])
        assert ours.batches(name) == stored_batches(servers.kafka.nodes[0].data / f"{name}-0") != []
    unasked = step(
        "CREATE_TOPICS",
        topics=each("name", ["unasked"], numPartitions=1, replicationFactor=1),
        timeoutMs=30000,
    )
    [answers] = ask([ours.port], ["nobody", "admin"], [unasked], ours.data.with_name("ask.json"))
    assert [answer["topics"][0]["errorCode"] for _, _, answer in answers] == [29, 0]
    ours.stop()


def test_an_observer_logs_in_to_a_controller(servers: Servers, tmp_path: Path) -> None:
    settings = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.jaas.config": f"{MODULES}.plain.PlainLoginModule required {ADMIN};",
    }
    config = write_properties(tmp_path / "client.properties", settings)
    controller = servers.kafka.nodes[0].controller_address
    image = run([REPLCTL, "meta", "--json", "--controller", controller, "--config", config]).stdout
    assert '"other"' in image
