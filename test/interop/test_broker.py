"""repld brokers under a real KRaft controller."""

from __future__ import annotations

import json
import re
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]  # It has no __all__.
    AclBinding,
    AclOperation,
    AclPermissionType,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)

from harness.clients import Admin, consume, produce
from harness.kafka import KafkaCluster, random_id, write_properties
from harness.process import PATIENCE_SECONDS, Process, free_port, run, wait_until
from harness.protocol import batch, fill
from harness.repld import RepldBroker
from harness.tools import REPLD, java

QUICK_SESSIONS = {"broker.session.timeout.ms": 2500, "broker.heartbeat.interval.ms": 200}
RACK_AWARE = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
LEADER, FOLLOWER = 1, 2
# SIGTERM closes the verifiable producer from another thread, which may overtake its last send.
TOO_LATE = "after producer has been closed|Producer closed while"
Brokers = dict[int, RepldBroker]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> KafkaCluster:
    return KafkaCluster(tmp_path_factory.mktemp("kraft"), ["controller"], QUICK_SESSIONS).start()


@pytest.fixture(scope="module")
def trio(cluster: KafkaCluster) -> Brokers:
    nodes = {node_id: RepldBroker(cluster, node_id) for node_id in (11, 12, 13)}
    for broker in nodes.values():
        broker.settings |= {"log.retention.check.interval.ms": 100, "log.retention.ms": None}
        broker.settings["replica.selector.class"] = RACK_AWARE
        broker.settings["broker.rack"] = f"rack-{broker.node_id}"
    return nodes


@pytest.fixture
def brokers(trio: Brokers) -> Iterator[Brokers]:
    for broker in trio.values():
        broker.start()
    yield trio
    for broker in trio.values():
        broker.stop()


def bootstrap(brokers: Brokers) -> str:
    return ",".join(broker.address for broker in brokers.values())


def segments(broker: RepldBroker, partition: str) -> int:
    return len(list((broker.data / partition).glob("*.log")))


def set_config(admin: Admin, kind: ResourceType, name: str, key: str, value: str) -> None:
    entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(kind, name, incremental_configs=[entry])
    admin.result(admin.client.incremental_alter_configs([resource])[resource])


def acknowledged(producer: Process) -> list[tuple[int, bytes]]:
    output = producer.output()
    lines = [line for line in output[: output.rfind("\n")].split("\n") if line.startswith("{")]
    events = [json.loads(line) for line in lines]
    errors = [event for event in events if event["name"] == "producer_send_error"]
    assert [error for error in errors if not re.search(TOO_LATE, str(error["message"]))] == []
    sent = [event for event in events if event["name"] == "producer_send_success"]
    return [(event["offset"], event["value"].encode()) for event in sent]


def wait_for_leader(among: list[RepldBroker]) -> RepldBroker:
    def find() -> RepldBroker | None:
        return next((node for node in among if node.gauge("role", "verified") == LEADER), None)

    return wait_until(find, "one of them leads")


def wait_for_progress(producer: Process) -> None:
    count = len(acknowledged(producer))
    producer.wait_until(lambda: len(acknowledged(producer)) > count + 50, "more is acknowledged")


def test_no_acknowledged_record_is_lost_while_leaders_are_killed_and_paused(
    brokers: Brokers, tmp_path: Path, full: bool
) -> None:
    server = ["--bootstrap-server", bootstrap(brokers), "--topic", "verified"]
    shape = ["--replication-factor", 3, "--partitions", 1, "--config", "min.insync.replicas=2"]
    run(java("org.apache.kafka.tools.TopicCommand", *server, "--create", *shape))
    admin = Admin(bootstrap(brokers))
    admin.wait_for_isr("verified", brokers)
    settings = {
        "enable.idempotence": "true",
        "retries": 2**31 - 1,
        "request.timeout.ms": 2000,
        "socket.connection.setup.timeout.ms": 2000,
        "delivery.timeout.ms": int(PATIENCE_SECONDS * 1000),
    }
    config = write_properties(tmp_path / "producer.properties", settings)
    flags = ["--acks", -1, "--throughput", 500, "--command-config", config]
    command = java("org.apache.kafka.tools.VerifiableProducer", *server, *flags)
    producer = Process(command, tmp_path / "producer.log")

    faults = 20 if full else 4
    for fault in range(faults):
        wait_for_progress(producer)
        leader = wait_for_leader(list(brokers.values()))
        leader.process.send(signal.SIGSTOP if fault % 2 else signal.SIGKILL)
        wait_for_leader([broker for broker in brokers.values() if broker is not leader])
        wait_for_progress(producer)
        if fault % 2:
            leader.process.send(signal.SIGCONT)
        else:
            leader.start()
        leader.wait_for("role", FOLLOWER, "verified")
        for broker in brokers.values():
            broker.wait_for("in_sync_replicas", 3, "verified")
    wait_for_progress(producer)
    producer.stop()

    acks = acknowledged(producer)
    print(f"{faults} faults, {len(acks)} records acknowledged")
    stored = consume(bootstrap(brokers), "verified")
    assert stored == [(offset, str(offset).encode()) for offset in range(len(stored))]
    assert stored[: len(acks)] == acks
    for broker in brokers.values():
        broker.wait_for("end_offset", len(stored), "verified")
        assert broker.batches("verified") == brokers[11].batches("verified")
    shown = run(java("org.apache.kafka.tools.TopicCommand", *server, "--describe")).stdout
    assert "min.insync.replicas=2" in shown


def test_a_stopping_broker_hands_over_its_leadership(brokers: Brokers) -> None:
    admin = Admin(bootstrap(brokers))
    admin.create_topic("handed", [[11, 12]])

    def racks() -> list[str]:
        nodes = admin.result(admin.client.describe_cluster()).nodes
        return sorted(node.rack for node in nodes)

    wait_until(lambda: racks() == ["rack-11", "rack-12", "rack-13"], "each rack is listed")
    brokers[12].wait_for("role", FOLLOWER, "handed")
    brokers[11].stop()
    # The controller lets it go only once every broker has heard of the new leader.
    assert brokers[12].gauge("role", "handed") == LEADER
    assert "brokerEpoch" in (brokers[11].data / ".kafka_cleanshutdown").read_text()
    brokers[11].start()
    admin.wait_for_isr("handed", [11, 12])


def test_a_consumer_reads_from_the_follower_in_its_rack(brokers: Brokers) -> None:
    Admin(bootstrap(brokers)).create_topic("racked", [[11, 12, 13]])
    produce(bootstrap(brokers), "racked", [b"near"] * 5)
    settings = {"bootstrap.servers": bootstrap(brokers), "group.id": "unused", "log_level": 0}
    consumer = Consumer({**settings, "client.rack": "rack-13", "enable.auto.commit": False})
    consumer.assign([TopicPartition("racked", 0, 0)])
    values = [message.value() for message in consumer.consume(5, PATIENCE_SECONDS)]
    consumer.close()
    assert values == [b"near"] * 5
    served = [broker.metrics()["consumed_bytes_total"] > 0 for broker in brokers.values()]
    assert served == [False, False, True]


def test_kafka_s_tool_moves_a_partition_under_a_throttle(brokers: Brokers, tmp_path: Path) -> None:
    old, new = brokers[11], brokers[12]
    admin = Admin(bootstrap(brokers))
    admin.create_topic("moved", [[11]], {"retention.ms": -1})
    old.wait_for("role", LEADER, "moved")
    fill(old.port, "moved", batch([bytes(600_000)]), 20)
    written = old.batches("moved")
    plan = tmp_path / "plan.json"
    move = {"topic": "moved", "partition": 0, "replicas": [12], "log_dirs": [str(new.data)]}
    plan.write_text(json.dumps({"version": 1, "partitions": [move]}))
    flags = ["--bootstrap-server", old.address, "--reassignment-json-file", plan]
    tool = java("org.apache.kafka.tools.reassign.ReassignPartitionsCommand", *flags)
    run([*tool, "--execute", "--throttle", 1000])
    new.process.wait_until(lambda: new.gauge("end_offset", "moved"), "it has a batch")
    assert "still in progress" in run([*tool, "--verify"]).stdout
    # One batch passes each time the rate's window has emptied.
    assert new.gauge("end_offset", "moved") in range(1, len(written))

    for node_id, side in ("11", "leader"), ("12", "follower"):
        rate = f"{side}.replication.throttled.rate"
        set_config(admin, ResourceType.BROKER, node_id, rate, str(2**40))
    new.wait_for("role", LEADER, "moved")
    assert new.batches("moved") == written
    wait_until(lambda: not list(old.data.glob("moved-*")), "the old replica is deleted")
    assert "Clearing broker-level throttles" in run([*tool, "--verify"]).stdout


def test_retention_is_the_topic_s_and_waits_for_the_metadata(brokers: Brokers) -> None:
    """The records are years old, so Kafka's default retention deletes them."""
    admin = Admin(bootstrap(brokers))
    broker = brokers[11]
    for topic, config in (("kept", {"retention.ms": -1}), ("default", {})):
        admin.create_topic(topic, [[11]], {"internal.segment.bytes": 1000, **config})
        broker.wait_for("role", LEADER, topic)
        fill(broker.port, topic, batch([bytes(600)]), 5)
    broker.wait_for("start_offset", 5, "default")
    assert segments(broker, "kept-0") == 5

    # Its own settings would delete them too, and for a while no controller says otherwise.
    broker.stop()
    silent = f"1@127.0.0.1:{free_port()}"
    hasty = ["--set=log.retention.ms=1", "--set=initial.broker.registration.timeout.ms=1000"]
    run(broker.command(*hasty, f"--set=controller.quorum.voters={silent}"), status=3)
    broker.start(hasty[0])
    assert segments(broker, "kept-0") == 5
    set_config(admin, ResourceType.TOPIC, "kept", "retention.ms", "1000")
    broker.wait_for("start_offset", 5, "kept")


def test_logs_are_deleted_when_asked_and_strays_are_kept(brokers: Brokers) -> None:
    admin = Admin(brokers[11].address)
    for topic in ("doomed", "reborn"):
        admin.create_topic(topic, [[11, 12]], {"retention.ms": -1})
        produce(brokers[11].address, topic, [b"first life"])
    admin.result(admin.client.delete_topics(["doomed"])["doomed"])
    wait_until(lambda: not list(brokers[12].data.glob("doomed-*")), "the log is deleted")

    brokers[12].stop()
    # A client that took broker 12 for the controller would first have to ask again.
    admin = Admin(brokers[11].address)
    admin.result(admin.client.delete_topics(["reborn"])["reborn"])
    admin.create_topic("reborn", [[11, 12]])
    brokers[11].wait_for("end_offset", 0, "reborn")
    produce(brokers[11].address, "reborn", [b"second", b"life"])
    brokers[12].start().wait_for("end_offset", 2, "reborn")
    assert brokers[12].batches("reborn") == brokers[11].batches("reborn")
    (stray,) = brokers[12].data.glob("reborn-0.*-stray/*.log")
    assert b"first life" in stray.read_bytes()
    assert "kept as a stray" in brokers[12].process.output()


def files_of(data: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}


@pytest.mark.parametrize("fault", ["cluster id", "node id", "quorum"])
def test_a_refused_broker_names_the_cause_and_touches_no_data(
    cluster: KafkaCluster, brokers: Brokers, tmp_path: Path, fault: str
) -> None:
    admin = Admin(bootstrap(brokers))
    topic = fault.replace(" ", "-")
    admin.create_topic(topic, [[13]])
    produce(bootstrap(brokers), topic, [b"precious"])
    brokers[13].stop()
    twin = RepldBroker(cluster, 13, shutil.copytree(brokers[13].data, tmp_path / "twin"))
    brokers[13].start()
    twin.settings |= {"initial.broker.registration.timeout.ms": 1500, "cluster.id": None}
    cause = "13"
    if fault == "cluster id":
        twin.settings["initial.broker.registration.timeout.ms"] = None  # The refusal ends it.
        meta = twin.data / "meta.properties"
        cause = random_id()
        meta.write_text(meta.read_text().replace(cluster.cluster_id, cause))
    elif fault == "quorum":
        cause = f"127.0.0.1:{free_port()}"
        twin.settings["controller.quorum.voters"] = f"1@{cause}"
    before = files_of(twin.data)
    message = run(twin.command(), status=3).stderr.splitlines()[-1]
    print(message)
    assert cause in message
    assert files_of(twin.data) == before


def test_a_directory_goes_from_kafka_to_repld_and_back(cluster: KafkaCluster) -> None:
    kafka = cluster.add(20)
    kafka.start()
    Admin(kafka.address).create_topic("shared", [[20]], {"internal.segment.bytes": 2000})
    written: list[bytes] = []

    def write_and_read_all(address: str, label: str) -> None:
        Admin(address).wait_for_leader("shared")
        for step in range(3):
            values = [f"{label} {step} {number}".encode() * 4 for number in range(20)]
            produce(address, "shared", values)
            written.extend(values)
        assert consume(address, "shared") == list(enumerate(written))

    write_and_read_all(kafka.address, "by Kafka")
    kafka.stop()
    ours = Process([REPLD, "--config", kafka.config()], kafka.home / "repld.log")
    ours.wait_for_output("node 20, broker, serves")
    write_and_read_all(kafka.address, "by repld")
    assert ours.stop() == 0
    kafka.start()
    assert "Skipping recovery" in kafka.process.output()
    write_and_read_all(kafka.address, "by Kafka again")
    kafka.stop()


def test_a_cluster_with_acls_is_joined_only_on_request(tmp_path: Path) -> None:
    authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
    settings = {"authorizer.class.name": authorizer, "super.users": "User:ANONYMOUS"}
    guarded = KafkaCluster(tmp_path, ["controller"], {**settings, **QUICK_SESSIONS}).start()
    broker = RepldBroker(guarded, 2).start()
    acl = AclBinding(
        ResourceType.TOPIC,
        "secret",
        ResourcePatternType.LITERAL,
        "User:alice",
        "*",
        AclOperation.READ,
        AclPermissionType.ALLOW,
    )
    admin = Admin(broker.address)
    admin.client.create_acls([acl])
    broker.process.wait_for_output("the cluster has ACLs, and this node has no authorizer")
    assert broker.process.popen.wait(PATIENCE_SECONDS) == 3
    assert "repl.ignore.acls" in run(broker.command(), status=3).stderr
    assert "does not enforce" in broker.start("--set=repl.ignore.acls=true").process.output()
