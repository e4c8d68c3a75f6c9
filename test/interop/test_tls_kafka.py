"""Mutual TLS with a real Kafka, on stores that Java's keytool wrote."""

from __future__ import annotations

import shlex
from pathlib import Path

import pytest

from harness.clients import Admin, produce
from harness.kafka import KafkaCluster, write_properties
from harness.process import free_port, run
from harness.repld import Repld, RepldBroker, stored_batches
from harness.tls import PASSWORD, Authority, to_pkcs12
from harness.tools import REPLCTL, REPLD


class Secured:
    """Brokers and the controller speak mutual TLS. A plain listener lets the tests set it up."""

    def __init__(self, home: Path) -> None:
        self.authority = Authority(home)
        self.client = self.authority.issue("client")
        self.jks, trust = home / "trust.jks", home / "trust.jks.p12"
        store = ["-keystore", self.jks, "-storetype", "JKS", "-storepass", PASSWORD]
        run(["keytool", "-importcert", "-noprompt", "-file", self.authority.certificate, *store])
        self.convert_as_repld_says(home)
        self.stores = {
            "ssl.keystore.location": to_pkcs12(self.authority.issue("node"), home / "node.p12"),
            "ssl.keystore.password": PASSWORD,
            "ssl.truststore.location": trust,
            "ssl.truststore.password": PASSWORD,
        }
        self.settings = self.stores | {
            "ssl.client.auth": "required",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SAFE:SSL,CONTROLLER:SSL",
            "inter.broker.listener.name": "SAFE",
        }
        self.cluster = KafkaCluster(home, settings=self.settings)
        self.kafka = self.cluster.nodes[0]
        self.address = f"127.0.0.1:{free_port()}"
        self.kafka.settings["listeners"] = (
            f"PLAINTEXT://{self.kafka.address},SAFE://{self.address},"
            f"CONTROLLER://{self.kafka.controller_address}"
        )
        self.cluster.start()

    def convert_as_repld_says(self, home: Path) -> None:
        flags = ["--listen=SSL://127.0.0.1:0", f"--set=ssl.keystore.location={self.jks}"]
        said = run([REPLD, "--dir", home / "unused", *flags], status=2).stderr
        command = shlex.split(said[said.index("keytool") :].splitlines()[0])
        run([*command, "-srcstorepass", PASSWORD, "-deststorepass", PASSWORD])

    def librdkafka(self) -> dict[str, str]:
        files = {"ssl.key.location": str(self.client), "ssl.certificate.location": str(self.client)}
        trust = {"ssl.ca.location": str(self.authority.certificate)}
        return {"security.protocol": "SSL", **files, **trust}


@pytest.fixture(scope="module")
def secured(tmp_path_factory: pytest.TempPathFactory) -> Secured:
    return Secured(tmp_path_factory.mktemp("kafka"))


def test_a_mirror_copies_over_mutual_tls(secured: Secured, tmp_path: Path) -> None:
    Admin(secured.kafka.address).create_topic("orders")
    produce(secured.kafka.address, "orders", [b"%d" % number * 500 for number in range(3000)])
    flags = ["--mirror", secured.address, "--topic", "orders", "--set=security.protocol=SSL"]
    mirror = Repld(tmp_path / "mirror", secured.stores).start(*flags)
    mirror.wait_for("end_offset", 3000, "orders")
    assert mirror.batches("orders") == stored_batches(secured.kafka.data / "orders-0")
    mirror.stop()
    keyless = Repld(tmp_path / "keyless", secured.authority.settings()).launch(*flags)
    keyless.process.wait_for_output("TLS: .*certificate")


def test_replctl_reads_the_controller(secured: Secured, tmp_path: Path) -> None:
    settings = {**secured.stores, "security.protocol": "SSL"}
    file = write_properties(tmp_path / "client.properties", settings)
    flags = ["--controller", secured.kafka.controller_address, "--config", file]
    assert "SAFE" in run([REPLCTL, "meta", *flags]).stdout


def test_a_broker_leads_and_follows_kafka_on_the_same_settings(secured: Secured) -> None:
    broker, address = RepldBroker(secured.cluster, 2), f"127.0.0.1:{free_port()}"
    broker.settings |= secured.settings
    broker.settings["listeners"] = f"PLAINTEXT://{broker.address},SAFE://{address}"
    broker.start()
    admin = Admin(secured.kafka.address)
    admin.create_topic("both", [[2, 1], [1, 2]], {"min.insync.replicas": 2})
    for partition in (0, 1):
        admin.wait_for_isr("both", [1, 2], partition)
        produce(address, "both", [bytes(1000)] * 2000, partition, secured.librdkafka())
        theirs = stored_batches(secured.kafka.data / f"both-{partition}")
        assert broker.batches("both", partition) == theirs != []
    broker.stop()
