"""The rows of the table. A goal is how many times better than another side librepl should be."""

from __future__ import annotations

from typing import NamedTuple

from bench.figures import KAFKA

FLUSHING = "Kafka with flush.messages=1"
LIVE_HEAP = "Kafka's live heap"
SMALLER = "librepl at 1,000 partitions"
OWNER_CPU = "owner thread's CPU"
MANY, HUGE, TINY = "topics of 10 partitions", "one huge topic", "topics of 1 partition"
SAME, RANDOM = "metadata delta of the same partition", "metadata delta of a random partition"


class Row(NamedTuple):
    label: str
    work: str
    # By side. A goal of None shows the side and asks nothing.
    goals: dict[str, float | None]
    needs_one_goal: bool = False
    ceiling: float | None = None
    # How much more than Kafka's the figure may be.
    margin: float | None = None


def producers(shape: str, batches: float) -> list[Row]:
    default, steady = "Java producer with its defaults", "The same at 5,000 a second"
    return [
        Row(f"{default}, {shape}", f"default producer, {shape}", {KAFKA: 1, FLUSHING: None}),
        Row(f"{steady}: CPU in 10 s, {shape}", f"steady producer's CPU, {shape}", {KAFKA: 2}),
        Row(
            f"{steady}: median wait, {shape}",
            f"steady producer's wait, {shape}",
            {KAFKA: None},
            margin=1,
        ),
        Row(
            f"1 KB for each partition, {shape}",
            f"batches for every partition, {shape}",
            {KAFKA: batches, FLUSHING: None},
        ),
    ]


def recovery(size: str, kafka: float | None, loop: float | None) -> Row:
    return Row(f"Recovery scan, {size}", f"recovery, {size}", {KAFKA: kafka, "pread and CRC": loop})


def append(size: str, kafka: float, loop: float | None) -> Row:
    return Row(f"Leader append, {size}", f"append, {size}", {KAFKA: kafka, "write": loop})


def idle_fetch(partitions: str, kafka: float | None) -> Row:
    work = f"idle fetch, {partitions} partitions"
    return Row(f"CPU for an {work}", work, {KAFKA: kafka})


def copy(shape: str, kafka: float, loop: float) -> Row:
    goals: dict[str, float | None] = {KAFKA: kafka, "socket to file": loop}
    return Row(f"Follower copy, {shape}", f"follower copy, {shape}", goals, needs_one_goal=True)


def metadata(shape: str, label: str, delta: float) -> list[Row]:
    load, memory = f"metadata snapshot load, {shape}", f"metadata memory, {shape}"
    return [
        Row(f"Snapshot load, {label}", load, {KAFKA: 8, "read and CRC": None}),
        Row(f"replctl meta, {label}", f"replctl meta, {shape}", {}, ceiling=450),
        Row(f"replctl meta --json, {label}", f"replctl meta --json, {shape}", {}, ceiling=1000),
        Row(f"Image size, {label}", memory, {KAFKA: None}, ceiling=128),
        Row(f"Delta, same partition, {label}", f"{SAME}, {shape}", {KAFKA: delta, SMALLER: 1 / 3}),
        Row(f"Delta, any partition, {label}", f"{RANDOM}, {shape}", {KAFKA: delta, SMALLER: 1 / 3}),
    ]


def scale(items: str, count: str) -> list[Row]:
    """The cost of one item, beside its cost among a tenth as many."""
    return [
        Row(f"{name} each, {count} {items}", f"scale, {items}, {cost}", {"at a tenth": 1 / 2})
        for name, cost in (("CPU for", "CPU"), ("Memory for", "memory"))
    ]


def beside(load: str, name: str) -> Row:
    return Row(f"Worst wait beside {load}", f"worst wait, {name}", {OWNER_CPU: None}, ceiling=50)


ROWS = [
    *producers("1 partition", 1),
    *producers("100 partitions", 1.5),
    *producers("1,000 partitions", 1.5),
    Row("Java producer, three replicas", "default producer, three replicas", {KAFKA: None}),
    Row("Start to serving after a kill under load", "serving after a kill", {KAFKA: 10}),
    recovery("170 B", 12, 0.7),
    recovery("1.1 KB", 5, 0.7),
    recovery("16 KB", 2.2, 0.7),
    recovery("cold cache, 16 KB", None, None),
    Row("Recovery on two threads", "recovery on two threads", {"one thread": 1.7}),
    append("170 B", 1.5, 0.8),
    append("1.1 KB", 1.5, 0.8),
    append("16 KB", 1.5, 0.7),
    append("64 x 170 B", 10, None),
    Row("Allocations in steady appends", "allocations in steady appends", {}, ceiling=0),
    Row("Read 100-byte records in order", "read in order", {"SQLite": 1.5}),
    Row("Read them at random", "read at random", {"SQLite": 0.5}),
    Row("Read them in order from Python", "Python read in order", {"sqlite3": 1}),
    Row("Start librepl.Broker()", "Python broker start", {}, ceiling=50),
    Row("Two readers in turn", "read, two readers", {"one position": 1 / 2}),
    Row("Two offsets in turn, with no reader", "read, two offsets", {"one position": 1 / 2}),
    idle_fetch("100", None),
    idle_fetch("1,000", None),
    idle_fetch("9,000", 500),
    Row(
        "The same in process, 100,000 partitions",
        "idle fetch round",
        {"librepl at 100 partitions": 1 / 1.5},
    ),
    Row("Allocations in steady fetch rounds", "allocations in steady fetch rounds", {}, ceiling=0),
    Row("CPU to take from kcat", "take from kcat", {KAFKA: 3}),
    Row("CPU to serve to kcat", "serve to kcat", {KAFKA: 1.5, "sendfile": 1 / 1.1}, True),
    Row("CPU to serve to kcat over TLS", "serve over TLS", {KAFKA: 2}),
    Row("CPU to take from kcat over TLS", "take over TLS", {KAFKA: 2}),
    copy("1 partition", 3, 0.7),
    copy("1,000 partitions", 2, 0.8),
    Row("A follower's delay in learning of a commit", "news of a commit", {}, ceiling=5),
    Row("p99 of acks=all, three replicas", "p99 of acks=all", {KAFKA: 2}),
    Row("Writes resume after a leader's SIGKILL", "outage after a kill", {KAFKA: None}, ceiling=3),
    Row("The same after its silent loss", "outage after a silent loss", {KAFKA: None}, ceiling=10),
    Row("Store requests of an idle cluster", "idle store requests", {}, ceiling=0),
    Row("64 producers with fsync", "64 producers with fsync", {KAFKA: None, "one producer": 20}),
    beside("800 KB of zstd batches", "zstd"),
    beside("1,507 partitions being synced", "syncs"),
    beside("a hung tier", "hung tier"),
    beside("20,000 partitions over the descriptor limit", "descriptors"),
    beside("clients that close behind a fetch", "closing"),
    beside("a flood of InitProducerId", "producer ids"),
    beside("1,000 partitions being created", "creation"),
    *metadata(MANY, "100,000 topics", 1),
    *metadata(HUGE, "one topic", 10_000),
    # The worst shape for memory, as each partition brings a topic.
    Row("Image size, a million topics", f"metadata memory, {TINY}", {KAFKA: None}, ceiling=128),
    Row("Load 10,000 empty partitions after a crash", "load after a crash", {KAFKA: 20}),
    Row("Resident memory, empty", "resident, empty", {KAFKA: 50, LIVE_HEAP: None}),
    Row(
        "Resident memory, 10,000 partitions",
        "resident, 10,000 partitions",
        {KAFKA: 20, LIVE_HEAP: None},
    ),
    Row("Start to first answer", "start", {KAFKA: 100}),
    Row("The same for a new directory", "first start", {}, ceiling=30),
    Row("Resident memory after that", "resident, first start", {}, ceiling=6),
    Row("Start to a new group's first record", "first record of a group", {KAFKA: 50}),
    Row("Offset commits, 1 connection", "offset commits, 1", {KAFKA: 1}),
    Row("Offset commits, 64 connections", "offset commits, 64", {KAFKA: 1}),
    Row("Transactions, 1 producer", "transactions, 1", {KAFKA: 1}),
    Row("Transactions, 16 producers", "transactions, 16", {KAFKA: 1}),
    Row("Create 1,000 partitions", "create partitions", {KAFKA: 5}),
    *(Row(f"CRC-32C, {n}", f"CRC-32C, {n}", {"ISA-L": 0.9}) for n in ("64 B", "1 KB", "1 MB")),
    Row("Remote read, directory", "sequential remote read, directory", {"read(2)": None}),
    Row("Remote read, S3", "sequential remote read, S3", {"libcurl": 0.8}),
    Row("Backup of 1,000 busy partitions", "store requests an hour", {}, ceiling=2000),
    Row("Restore from S3", "restore", {"curl": 0.7}),
    Row("A mirror's CPU", "mirror's CPU", {"MirrorMaker 2": 5}),
    *scale("partitions", "10,000"),
    *scale("segments", "10,000"),
    *scale("producers", "100,000"),
    *scale("sessions", "10,000"),
    *scale("connections", "10,000"),
]
