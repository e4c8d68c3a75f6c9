"""What the Python package offers, as pip installs it."""

import asyncio
import os
import sys
from pathlib import Path

import librepl
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from kafka import KafkaConsumer

from harness.clients import Admin, produce
from harness.kafka import KafkaCluster
from harness.process import PATIENCE_SECONDS, run, wait_until
from harness.tools import dump

VALUES = [b"%05d" % number * 200 for number in range(500)]


@pytest.fixture
def crashed(tmp_path: Path) -> Path:
    """A data directory with no clean marker, and no record of what was synced."""
    (tmp_path / "data").mkdir()
    with librepl.Log(tmp_path / "data/events-3") as log:
        for value in VALUES:
            log.append(value)
    (tmp_path / "data/events-3/repl.resume").unlink()
    return tmp_path / "data"


@pytest.fixture(scope="module")
def server(request: pytest.FixtureRequest, full: bool) -> tuple[str, Path]:
    """The address and directory of broker 1. Kafka takes longer to start than these tests run."""
    if full:
        kafka: KafkaCluster = request.getfixturevalue("kafka")
        return kafka.bootstrap, kafka.nodes[0].data
    broker = librepl.Broker({"node.id": 1})
    request.addfinalizer(broker.close)
    return broker.address, Path(broker.path)


def log_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*.log"))


def test_log_keeps_null_and_empty_apart(tmp_path: Path) -> None:
    with librepl.Log(tmp_path / "t-0") as log:
        assert [log.append(b"v", key=b"k"), log.append(b""), log.append(None, key=b"")] == [0, 1, 2]
        assert [(r.key, r.value) for r in log] == [(b"k", b"v"), (None, b""), (b"", None)]
        with pytest.raises(librepl.OutOfRange, match="99"):
            next(log.read(99))
    with pytest.raises(ValueError, match="closed"):
        log.append(b"late")
    assert [record["value"] for record in dump(tmp_path / "t-0")] == ["v", "", None]


def test_reads_beside_the_one_writer(tmp_path: Path) -> None:
    with librepl.Log(tmp_path / "t-0") as log:
        with pytest.raises(librepl.Locked):
            librepl.Log(tmp_path / "t-0")
        with librepl.Log(tmp_path / "t-0", read_only=True) as reader:
            log.append(b"after the open")
            assert [record.value for record in reader] == [b"after the open"]
            with pytest.raises(librepl.Error, match="only for reading"):
                reader.append(b"refused")


def test_names_a_mistyped_setting(tmp_path: Path) -> None:
    with pytest.raises(librepl.NotFound, match=r"segment\.bytes"):
        librepl.Log(tmp_path / "t-0", {"segment.byte": 1})


def test_store_reports_progress_and_holds_the_lock(crashed: Path) -> None:
    reports: list[librepl.Progress] = []
    with librepl.Store(crashed, reports.append) as store:
        [(topic, partition, log)] = store
        assert (topic, partition, [r.value for r in log]) == ("events", 3, VALUES)
        with pytest.raises(librepl.Locked):
            librepl.Store(crashed)
    assert reports[-1].bytes_done == reports[-1].bytes_total == log_bytes(crashed)
    with pytest.raises(ValueError, match="closed"):
        log.sync()


def test_exception_in_the_callback_cancels_recovery(crashed: Path) -> None:
    def interrupt(_: librepl.Progress) -> None:
        raise InterruptedError

    with pytest.raises(InterruptedError):
        librepl.Store(crashed, interrupt)
    with librepl.Store(crashed) as store:
        assert [log.offsets for _, _, log in store] == [range(len(VALUES))]


def test_reads_a_brokers_metadata(server: tuple[str, Path]) -> None:
    address, data = server
    Admin(address).create_topic("described", [[1], [1]], {"retention.ms": 1234})
    with librepl.Image(data / "__cluster_metadata-0") as image:
        [topic] = [topic for topic in image.topics() if topic.name == "described"]
        assert image.feature("metadata.version") == 33
        assert image.offset > 0
    assert topic.configs == {"retention.ms": "1234"}
    assert [(p.index, p.leader, p.isr) for p in topic.partitions] == [(0, 1, (1,)), (1, 1, (1,))]
    written = data / "described-0/partition.metadata"
    wait_until(written.exists, "the broker to write the topic's id")
    assert topic.id in written.read_text()


def test_reader_follows_in_order_across_a_seek(server: tuple[str, Path]) -> None:
    address, _ = server
    Admin(address).create_topic("read")
    produce(address, "read", VALUES, config={"compression.type": "zstd"})

    async def read() -> list[bytes | None]:
        with librepl.Reader(address) as reader:
            reader.assign("read", 0)
            first = [(await anext(reader))[2].value for _ in VALUES]
            reader.seek("read", 0, 123)
            return [*first, (await anext(reader))[2].value]

    assert asyncio.run(asyncio.wait_for(read(), PATIENCE_SECONDS)) == [*VALUES, VALUES[123]]


def test_package_needs_no_tool_or_header_to_run(tmp_path: Path) -> None:
    package = Path(librepl.__file__).parent
    assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists()
    script = "import librepl; print(librepl.Log('t-0').append(b'v'))"
    assert run(["env", "-i", "-C", tmp_path, sys.executable, "-c", script]).stdout == "0\n"


def test_fixture_serves_a_group_with_the_clients_defaults(kafka_broker: librepl.Broker) -> None:
    producer = Producer({"bootstrap.servers": kafka_broker.address})
    for value in VALUES:
        producer.produce("orders", value)
    assert producer.flush(PATIENCE_SECONDS) == 0
    group = {"group.id": "g", "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": kafka_broker.address, **group})
    consumer.subscribe(["orders"])
    messages = consumer.consume(len(VALUES), PATIENCE_SECONDS)
    assert [message.value() for message in messages] == VALUES
    # A commit that names nothing fails if the automatic one has come first.
    consumer.commit(message=messages[-1], asynchronous=False)
    [committed] = consumer.committed([TopicPartition("orders", 0)], PATIENCE_SECONDS)
    consumer.close()
    assert committed.offset == len(VALUES)
    assert [record.value for record in kafka_broker.reader("orders")] == VALUES


def test_fixture_serves_a_group_of_kafka_python(kafka_broker: librepl.Broker) -> None:
    produce(kafka_broker.address, "orders", VALUES[:1])
    consumer = KafkaConsumer(
        "orders", bootstrap_servers=kafka_broker.address, group_id="g", auto_offset_reset="earliest"
    )
    [[record]] = wait_until(lambda: consumer.poll(100), "it has read the record").values()
    consumer.close()
    assert record.value == VALUES[0]


@pytest.mark.parametrize("name", ["my topic", "a,b", "a:3", "a\n", ""])
def test_broker_refuses_what_is_not_one_topics_name(name: str) -> None:
    with pytest.raises(librepl.Error, match="not a topic name"):
        librepl.Broker(topics=[name])


def test_broker_has_its_topics_and_leaves_nothing() -> None:
    with librepl.Broker({"repl.topics": "x"}, topics=["y"]) as broker:
        assert {replica.topic for replica in broker.replicas()} == {"x", "y"}
    with librepl.Broker(topics={"a": 2}) as broker:
        assert broker.append("a", b"first", partition=1) == 0
        broker.create_topic("small", 1, {"max.message.bytes": 100})
        with pytest.raises(librepl.Rejected) as refusal:
            broker.append("small", bytes(200))
        assert refusal.value.kafka_code == 10  # MESSAGE_TOO_LARGE
        with pytest.raises(librepl.Rejected, match="exists"):
            broker.create_topic("a")
        found = {(r.topic, r.partition, r.role) for r in broker.replicas()}
        assert found == {("a", 0, "leader"), ("a", 1, "leader"), ("small", 0, "leader")}
        with librepl.Reader(broker.address) as reader:
            reader.assign("a", 1)
            assert next(iter(reader))[2].value == b"first"
    assert not os.path.exists(broker.path)


def test_node_commits_to_its_follower_or_says_that_it_cannot_tell(tmp_path: Path) -> None:
    settings = {"repl.topics": "t", "repl.peers": "127.0.0.1", "min.insync.replicas": 2}
    with librepl.Node(tmp_path / "a", settings) as leader:
        with pytest.raises(librepl.Rejected):
            leader.append("t", b"alone")
        with librepl.Node(tmp_path / "b", {"repl.follow": leader.address}) as follower:
            wait_until(lambda: leader.replicas()[0].isr_count == 2, "the follower to be in sync")
            reader = follower.reader("t")
            assert leader.append_batch("t", [b"x", b"y"]) == range(2)
            assert [getattr(reader.poll(PATIENCE_SECONDS), "value", 0) for _ in "xy"] == [
                b"x",
                b"y",
            ]
            with pytest.raises(librepl.Rejected):
                follower.append("t", b"not the leader")
            leader.timeout = 0
            with pytest.raises(librepl.Undecided):
                # The follower cannot acknowledge the record while its lock is held.
                follower._engine.run(leader.append, "t", b"not waited for")
            assert getattr(reader.poll(PATIENCE_SECONDS), "value", 0) == b"not waited for"


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_batch_keeps_headers_times_and_nulls(tmp_path: Path, compression: str) -> None:
    headers = ((b"a", b"1"), (b"a", None), (b"", b""))
    records = [
        librepl.Record(0, 5, None, b"v", ()),
        librepl.Record(1, 7, b"k", None, headers),
        librepl.Record(2, 9, b"", b"", ((b"z", b"26"),)),
    ]
    with librepl.Log(tmp_path / "t-0") as log:
        assert log.append_batch(records * 3, compression) == range(9)
        assert [record[1:] for record in log] == [record[1:] for record in records] * 3
        assert (log.find_time(6), log.find_time(10)) == (1, None)
        with pytest.raises(TypeError):
            log.append_batch([b"fine", "text"])  # type: ignore[list-item]
        with pytest.raises(TypeError, match="dict"):
            log.append_batch({b"key": b"value"})
        assert log.offsets == range(9)


def test_reader_resumes_at_a_cursor_and_is_told_of_deletion(tmp_path: Path) -> None:
    with librepl.Log(tmp_path / "t-0") as log:
        log.append_batch(VALUES)
        reader = log.reader()
        for record in reader:
            if record.offset == 99:
                break
        log.set_cursor("c", reader.position)
        assert next(reader).offset == 100
        reader.seek(7)
        assert [record.value for record in reader] == VALUES[7:]
        assert reader.poll(0) is None
        log.append(b"later")
        assert [record.value for record in reader] == [b"later"]
    with librepl.Log(tmp_path / "t-0") as log:
        reader = log.reader(log.cursor("c"))
        assert reader.position == 100
        log.delete_before(130)
        assert (log.cursor("c"), log.cursor_loss("c")) == (130, 30)
        with pytest.raises(librepl.OutOfRange):
            next(reader)


def test_reader_gives_no_record_that_was_cut_after_it_read_ahead(tmp_path: Path) -> None:
    with librepl.Log(tmp_path / "t-0") as log:
        for _ in range(20):
            log.append(b"old")
        reader, overtaken = log.reader(), log.reader()
        assert [next(reader).offset for _ in range(7)] == list(range(7))
        log.truncate(8)
        log.append(b"new")
        assert [(record.offset, record.value) for record in reader] == [(7, b"old"), (8, b"new")]
        assert [next(overtaken).offset for _ in range(2)] == [0, 1]
        log.delete_before(4)
        with pytest.raises(librepl.OutOfRange):
            next(overtaken)


def test_store_adds_and_removes_partitions(tmp_path: Path) -> None:
    with librepl.Store(tmp_path / "data", create=True) as store:
        with store.add("t", 2) as log:
            log.append(b"v")
        assert [record.value for record in store.log("t", 2)] == [b"v"]
        reader = log.reader()
        store.remove("t", 2)
        with pytest.raises(librepl.NotFound):
            log.append(b"late")
        with pytest.raises(librepl.Error, match="closed"):
            next(reader)


def test_tier_keeps_what_left_the_disk(tmp_path: Path) -> None:
    url = f"file:{tmp_path}/tier"
    values = [value * 10 for value in VALUES]
    settings = {"segment.bytes": 1 << 20, "local.retention.bytes": 1}
    with librepl.Log(tmp_path / "t-0", settings, tier=url) as log:
        for value in values:
            log.append(value)
        log.maintain()
        wait_until(lambda: log.size < 2 << 20, "copied segments to leave the disk")
        assert [record.value for record in log] == values
    with librepl.Tier(url) as tier:
        [remote] = tier
        count = len(remote.offsets)
        assert (remote.topic, remote.partition) == ("t", 0) and count > 400
        assert [record.value for record in remote.read(3)] == values[3:count]
        (tmp_path / "copy").mkdir()
        remote.restore(tmp_path / "copy/t-0")
    assert [record.value for record in librepl.Log(tmp_path / "copy/t-0")] == values[:count]
