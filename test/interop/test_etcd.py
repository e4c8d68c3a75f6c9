"""A cluster's store on real etcd: large objects, endpoints, TLS and a user."""

import json
import signal
from collections.abc import Mapping
from pathlib import Path

import pytest
from confluent_kafka.admin import (  # type: ignore[attr-defined]  # It has no __all__.
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)

from harness.etcd import Etcd
from harness.process import free_port, run
from harness.repld import Repld
from harness.tls import Authority
from harness.tools import REPLCTL

PASSWORD = 'pa:ss "w\u00f6rd"'


def member(home: Path, url: str, node_id: int = 1) -> Repld:
    return Repld(home / f"node-{node_id}", {"repl.cluster.url": url, "node.id": node_id})


def topics_in(url: str, env: Mapping[str, str] | None = None) -> set[str]:
    image = json.loads(run([REPLCTL, "meta", "--json", "--cluster", url], env=env).stdout)
    return {topic["name"] for topic in image["topics"]}


def refusal(node: Repld, env: Mapping[str, str]) -> str:
    assert node.launch(env=env).process.wait() != 0
    return node.process.output()


def test_large_entries_and_snapshots_are_kept_and_removed(tmp_path: Path) -> None:
    etcd = Etcd(tmp_path / "etcd")
    node = member(tmp_path, etcd.url("a b/c")).start()
    admin = AdminClient({"bootstrap.servers": node.address})
    # Together these are one entry, of more than etcd takes in a request.
    throttled = {"leader.replication.throttled.replicas": ",".join(["1000000:1000000"] * 2000)}
    names = {f"t{number}" for number in range(70)}
    for made in admin.create_topics(
        [NewTopic(name, 1, config=throttled) for name in names]
    ).values():
        made.result()
    for number in range(300):
        entry = ConfigEntry(
            "segment.ms", str(10**6 + number), incremental_operation=AlterConfigOpType.SET
        )
        resource = ConfigResource("topic", "t0", incremental_configs=[entry])
        admin.incremental_alter_configs([resource])[resource].result()
    node.process.wait_until(lambda: etcd.key_count() < 200, "the old entries have gone")
    node.stop()
    assert topics_in(etcd.url("a b/c/")) == names
    other = run([REPLCTL, "meta", "--cluster", etcd.url("a b")], status=None)
    assert other.returncode != 0
    assert "holds no cluster" in other.stderr


def test_any_endpoint_that_answers_serves(tmp_path: Path) -> None:
    etcd = Etcd(tmp_path / "etcd", 3)
    url = etcd.url("c", [free_port(), *etcd.ports])
    node = member(tmp_path, url).start()
    etcd.members[0].send(signal.SIGSTOP)
    admin = AdminClient({"bootstrap.servers": node.address})
    admin.create_topics([NewTopic("t", 1)], request_timeout=120)["t"].exception()
    node.process.wait_until(lambda: node.gauge("end_offset", "t") == 0, "the topic is made")
    etcd.members[0].kill()
    assert topics_in(url) == {"t"}


def test_tls_with_a_client_certificate(tmp_path: Path) -> None:
    authority = Authority(tmp_path)
    etcd = Etcd(tmp_path / "etcd", tls=(authority.certificate, authority.issue("etcd")))
    pair = str(authority.issue("node"))
    env = {"ETCDCTL_CACERT": str(authority.certificate), "ETCDCTL_CERT": pair, "ETCDCTL_KEY": pair}
    node = member(tmp_path, etcd.url("c"))
    stranger = Authority(tmp_path, "stranger")
    assert "certificate" in refusal(node, env | {"ETCDCTL_CACERT": str(stranger.certificate)})
    node.start("--topic", "t", env=env).stop()
    assert topics_in(etcd.url("c").replace("etcd:", "etcds:"), env) == {"t"}


def test_a_user_logs_in_again_when_its_token_has_ended(tmp_path: Path) -> None:
    etcd = Etcd(tmp_path / "etcd")
    env = {"ETCDCTL_USER": f"repl:{PASSWORD}"}
    node = member(tmp_path, etcd.url("c")).start(env=env)
    etcd.require_user("repl", PASSWORD)
    admin = AdminClient({"bootstrap.servers": node.address})
    admin.create_topics([NewTopic("t", 1)])["t"].result()
    etcd.members[0].kill()
    etcd.members[0] = etcd.launch(0)
    admin.create_topics([NewTopic("u", 1)], request_timeout=120)["u"].exception()
    node.process.wait_until(lambda: node.gauge("end_offset", "u") == 0, "the topic is made")
    node.stop()
    assert topics_in(etcd.url("c"), {"ETCDCTL_USER": "repl", "ETCDCTL_PASSWORD": PASSWORD}) == {
        "t",
        "u",
    }
    assert "set ETCDCTL_USER" in refusal(node, {})
    wrong = refusal(node, {"ETCDCTL_USER": "repl:hunter2"})
    assert "invalid user ID or password" in wrong
    assert "hunter2" not in wrong


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("etcd://127.0.0.1:1", "HOST:PORT[,...]/NAME"),
        ("etcd://127.0.0.1/c", "an endpoint of etcd"),
        ("etcd://127.0.0.1:1,/c", "an endpoint of etcd"),
        ("etcd://me:hunter2@127.0.0.1:1/c", "ETCDCTL_USER"),
    ],
)
def test_a_bad_url_is_refused_by_name(tmp_path: Path, url: str, cause: str) -> None:
    output = refusal(member(tmp_path, url), {})
    assert cause in output
    assert "hunter2" not in output
