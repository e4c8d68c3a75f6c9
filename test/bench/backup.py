"""A mirror with an S3 tier: its requests, its CPU beside MirrorMaker 2's, and a restore."""

from __future__ import annotations

import re
import shutil
import socket
import socketserver
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from bench.coordinator import LONE_KAFKA
from bench.figures import LIBREPL, Figures, rounds, sized
from bench.jvm import BROKER_FLAGS, JAVA, java_command
from bench.servers import RepldServer, Server, batch_of, end_offset, kafka_servers, write_back
from harness.kafka import write_properties
from harness.process import Process, run, wait_until
from harness.protocol import PRODUCE, Client, fill, request, string
from harness.protocol import sized as with_length
from harness.repld import Repld
from harness.s3 import ACCESS_KEY, SECRET_KEY, Minio, s3_environment
from harness.tools import REPLCTL, json_lines, maven_jars

MIRROR_MAKER, DOWNLOAD = "MirrorMaker 2", "curl"
BUSY_PARTITIONS = sized(50, 1000)
UPLOADS = sized(40, 132)
DEFAULT_INTERVAL_SECONDS = 7
OWNER_READS_AN_HOUR = 60
RECORDS_PER_BATCH = 150
PARTITIONS = 4
BATCHES = sized(100, 2500)  # For each partition, in each round.


class Counter(socketserver.ThreadingTCPServer):
    """Stands in front of the store, and counts requests."""

    daemon_threads = True

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.port = port
        self.requests: list[bytes] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Forwarder(socketserver.BaseRequestHandler):
    server: Counter

    def pump(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self.server.requests += re.findall(rb"^(GET|PUT|DELETE) /bench", data)
                target.sendall(data)

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", self.server.port)) as store:
            threading.Thread(target=self.pump, args=(store, self.request), daemon=True).start()
            self.pump(self.request, store)


def count_requests(home: Path, store: Minio, figures: Figures) -> None:
    source = Repld(home / "busy").start(f"--topic=busy:{BUSY_PARTITIONS}")
    counter = Counter(store.port)
    mirror = Repld(home / "busy-mirror", {"repl.tier.tail.interval.ms": 100})
    flags = ["--mirror", source.address, "--tier", "s3://bench/busy"]
    mirror.start(*flags, env=s3_environment(counter.server_address[1]))
    records = with_length(batch_of(1))
    parts = b"".join(struct.pack(">i", index) + records for index in range(BUSY_PARTITIONS))
    head = struct.pack(">hhii", -1, 1, 60_000, 1) + string("busy")
    frame = request(PRODUCE, 3, head + struct.pack(">i", BUSY_PARTITIONS) + parts)

    def keep_busy_until(uploads: int) -> tuple[int, int]:
        with Client(source.port) as client:
            while (done := mirror.metrics()["tail_uploads_total"]) < uploads:
                client.send(frame)
                client.receive()
        return done, len(counter.requests)

    last_gauge = f'partition_uploaded_offset{{topic="busy",partition="{BUSY_PARTITIONS - 1}"}}'
    wait_until(lambda: mirror.metrics().get(last_gauge) == 0, "the mirror has every partition")
    first_upload, first_request = keep_busy_until(mirror.metrics()["tail_uploads_total"] + 3)
    last_upload, last_request = keep_busy_until(first_upload + UPLOADS)
    each = (last_request - first_request) / (last_upload - first_upload)
    hourly = each * 3600 / DEFAULT_INTERVAL_SECONDS + OWNER_READS_AN_HOUR
    figures.summarize("store requests an hour", LIBREPL, "requests", [hourly])
    mirror.kill()
    source.kill()
    counter.shutdown()


def kafka_with_groups(home: Path) -> Server:
    """MirrorMaker 2's workers form a group."""
    server = kafka_servers(home, 1)[0]
    server.node.settings.update(LONE_KAFKA)
    server.node.config()
    return server


def start_mirror_maker(home: Path, source: Server) -> Process:
    """It copies into the source's own cluster, as A.data. The brokers' CPU is not counted."""
    one_replica = ["", "checkpoints.topic.", "heartbeats.topic.", "offset-syncs.topic."]
    one_replica += ["offset.storage.", "status.storage.", "config.storage."]
    settings = {
        "clusters": "A, B",
        "A.bootstrap.servers": source.address,
        "B.bootstrap.servers": source.address,
        "A->B.enabled": "true",
        "A->B.topics": "data",
        "emit.heartbeats.enabled": "false",
        **{f"{prefix}replication.factor": 1 for prefix in one_replica},
    }
    main = "org.apache.kafka.connect.mirror.MirrorMaker"
    command = java_command(BROKER_FLAGS, main, write_properties(home / "mm2.properties", settings))
    jars = maven_jars("mirror-maker-4.1.0", Path(__file__).with_name("pom.xml"))
    command[command.index("-cp") + 1] = jars
    return Process(command, home / "mm2.log")


def cpu_seconds(process: Process) -> float:
    # Linux's encoding of clock_getcpuclockid, which Python lacks.
    return time.clock_gettime(~process.popen.pid << 3 | 2)


def compare_cpu(home: Path, store: Minio, figures: Figures) -> None:
    """Both copy the same records as they come. The first round warms up."""
    source = kafka_with_groups(home) if JAVA else RepldServer(home / "source")
    source.start()
    source.add_topic("data", PARTITIONS)
    mirror = Repld(home / "mirror")
    mirror.settings = {"segment.bytes": sized(1, 32) << 20}
    flags = ["--mirror", source.address, "--topic", "data", "--tier", "s3://bench/data"]
    mirror.start(*flags, env=store.env)
    copiers = {LIBREPL: mirror.process}
    if JAVA:
        copiers[MIRROR_MAKER] = start_mirror_maker(home, source)
    records = batch_of(RECORDS_PER_BATCH)
    gigabytes = len(records) * BATCHES * PARTITIONS / 1e9
    samples: dict[str, list[float]] = {side: [] for side in copiers}

    def is_copied(end: int) -> bool:
        with Client(source.port) as client:
            return all(
                mirror.gauge("uploaded_offset", "data", index) == end
                and (not JAVA or (end_offset(client, "A.data", index) or 0) >= end)
                for index in range(PARTITIONS)
            )

    for number in range(1, 2 + rounds(2)):
        before = {side: cpu_seconds(process) for side, process in copiers.items()}
        for index in range(PARTITIONS):
            fill(source.port, "data", records, BATCHES, index)
        end = number * BATCHES * RECORDS_PER_BATCH
        slowest = copiers.get(MIRROR_MAKER, mirror.process)
        slowest.wait_until(partial(is_copied, end), "both have copied everything")
        for side, process in copiers.items():
            samples[side].append((cpu_seconds(process) - before[side]) / gigabytes)
    for side, taken in samples.items():
        figures.summarize("mirror's CPU", side, "s/GB", taken[1:])
    mirror.stop()
    for process in (source.process, *copiers.values()):
        process.kill()


def compare_restore(home: Path, store: Minio, figures: Figures) -> None:
    """Both sides end with their bytes synced. curl has only the segments, eight at a time."""
    target = home / "target"
    listing = run([REPLCTL, "tier", "ls", "--json", "s3://bench/data"], env=store.env).stdout
    urls = [
        f"{store.env['AWS_ENDPOINT_URL_S3']}/bench/data/data-{part['topic_id']}/"
        f"{part['partition']}/{segment['start_offset']:020}-{segment['id']}.log"
        for part in json_lines(listing)
        for segment in part["segments"]
    ]

    def download() -> None:
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", f"{ACCESS_KEY}:{SECRET_KEY}"]
        signing += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        flags = ["-q", "-sf", "--noproxy", "*", "-Z", "--parallel-max", 8, "--remote-name-all"]
        run(["curl", *flags, *signing, "--create-dirs", "--output-dir", target, *urls])
        write_back(target)

    def restore() -> None:
        run([REPLCTL, "tier", "restore", "s3://bench/data", target], env=store.env)

    def rate(work: Callable[[], None]) -> float:
        shutil.rmtree(target, ignore_errors=True)
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        return sum(path.stat().st_size for path in target.rglob("*.log")) / seconds / 1e6

    write_back(home)
    sides = {LIBREPL: lambda: rate(restore), DOWNLOAD: lambda: rate(download)}
    figures.compare("restore", "MB/s", sides, 3)


def measure_backup(home: Path, figures: Figures) -> None:
    store = Minio(home)
    store.make_bucket("bench")
    count_requests(home, store, figures)
    compare_cpu(home, store, figures)
    compare_restore(home, store, figures)
