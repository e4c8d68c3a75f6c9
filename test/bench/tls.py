"""The server's CPU time for kcat's traffic over TLS."""

from __future__ import annotations

import random
import subprocess
from functools import partial
from pathlib import Path

from bench.figures import Figures, sized
from bench.jvm import JAVA
from bench.one_server import KCAT_CONSUMER, KCAT_PRODUCER, cpu_to_take, each, stored_bytes
from bench.servers import (
    GB,
    KAFKA_SETTINGS,
    MB,
    KafkaServer,
    RepldServer,
    Server,
    batch_of,
    end_offset,
    write_back,
)
from harness.kafka import KafkaCluster
from harness.process import PATIENCE_SECONDS, free_port
from harness.protocol import Client, fill
from harness.tls import Authority

SERVED = sized(8, 200) * MB // 110
# kcat encrypts each message as a TLS record of its own, which is slow at both ends.
TAKEN = sized(8, 40) * MB // 110
# Both sides have the first choice of Java and of OpenSSL.
CIPHER = {"ssl.cipher.suites": "TLS_AES_256_GCM_SHA384"}


class Secured:
    """Servers with a TLS listener beside the plain one, through which they are set up."""

    def __init__(self, home: Path) -> None:
        self.authority = Authority(home)
        settings = {**self.authority.settings(self.authority.issue("server")), **CIPHER}
        own = RepldServer(home / "repld")
        own.node.settings |= settings
        self.ports = {own.name: free_port(), KafkaServer.name: free_port()}
        own.flags.append(f"--listen={own.address},SSL://127.0.0.1:{self.ports[own.name]}")
        self.servers: list[Server] = [own]
        if JAVA:
            node = KafkaCluster(home, settings={**KAFKA_SETTINGS, **settings}).nodes[0]
            node.settings["listeners"] = (
                f"PLAINTEXT://{node.address},SSL://127.0.0.1:{self.ports[KafkaServer.name]},"
                f"CONTROLLER://{node.controller_address}"
            )
            node.settings["listener.security.protocol.map"] = (
                "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT"
            )
            self.servers.append(KafkaServer(node))
        for server in self.servers:
            server.start()

    def kcat(self, server: Server, *words: str) -> bytes:
        place = ["-b", f"127.0.0.1:{self.ports[server.name]}", "-Xsecurity.protocol=SSL"]
        trust = f"-Xssl.ca.location={self.authority.certificate}"
        return subprocess.check_output(["kcat", *place, trust, *words], timeout=PATIENCE_SECONDS)


def serve(secured: Secured, server: Server) -> float:
    def consume() -> None:
        wanted = ["-C", "-tserved", "-obeginning", "-e", "-q", "-Xcheck.crcs=true", "-f", "."]
        dots = secured.kcat(server, *wanted, *KCAT_CONSUMER)
        with Client(server.port) as client:
            assert len(dots) == end_offset(client, "served")

    return server.cpu_seconds_of(consume) * GB / stored_bytes(server, "served")


def take(secured: Secured, lines: Path, server: Server) -> float:
    words = ["-P", "-ttaken", *KCAT_PRODUCER, "-l", str(lines)]
    return cpu_to_take(server, "taken", TAKEN, lambda: secured.kcat(server, *words))


def measure_tls(home: Path, figures: Figures) -> None:
    secured = Secured(home)
    for server in secured.servers:
        server.add_topic("taken", 1)
        server.add_topic("served", 1)
        fill(server.port, "served", batch_of(150), SERVED // 150)
    lines = home / "lines"
    lines.write_text(f"{random.Random(1).randbytes(50).hex()}\n" * TAKEN)
    write_back(home)
    for work, run in (("serve", partial(serve, secured)), ("take", partial(take, secured, lines))):
        sides = each(secured.servers, run)
        figures.compare(f"{work} over TLS", "s/GB", sides, 3, warm_ups=sized(0, 2))
