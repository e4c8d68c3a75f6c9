"""A node's first start, and the creation of partitions."""

from __future__ import annotations

import itertools
import struct
import time
from pathlib import Path

from bench.figures import LIBREPL, Figures, sized
from bench.jvm import JAVA
from bench.one_server import each
from bench.servers import LIST_OFFSETS, RepldServer, Server, kafka_servers, seconds_until
from harness.protocol import Client, create_topics_request, request, string

PARTITIONS = sized(20, 1000)
LATEST = -1


def compare_first_start(home: Path, figures: Figures) -> None:
    resident: list[float] = []

    def start_ms() -> float:
        server = RepldServer(home / f"new-{len(resident)}")
        seconds = server.start()
        resident.append(server.resident_mb())
        server.process.stop()
        return 1000 * seconds

    figures.compare("first start", "ms", {LIBREPL: start_ms}, 5)
    figures.summarize("resident, first start", LIBREPL, "MB", resident)


def creation_ms(server: Server, topic: str) -> float:
    """Kafka answers CreateTopics before it has made the logs, so both are asked about those."""
    head = struct.pack(">i", 1) + string(topic) + struct.pack(">i", PARTITIONS)
    wanted = b"".join(struct.pack(">iq", index, LATEST) for index in range(PARTITIONS))
    question = request(LIST_OFFSETS, 1, struct.pack(">i", -1) + head + wanted)
    with Client(server.port) as client:

        def are_all_led() -> bool:
            client.send(question)
            answers = struct.iter_unpack(">ihqq", client.receive()[len(head) :])
            return sum(error == 0 for _, error, _, _ in answers) == PARTITIONS

        start = time.perf_counter()
        client.send(create_topics_request([topic], PARTITIONS))
        assert client.receive().endswith(string(topic) + struct.pack(">hh", 0, -1))
        return 1000 * seconds_until(are_all_led, start)


def measure_admin(home: Path, figures: Figures) -> None:
    compare_first_start(home, figures)
    ours = RepldServer(home / "repld")
    servers = [ours, *(kafka_servers(home, 1) if JAVA else [])]
    for server in servers:
        server.start()
    names = (f"t{number}" for number in itertools.count())
    sides = each(servers, lambda server: creation_ms(server, next(names)))
    figures.compare("create partitions", "ms", sides, 3)
