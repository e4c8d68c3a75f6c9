"""Several listeners: what each client is told, and settings that do not agree."""

import socket
import struct
from functools import partial
from pathlib import Path

import pytest

from harness.process import free_port, run
from harness.protocol import Client, request, string
from harness.repld import Repld, lone_node
from harness.tools import REPLD

METADATA, FIND_COORDINATOR = 3, 10
PLAIN = "listeners=PLAINTEXT://127.0.0.1:0\n"


def address_at(reply: bytes, at: int) -> tuple[str, int]:
    """The host and port that follow a node's id, and where they end."""
    (length,) = struct.unpack_from(">h", reply, at + 4)
    (port,) = struct.unpack_from(">i", reply, at + 6 + length)
    return f"{reply[at + 6 : at + 6 + length].decode()}:{port}", at + 10 + length


def brokers(port: int) -> set[str]:
    with Client(port) as client:
        client.send(request(METADATA, 1, struct.pack(">i", 0)))
        reply = client.receive()
    found, at = set(), 4
    for _ in range(struct.unpack_from(">i", reply)[0]):
        address, at = address_at(reply, at)
        found.add(address)
        at += 2
    return found


def coordinator(port: int) -> str | None:
    with Client(port) as client:
        client.send(request(FIND_COORDINATOR, 0, string("group")))
        reply = client.receive()
    return address_at(reply, 2)[0] if reply[:2] == bytes(2) else None


def two_listeners(node: Repld, outer: int) -> str:
    node.settings["inter.broker.listener.name"] = "inner"
    node.settings["advertised.listeners"] = f"OUTER://localhost:{outer}"
    return f"outer://127.0.0.1:{outer}, INNER://{node.address}"


def test_a_pair_tells_each_client_the_addresses_on_its_listener(tmp_path: Path) -> None:
    leader, follower, plain = (Repld(tmp_path / name) for name in "abc")
    ports = free_port(), free_port()
    leader.start("--listen", two_listeners(leader, ports[0]), "--topic", "t")
    # Ids that are left to chance may be the same.
    follower.settings["node.id"], plain.settings["node.id"] = 1, 2
    follower.start("--listen", two_listeners(follower, ports[1]), "--follow", leader.address)
    plain.start("--follow", leader.address)
    leader.wait_for("in_sync_replicas", 3, "t")
    assert brokers(leader.port) == {leader.address, follower.address, plain.address}
    outer = {f"localhost:{port}" for port in ports}
    assert brokers(ports[0]) == outer
    follower.process.wait_until(lambda: brokers(ports[1]) == outer, "it lists both")
    for port, address in ((ports[0], f"localhost:{ports[0]}"), (leader.port, leader.address)):
        assert leader.process.wait_until(partial(coordinator, port), "it has one") == address


def test_a_broker_with_its_controller_serves_three_listeners(tmp_path: Path) -> None:
    node, outer = lone_node(tmp_path / "data"), free_port()
    controller = str(node.settings["listeners"]).split(",")[1]
    node.settings["listeners"] = f"{controller},{two_listeners(node, outer)}"
    node.start()
    assert (brokers(outer), brokers(node.port)) == ({f"localhost:{outer}"}, {node.address})


def test_an_ipv6_listener_is_served(tmp_path: Path) -> None:
    node = Repld(tmp_path / "data")
    node.start("--listen", f"PLAINTEXT://{node.address},SIX://[::1]:{node.port}")
    with Client(node.port) as client, socket.create_connection(("::1", node.port)) as six:
        client.socket.close()
        client.socket = six
        client.send(request(METADATA, 1, struct.pack(">i", 0)))
        assert address_at(client.receive(), 4)[0] == f"::1:{node.port}"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("listeners=A://127.0.0.1:0,a://127.0.0.1:0", "has A twice"),
        ("listeners=A://127.0.0.1:0,B://127.0.0.1:0", "inter.broker.listener.name"),
        ("listeners=A://127.0.0.1:0 B://127.0.0.1:0", "put commas"),
        ("listeners=A://127.0.0.1:0\nlistener.security.protocol.map=B:SSL", "A has no protocol"),
        ("listeners=MY_SSL://127.0.0.1:0", "MY_SSL has no protocol"),
        ("listener.security.protocol.map=PLAINTEXT:TLS", "expected NAME:PROTOCOL"),
        ("advertised.listeners=SSL://127.0.0.1:1", "which listeners lacks"),
        ("inter.broker.listener.name=A\nsecurity.inter.broker.protocol=SSL", "only one of"),
        ("ssl.keystore.locaton=x", 'did you mean "ssl.keystore.location"'),
        ("listener.name.a.ssl.engine.factory.class=x", "cannot be ignored"),
        ("listener.name.ssl.ssl.client.auth=yes", "not one of: none,requested,required"),
        ("principal.builder.class=com.example.Builder", "principal.builder.class"),
        ("security.providers=x", "cannot be ignored"),
        ("listener.security.protocol.mapp=A:SSL", "cannot be ignored"),
        ("listeners=A://127.0.0.1:0\nssl.keystore.location=x", "A has no protocol"),
        ("sasl.enabled.mechanisms=SCRAM-SHA-256", "needs a name, as in SASL_SSL://"),
        (f"{PLAIN}listener.name.outr.ssl.client.auth=required", "is for no listener"),
        (f"{PLAIN}listener.name.SSL.ssl.client.auth=none", "write it in lower case"),
        ("process.roles=broker,controller\ncreate.topic.policy.class.name=a.B", "a policy class"),
        ("ssl.key.password=${env:hunter2}\nconfig.providers=env", "line 2: config providers"),
        ('sasl.jaas.config=x \\ \n user_a="hunter2";', "line 3: it is part of a sasl.jaas.config"),
        ("ssl.client.auth=none \\\nssl.key.password=hunter2", "line 2: its value takes in another"),
        ("ssl.key.password=\nhunter2\nssl.client.auth=", "line 3 is ignored: it names no setting"),
        ("max.connections.per.ip.overrides=127.0.0.1", "expected HOST:COUNT"),
    ],
)
def test_settings_that_do_not_agree_are_refused(tmp_path: Path, lines: str, cause: str) -> None:
    file = tmp_path / "server.properties"
    file.write_text(f"listeners=127.0.0.1:0\n{lines}")
    said = run([REPLD, "--dir", tmp_path / "data", "--config", file], status=2).stderr
    assert cause in said
    assert "hunter2" not in said
    assert not (tmp_path / "data").exists()


def test_super_users_with_no_authorizer_draw_a_warning(tmp_path: Path) -> None:
    node = Repld(tmp_path / "data", {"super.users": "User:admin"}).start()
    node.process.wait_for_output("super.users is set and authorizer.class.name is not")


@pytest.mark.parametrize("rest", [":hunter2=", "hunter2", "hunter2="])
def test_a_mistyped_flag_shows_no_password(tmp_path: Path, rest: str) -> None:
    said = run([REPLD, "--dir", tmp_path, "--set", f"ssl.key.password{rest}"], status=2).stderr
    assert '"ssl.key.password": expected KEY=VALUE' in said
    assert "hunter2" not in said


def test_a_mirror_that_does_not_log_in_is_told_of_sasl(tmp_path: Path) -> None:
    users = "org.apache.kafka.common.security.plain.PlainLoginModule required user_a=b;"
    source = Repld(tmp_path / "a", {"sasl.enabled.mechanisms": "PLAIN"})
    source.settings["listener.name.sasl_plaintext.plain.sasl.jaas.config"] = users
    source.start("--listen", f"SASL_PLAINTEXT://{source.address}")
    mirror = Repld(tmp_path / "b").launch("--mirror", source.address)
    mirror.process.wait_for_output("if that listener needs SASL, set security.protocol")
