"""Several servers: a new follower's copy, its news of a commit, and the latency of acks=all."""

from __future__ import annotations

import filecmp
import itertools
import shutil
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bench.figures import KAFKA, LIBREPL, Figures, sized
from bench.jvm import JAVA, ask_java
from bench.servers import (
    MB,
    KafkaServer,
    RepldServer,
    Server,
    batch_of,
    kafka_servers,
    produce_in_step,
    seconds_until,
    traffic,
    wait_until_led,
    write_back,
)
from harness.process import wait_until
from harness.protocol import Client, fetch_request, fill
from harness.repld import QUICK, RepldBroker

COPY_BYTES = sized(16, 2000) * MB
MANY_PARTITIONS = sized(20, 1000)
LATENCY_SECONDS = sized(0.2, 5.0)
ONE_SEGMENT = f"segment.bytes={2**31 - 1}"
NOT_ENOUGH_REPLICAS = 19
COMMITS = sized(3, 100)
# This replica id may read from a follower at any version of Fetch.
DEBUGGING_REPLICA = -2
ALL_THREE = "min.insync.replicas=3"


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


class Copy:
    """A topic that a new follower copies, again and again."""

    def __init__(self, home: Path, partitions: int) -> None:
        self.home = home
        self.topic = f"copy{partitions}"
        self.partitions = partitions
        self.records = batch_of(150)
        self.batches_each = COPY_BYTES // partitions // len(self.records)
        self.bytes_each = self.batches_each * len(self.records)

    def fill(self, leader: Server) -> None:
        leader.add_topic(self.topic, self.partitions, ONE_SEGMENT)
        for partition in range(self.partitions):
            fill(leader.port, self.topic, self.records, self.batches_each, partition)

    def _rate(self, leader: Server, follower: Server, begin: Callable[[], object]) -> float:
        waiting = [follower.segment(self.topic, index) for index in range(self.partitions)]

        def is_copied() -> bool:
            while waiting and size_of(waiting[-1]) == self.bytes_each:
                waiting.pop()
            return not waiting

        write_back(self.home)
        start = time.perf_counter()
        begin()
        seconds = seconds_until(is_copied, start)
        for index in range(self.partitions):
            files = leader.segment(self.topic, index), follower.segment(self.topic, index)
            assert filecmp.cmp(*files, shallow=False)
        return self.partitions * self.bytes_each / MB / seconds

    def by_repld(self, leader: Server) -> float:
        flags = ["--follow", leader.address, "--node-id=1", f"--set={ONE_SEGMENT}"]
        follower = RepldServer(leader.data.with_name("follower"), *flags)
        rate = self._rate(leader, follower, follower.launch)
        follower.process.kill()
        shutil.rmtree(follower.data)
        # It forgets the follower, whose ISR entry would otherwise have to expire.
        leader.process.stop()
        leader.start()
        return rate

    def by_kafka(self, leader: Server, follower: Server) -> float:
        assign = partial(ask_java, "assign", leader.address, self.topic, self.partitions)
        rate = self._rate(leader, follower, partial(assign, "1,2"))
        wait_until(lambda: ask_java("moving", leader.address) == 0, "the follower is in the ISR")
        assign("1")
        follower.process.wait_until(
            lambda: not any(follower.data.glob(f"{self.topic}-*")), "the replica is gone"
        )
        return rate

    def by_loop(self, source: Path) -> float:
        target = source.with_name("target")
        write_back(self.home)
        (seconds,) = traffic("copy", source, target)
        assert size_of(target) == size_of(source)
        target.unlink()
        return size_of(source) / MB / seconds


def compare_copies(home: Path, brokers: Sequence[Server], figures: Figures) -> None:
    source = home / "source"
    for partitions, label in ((1, "1 partition"), (MANY_PARTITIONS, "1,000 partitions")):
        copy = Copy(home, partitions)
        leader = RepldServer(home / f"leader-{partitions}")
        leader.start()
        copy.fill(leader)
        if partitions == 1:
            source.hardlink_to(leader.segment(copy.topic))
        sides = {LIBREPL: partial(copy.by_repld, leader)}
        if brokers:
            copy.fill(brokers[0])
            sides[KAFKA] = partial(copy.by_kafka, *brokers[:2])
        sides["socket to file"] = partial(copy.by_loop, source)
        figures.compare(f"follower copy, {label}", "MB/s", sides, 3, warm_ups=sized(0, 1))
        leader.process.kill()


def takes_a_record(port: int, topic: str, partition: int) -> bool:
    with Client(port) as client:
        error = client.produce(topic, batch_of(1), partition).error
    assert error in (0, NOT_ENOUGH_REPLICAS), error
    return error == 0


def measure_commit_news(home: Path, figures: Figures) -> None:
    """From an acknowledgement until a consumer that waits at the follower has the record."""
    leader = RepldServer(home / "news-leader", "--topic=t:1", "--set=min.insync.replicas=2")
    follower = RepldServer(home / "news-follower", "--follow", leader.address, "--node-id=1")
    leader.start()
    wait_until_led(leader.port, "t", 1)
    follower.start()
    wait_until(partial(takes_a_record, leader.port, "t", 0), "the ISR is whole")
    with Client(leader.port) as producer, Client(follower.port) as consumer:
        offsets = itertools.count(1)

        def delay_ms() -> float:
            offset = next(offsets)
            consumer.send(fetch_request("t", offset, 0, DEBUGGING_REPLICA, wait_ms=10_000))
            assert producer.produce("t", batch_of(1)) == (0, offset)
            start = time.perf_counter()
            fetched = consumer.receive_fetched()
            assert len(fetched.batches) == 1 and fetched.high_watermark == offset + 1
            return (time.perf_counter() - start) * 1000

        sides = {LIBREPL: lambda: statistics.median(delay_ms() for _ in range(COMMITS))}
        figures.compare("news of a commit", "ms", sides, 3)
    follower.process.kill()
    leader.process.kill()


def compare_latency(home: Path, brokers: Sequence[KafkaServer], figures: Figures) -> None:
    """repld brokers join Kafka's cluster: there acks=all waits for no fsync, as in Kafka."""
    ours = [RepldBroker(brokers[0].node.cluster, node_id) for node_id in (11, 12, 13)]
    for broker in ours:
        broker.settings |= dict.fromkeys([*QUICK, "broker.heartbeat.interval.ms"])
        broker.settings["repl.peers"] = "127.0.0.1"
        broker.start()

    def prepare(topic: str, replicas: str, port: int) -> Callable[[], float]:
        for name, partitions in ((f"{topic}-idle", MANY_PARTITIONS), (topic, 1)):
            ask_java("create", brokers[0].address, name, partitions, replicas, ALL_THREE)
            wait_until_led(port, name, partitions)
            # Only once both followers fetch a partition is a record in it acknowledged.
            wait_until(partial(takes_a_record, port, name, partitions - 1), "the ISR is whole")
        return lambda: produce_in_step(port, topic, 1, LATENCY_SECONDS, home)[1]

    sides = {
        LIBREPL: prepare("ours", "11,12,13", ours[0].port),
        # Broker 1 is busy as the controller.
        KAFKA: prepare("theirs", "2,3,1", brokers[1].port),
    }
    write_back(home)
    for _ in range(sized(0, 10)):
        sides[KAFKA]()
    figures.compare("p99 of acks=all", "us", sides, 3)


def measure_replication(home: Path, figures: Figures) -> None:
    measure_commit_news(home, figures)
    brokers = kafka_servers(home, 3) if JAVA else []
    for broker in brokers:
        broker.launch()
    for broker in brokers:
        broker.wait_until_answering()
    compare_copies(home, brokers, figures)
    if brokers:
        compare_latency(home, brokers, figures)
