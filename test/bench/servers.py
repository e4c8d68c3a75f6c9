"""repld and a Kafka broker behind one interface, each with its default settings."""

from __future__ import annotations

import os
import random
import re
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bench.figures import KAFKA, LIBREPL
from bench.jvm import BROKER_FLAGS, JAVA, ask_java, java_command
from harness import kafka, repld
from harness.process import PATIENCE_SECONDS, Process, run
from harness.protocol import Client, batch, one_partition, produce_request, request
from harness.tools import BUILD

MB, GB = 10**6, 10**9
LIST_OFFSETS = 2
NO_SETTING = "retention.ms=-1"
KAFKA_SETTINGS = {
    **dict.fromkeys(kafka.QUICK),
    # The batches bear an old time.
    "log.retention.ms": -1,
    # A removed replica goes at once, and a new one does not idle for a second after a refusal.
    "log.initial.task.delay.ms": 0,
    "log.segment.delete.delay.ms": 200,
    "replica.fetch.backoff.ms": 10,
}


def batch_of(record_count: int) -> bytes:
    generator = random.Random(1)
    return batch([generator.randbytes(100) for _ in range(record_count)])


def seconds_until(condition: Callable[[], bool], start: float) -> float:
    """Polls at a hundredth of the time that has passed, which takes little from the server."""
    while not condition():
        if (passed := time.perf_counter() - start) > PATIENCE_SECONDS:
            raise TimeoutError("the server did not finish")
        time.sleep(passed / 100)
    return time.perf_counter() - start


def write_back(home: Path) -> None:
    """Syncs the large files, so that the kernel does not write them during a measurement."""
    for folder, _, names in os.walk(home):
        for name in names:
            # A running server may delete one.
            with suppress(FileNotFoundError), open(Path(folder, name)) as file:
                if os.fstat(file.fileno()).st_blocks > 1000:
                    os.fdatasync(file.fileno())


def traffic(*words: object) -> list[float]:
    return [float(word) for word in run([BUILD / "bench/traffic", *words]).stdout.split()]


def end_offset(client: Client, topic: str, partition: int = 0) -> int | None:
    """None while the server does not lead the partition."""
    latest = struct.pack(">i", -1) + one_partition(topic, partition) + struct.pack(">q", -1)
    client.send(request(LIST_OFFSETS, 1, latest))
    error, _, offset = struct.unpack(">hqq", client.receive()[-18:])
    return None if error else int(offset)


def wait_until_led(port: int, topic: str, partitions: int) -> None:
    with Client(port) as client:
        waiting = list(range(partitions))

        def are_all_led() -> bool:
            while waiting and end_offset(client, topic, waiting[-1]) is not None:
                waiting.pop()
            return not waiting

        seconds_until(are_all_led, time.perf_counter())


def produce_in_step(
    port: int, topic: str, connections: int, seconds: float, home: Path
) -> tuple[float, float]:
    """Each connection awaits its acks=all in turn. Gives their rate, and the p99 in us."""
    frame = home / "request"
    frame.write_bytes(produce_request(topic, batch_of(1)))
    error_at = 8 + len(one_partition(topic, 0))
    with Client(port) as client:
        before = end_offset(client, topic)
        count, rate, p99 = traffic("produce", port, frame, error_at, connections, seconds)
        assert before is not None and end_offset(client, topic) == before + count
    return rate, p99


class Server(ABC):
    name: str
    port: int
    data: Path
    process: Process

    @abstractmethod
    def launch(self) -> None: ...

    @abstractmethod
    def add_topic(self, topic: str, partitions: int, setting: str = NO_SETTING) -> None: ...

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def start(self) -> float:
        """Returns the seconds to its first answer."""
        start = time.perf_counter()
        self.launch()
        return seconds_until(self._answers, start)

    def wait_until_answering(self) -> None:
        seconds_until(self._answers, time.perf_counter())

    def _answers(self) -> bool:
        assert self.process.popen.poll() is None, self.process.output()[-4000:]
        try:
            with Client(self.port) as client:
                return client.answers()
        except ConnectionError:
            return False

    def cpu_seconds_of(self, work: Callable[[], object]) -> float:
        # Linux's encoding of clock_getcpuclockid, which Python lacks.
        clock = ~self.process.popen.pid << 3 | 2
        start = time.clock_gettime(clock)
        work()
        return time.clock_gettime(clock) - start

    def resident_mb(self) -> float:
        status = Path(f"/proc/{self.process.popen.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / MB

    def segment(self, topic: str, partition: int = 0) -> Path:
        return self.data / f"{topic}-{partition}" / f"{0:020}.log"


class RepldServer(Server):
    name = LIBREPL

    def __init__(self, data: Path, *flags: object) -> None:
        self.node = repld.Repld(data)
        self.node.settings = {"repl.peers": "127.0.0.1"}
        self.flags = list(flags)
        self.port, self.data = self.node.port, data

    def launch(self) -> None:
        self.process = self.node.launch(*self.flags).process

    def add_topic(self, topic: str, partitions: int, setting: str = NO_SETTING) -> None:
        """repld takes its topics at the start, and a setting holds for all of them."""
        self.node.stop()
        self.flags += [f"--topic={topic}:{partitions}", f"--set={setting}"]
        self.start()
        wait_until_led(self.port, topic, partitions)


class KafkaServer(Server):
    name = KAFKA

    def __init__(self, node: kafka.KafkaNode) -> None:
        self.node = node
        self.port, self.data = node.port, node.data
        self.command = java_command(BROKER_FLAGS, "kafka.Kafka", node.config())
        node.format()

    def launch(self) -> None:
        self.process = Process(self.command, self.node.home / "output.log")

    def add_topic(self, topic: str, partitions: int, setting: str = NO_SETTING) -> None:
        ask_java("create", self.address, topic, partitions, self.node.node_id, setting)
        wait_until_led(self.port, topic, partitions)

    def live_heap_mb(self) -> float:
        """A histogram begins with a full collection."""
        jcmd = Path(str(JAVA)).resolve().with_name("jcmd")
        histogram = run([jcmd, self.process.popen.pid, "GC.class_histogram"]).stdout
        return int(re.findall(r"Total +\d+ +(\d+)", histogram)[0]) / MB


def kafka_servers(home: Path, count: int) -> list[KafkaServer]:
    """A cluster that has not been started, whose first broker is also its controller."""
    roles = ["broker,controller"] + ["broker"] * (count - 1)
    return [KafkaServer(node) for node in kafka.KafkaCluster(home, roles, KAFKA_SETTINGS).nodes]


def started_servers(home: Path) -> list[Server]:
    """A repld and, with Java, a Kafka node."""
    servers = [RepldServer(home / "repld"), *(kafka_servers(home, 1) if JAVA else [])]
    for server in servers:
        server.start()
    return servers
