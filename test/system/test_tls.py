"""TLS in repld and replctl, against Python's client and each other."""

from __future__ import annotations

import re
import signal
import socket
import ssl
from collections.abc import Mapping
from pathlib import Path

import pytest

from harness.kafka import write_properties
from harness.process import PATIENCE_SECONDS, free_port, run
from harness.protocol import Client, batch, produce_request, request, string
from harness.repld import Repld, lone_node
from harness.tls import PASSWORD, Authority, TlsClient, to_pkcs12
from harness.tools import REPLCTL, REPLD

DESCRIBE_CONFIGS, TOPIC_AUTHORIZATION_FAILED = 32, 29
LARGE = batch([bytes(range(251)) * 200])


class Files:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.authority, self.stranger = Authority(home), Authority(home, "stranger")
        self.server = self.authority.issue("server")
        self.alice = self.authority.issue("alice")
        self.expired = self.authority.issue("expired", days=-1)
        self.misnamed = self.authority.issue("misnamed", hosts="DNS:other.invalid")
        self.unknown = self.stranger.issue("unknown")


@pytest.fixture(scope="module")
def files(tmp_path_factory: pytest.TempPathFactory) -> Files:
    return Files(tmp_path_factory.mktemp("certificates"))


def start(data: Path, settings: Mapping[str, object], *flags: object) -> Repld:
    node = Repld(data, settings)
    return node.start("--listen", f"SSL://{node.address}", "--topic", "t", *flags)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_records_pass_through_a_leader_a_follower_and_a_mirror(
    files: Files, tmp_path: Path, version: ssl.TLSVersion
) -> None:
    settings = {**files.authority.settings(files.server), "ssl.client.auth": "required"}
    settings["ssl.enabled.protocols"] = version.name.replace("_", ".")
    leader = start(tmp_path / "leader", settings)
    follower = start(tmp_path / "follower", settings, "--follow", leader.address)
    mirror = Repld(tmp_path / "mirror", {**settings, "security.protocol": "SSL"})
    mirror.start(f"--listen=PLAINTEXT://{mirror.address}", "--mirror", f"localhost:{leader.port}")
    with TlsClient(leader.port, files.authority, files.alice) as client:
        assert client.tls.version() == settings["ssl.enabled.protocols"]
        # Requests that wait in the session, behind one that pauses the connection.
        client.send(b"".join(produce_request("t", batch([b"%d" % n])) for n in range(300)))
        assert [client.receive_produced() for _ in range(300)] == [(0, n) for n in range(300)]
        for _ in range(199):
            assert client.produce("t", LARGE, acks=1).error == 0
        assert client.produce("t", LARGE).error == 0
        assert client.fetch("t", 0).batches == leader.batches("t")
    for copy in (follower, mirror):
        copy.wait_for("end_offset", 500, "t")
        assert copy.batches("t") == leader.batches("t")
        copy.stop()
    leader.stop()


@pytest.mark.parametrize(
    ("server", "client", "server_says", "client_says"),
    [
        ("expired", "alice", "this side's certificate has expired", "certificate has expired"),
        ("unknown", "alice", "does not trust the issuer", "server's certificate is not trusted"),
        ("misnamed", "alice", "refuses this side's certificate", "does not name the host"),
        ("server", "expired", "not trusted: certificate has expired", "certificate has expired"),
        ("server", "unknown", "client's certificate is not trusted", "does not trust the issuer"),
        ("server", "none", "showed no certificate", "requires a certificate"),
        ("server", "plain", "the client sent plain text", "seems to speak TLS"),
        ("plain", "alice", "seems to speak TLS", "speaks plain text"),
    ],
)
def test_both_sides_name_the_cause(
    files: Files, tmp_path: Path, server: str, client: str, server_says: str, client_says: str
) -> None:
    settings = files.authority.settings(getattr(files, server, None))
    source = Repld(tmp_path / "source", {**settings, "ssl.client.auth": "required"})
    source.start("--listen", ("PLAINTEXT://" if server == "plain" else "SSL://") + source.address)
    mirror = Repld(tmp_path / "mirror", files.authority.settings(getattr(files, client, None)))
    mirror.settings["security.protocol"] = "PLAINTEXT" if client == "plain" else "SSL"
    mirror.launch("--mirror", source.address, "--topic", "t")
    source.process.wait_for_output(server_says)
    mirror.process.wait_for_output(client_says)


def test_the_host_check_can_be_turned_off(files: Files, tmp_path: Path) -> None:
    settings = files.authority.settings(files.misnamed)
    settings["listener.name.ssl.ssl.endpoint.identification.algorithm"] = ""
    leader = start(tmp_path / "leader", settings)
    start(tmp_path / "follower", settings, "--follow", leader.address)
    leader.wait_for("in_sync_replicas", 2, "t")


# The names are those that Java's X500Principal and Kafka's SslPrincipalMapper give.
SERVICE = "RULE:^CN=(.*?),OU=ServiceUsers.*$/$1/"
PRINCIPALS = [
    ("/C=US/O=Acme/CN=ann", "DEFAULT", "CN=ann,O=Acme,C=US"),
    ("/DC=org/UID=7+CN=zoë", "DEFAULT", "CN=zoë+UID=7,DC=org"),
    ('/CN= a,b=c\\+d"#<>', "DEFAULT", 'CN=\\ a\\,b\\=c\\+d\\"\\#\\<\\>'),
    ("/CN=m/emailAddress=a@b", "DEFAULT", "1.2.840.113549.1.9.1=#1603614062,CN=m"),
    ("/OU=ServiceUsers/CN=Svc", f"RULE:^O=.*$/x/, {SERVICE}, DEFAULT", "Svc"),
    ("/O=y/OU=Dev/CN=ÅSA", f"{SERVICE},RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/L", "åsa@dev"),
    ("/CN=a\\/b", "RULE:^CN=(\\w)\\/(.)$/$21\\/\\$1$4/U", "B1/$1$4"),
]


def test_a_certificate_gives_the_principal_that_kafka_gives(files: Files, tmp_path: Path) -> None:
    cases = [*PRINCIPALS, ("/CN=nobody", "DEFAULT", ""), ("/CN=nobody", SERVICE, "")]
    ports = [free_port() for _ in cases]
    node = Repld(tmp_path / "data", files.authority.settings(files.server))
    node.settings |= {
        "ssl.client.auth": "requested",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": ";".join(f"User:{name}" for _, _, name in PRINCIPALS),
        "inter.broker.listener.name": "L0",
        "listener.security.protocol.map": ",".join(f"L{n}:SSL" for n in range(len(cases))),
    }
    for number, (_, rules, _) in enumerate(cases):
        node.settings[f"listener.name.l{number}.ssl.principal.mapping.rules"] = rules
    listeners = ",".join(f"L{n}://127.0.0.1:{port}" for n, port in enumerate(ports))
    node.start("--listen", listeners, "--topic", "t")

    def outcome(port: int, subject: str | None) -> int:
        own = files.authority.issue("client", subject) if subject else None
        with TlsClient(port, files.authority, own) as client:
            return client.produce("t", batch([b"x"])).error

    errors = [outcome(port, case[0]) for port, case in zip(ports[:-1], cases, strict=False)]
    assert errors == [0] * len(PRINCIPALS) + [TOPIC_AUTHORIZATION_FAILED]
    assert outcome(ports[0], None) == TOPIC_AUTHORIZATION_FAILED
    with pytest.raises(OSError):
        outcome(ports[-1], "/CN=nobody")
    node.process.wait_for_output("no rule in ssl.principal.mapping.rules matches CN=nobody")


def key_stores(files: Files, home: Path) -> dict[str, dict[str, object]]:
    key, certificate = re.findall(r"-----BEGIN.*?END.*?-----", files.server.read_text(), re.DOTALL)
    locked = run(["openssl", "pkcs8", "-topk8", "-passout", f"pass:{PASSWORD}"], stdin=key).stdout
    saved = home / "saved.pem"
    saved.write_bytes(
        f"\ufeff{certificate}\nBag Attributes\n{locked}".replace("\n", "\r\n").encode()
    )
    stores = {
        "p12": to_pkcs12(files.server, home / "new.p12"),
        "old": to_pkcs12(files.server, home / "old.p12", "-legacy"),
    }
    return {
        **{
            name: {"ssl.keystore.location": path, "ssl.keystore.password": PASSWORD}
            for name, path in stores.items()
        },
        "saved": {"ssl.keystore.location": saved, "ssl.key.password": PASSWORD},
        "text": {
            "ssl.keystore.key": key.replace("\n", " \\\n  "),
            "ssl.keystore.certificate.chain": certificate.replace("\n", "\\\n"),
        },
    }


def test_each_form_of_store_serves_and_no_secret_is_shown(files: Files, tmp_path: Path) -> None:
    stores = key_stores(files, tmp_path)
    ports = {name: free_port() for name in stores}
    trust = to_pkcs12(files.authority.certificate, tmp_path / "trust.p12", "-nokeys")
    settings: dict[str, object] = {
        "ssl.truststore.location": trust,
        "ssl.truststore.password": PASSWORD,
        "ssl.client.auth": "required",
        "inter.broker.listener.name": "p12",
        "listener.security.protocol.map": ",".join(f"{name}:SSL" for name in stores),
    }
    for name, own in stores.items():
        settings |= {f"listener.name.{name}.{key}": value for key, value in own.items()}
    file = write_properties(tmp_path / "tls.properties", settings)
    listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
    node = Repld(tmp_path / "data").start("--config", file, "--listen", listeners)
    for port in ports.values():
        with TlsClient(port, files.authority, files.alice) as client:
            client.send(
                request(DESCRIBE_CONFIGS, 1, b"\0\0\0\1\4" + string("0") + b"\xff" * 4 + b"\1")
            )
            reply = client.receive()
            assert b"ssl.truststore.password" in reply and PASSWORD.encode() not in reply
    assert PASSWORD not in node.process.output()


def test_a_key_store_lends_its_issuer_no_trust(files: Files, tmp_path: Path) -> None:
    both = to_pkcs12(files.server, tmp_path / "both.p12", "-certfile", files.authority.certificate)
    settings: dict[str, object] = {"ssl.client.auth": "required"}
    for store in ("keystore", "truststore"):
        settings |= {f"ssl.{store}.location": both, f"ssl.{store}.password": PASSWORD}
    node = start(tmp_path / "data", settings)
    with TlsClient(node.port, files.authority, files.server) as client:
        assert client.answers()
    with pytest.raises(OSError), TlsClient(node.port, files.authority, files.alice) as client:
        client.produce("t", batch([b"x"]))


def test_a_bad_store_or_setting_stops_the_start(files: Files, tmp_path: Path) -> None:
    stores = key_stores(files, tmp_path)
    (tmp_path / "java.jks").write_bytes(bytes.fromhex("feedfeed0000000200000000"))
    (tmp_path / "cut.pem").write_text(files.server.read_text()[:-40])
    location, good = "ssl.keystore.location", files.authority.settings(files.server)
    other_certificate = files.alice.read_text().split("PRIVATE KEY-----")[2].replace("\n", "")
    cases: list[tuple[Mapping[str, object], str]] = [
        ({}, "set ssl.keystore.location"),
        ({location: tmp_path / "none"}, "No such file"),
        ({location: tmp_path}, "Is a directory"),
        (
            {location: tmp_path / "java.jks"},
            f"keytool -importkeystore -srckeystore '{tmp_path}/java",
        ),
        ({location: tmp_path / "cut.pem"}, "no END line"),
        ({location: __file__.replace("test_tls.py", "host.mk")}, "neither PKCS12 nor PEM"),
        ({location: files.authority.certificate}, "no private key"),
        ({**stores["p12"], "ssl.keystore.password": "hunter2"}, "ssl.keystore.password is wrong"),
        ({**stores["saved"], "ssl.key.password": "hunter2"}, "ssl.key.password is wrong"),
        ({**stores["saved"], "ssl.key.password": ""}, "set ssl.key.password"),
        (
            {**stores["text"], "ssl.keystore.certificate.chain": other_certificate},
            "not that of its",
        ),
        ({"ssl.keystore.key": files.server.read_text()}, "with a backslash"),
        ({location: files.server, "ssl.client.auth": "required"}, "needs ssl.truststore.location"),
        ({**good, "ssl.cipher.suites": "TLS_NONE"}, "TLS_NONE, which OpenSSL lacks"),
        ({**good, "ssl.enabled.protocols": "TLSv1.1"}, "neither TLSv1.2 nor TLSv1.3"),
        ({**good, "ssl.principal.mapping.rules": "RULE:(/x/"}, "missing closing parenthesis"),
        ({**good, "ssl.principal.mapping.rules": "RULE:a/b/LU"}, "expected DEFAULT"),
    ]
    for settings, cause in cases:
        file = write_properties(tmp_path / "tls.properties", settings)
        flags = ["--dir", tmp_path / "data", "--listen", "SSL://127.0.0.1:0", "--config", file]
        said = run([REPLD, *flags], status=2, timeout=PATIENCE_SECONDS).stderr
        assert cause in said
        assert "hunter2" not in said and files.server.read_text().split("\n")[1][:30] not in said


@pytest.mark.parametrize("store", ["keystore", "truststore"])
@pytest.mark.parametrize("has_header", [True, False])
def test_a_key_in_place_of_a_path_is_not_shown(
    files: Files, tmp_path: Path, store: str, has_header: bool
) -> None:
    body = files.server.read_text().split("PRIVATE KEY-----")[1].split("-----")[0]
    key = f"-----BEGIN PRIVATE KEY-----{body}" if has_header else body
    settings = {**files.authority.settings(files.server), "ssl.client.auth": "required"}
    file = write_properties(tmp_path / "tls.properties", settings)
    flags = ["--dir", tmp_path / "data", "--listen", "SSL://127.0.0.1:0", "--config", file]
    said = run([REPLD, *flags, "--set", f"ssl.{store}.location={key}"], status=2).stderr
    assert f"ssl.{store}.location is PEM or base64 text" in said
    assert body.split()[0][:30] not in said


def test_cipher_suites_are_obeyed(files: Files, tmp_path: Path) -> None:
    settings = files.authority.settings(files.server)
    settings["ssl.cipher.suites"] = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
    with TlsClient(start(tmp_path / "data", settings).port, files.authority) as client:
        assert client.tls.cipher() == ("ECDHE-ECDSA-AES128-GCM-SHA256", "TLSv1.2", 128)


def test_sighup_reads_the_stores_again(files: Files, tmp_path: Path) -> None:
    store = tmp_path / "store.pem"
    store.write_text(files.server.read_text())
    node = start(tmp_path / "data", {"ssl.keystore.location": store})
    with TlsClient(node.port, files.authority) as early:
        store.write_text("half written")
        node.process.send(signal.SIGHUP)
        node.process.wait_for_output("the earlier stores stay in use")
        with TlsClient(node.port, files.authority) as client:
            assert client.answers()
        store.write_text(files.unknown.read_text())
        node.process.send(signal.SIGHUP)
        node.process.wait_for_output("read the TLS key and trust stores again")
        with TlsClient(node.port, files.stranger) as client:
            assert client.answers()
        assert early.answers()
    node.stop()


def test_an_unfinished_handshake_gets_little_time_and_memory(files: Files, tmp_path: Path) -> None:
    settings = files.authority.settings(files.server)
    timeout = "repl.ssl.handshake.timeout.ms"
    node = start(tmp_path / "data", {**settings, timeout: int(PATIENCE_SECONDS * 1000)})
    with Client(node.port) as client:
        client.send(bytes.fromhex("16030140000101ffff"))
        node.process.wait_for_output("hello is malformed or too long")
    stalled = [socket.create_connection(("127.0.0.1", node.port)) for _ in range(520)]
    for each in stalled:
        each.sendall(bytes.fromhex("160301400001007000"))
    node.process.wait_for_output("too many TLS handshakes")
    with TlsClient(node.port, files.authority) as client:
        assert client.answers()
    node.stop()
    for each in stalled:
        each.close()
    node = start(tmp_path / "data", {**settings, timeout: 50})
    with Client(node.port) as client:
        assert client.is_hung_up()
    node.process.wait_for_output(f"longer than {timeout}")


def test_a_broker_and_replctl_reach_a_controller(files: Files, tmp_path: Path) -> None:
    settings = {**files.authority.settings(files.server), "ssl.client.auth": "required"}
    settings["listener.security.protocol.map"] = "CONTROLLER:SSL,PLAINTEXT:PLAINTEXT"
    first = lone_node(tmp_path / "first", settings).start()
    second = Repld(tmp_path / "second", first.settings)
    second.settings |= {"process.roles": "broker", "node.id": 2}
    second.settings["listeners"] = f"PLAINTEXT://{second.address}"
    second.start()
    controller = str(first.settings["controller.quorum.voters"]).removeprefix("1@")
    client = {**files.authority.settings(files.alice), "security.protocol": "SSL"}
    file = write_properties(tmp_path / "client.properties", client)
    command = [REPLCTL, "meta", "--controller", controller, "--config", file]
    assert str(second.port) in run(command).stdout
    write_properties(file, {**client, "ssl.truststore.location": tmp_path / "none"})
    assert "No such file" in run(command, status=3).stderr
