"""An operator's tasks from librepl-cluster(7), on a shared directory and with default settings."""

from __future__ import annotations

import json
import shutil
import struct
from pathlib import Path

import pytest

from harness.cluster import Member, Metadata, controller_of
from harness.process import wait_until
from harness.protocol import Client, batch, create_topics_request, request
from harness.repld import Repld
from harness.tools import replctl

DESCRIBE_QUORUM = 55
PARTITIONS = 4
TOPIC = f"--topic=t:{PARTITIONS}"
RETRIABLE = {3, 5, 6, 9, 56}  # The partition is not known, not led, or offline here.


class Site:
    """Nodes on one store, and the records that they have acknowledged."""

    def __init__(self, home: Path) -> None:
        self.home, self.folder = home, home / "store"
        self.url = f"file:{self.folder}"
        self.store = Metadata(lambda: ["--cluster", self.url])
        self.acknowledged: list[tuple[int, int, bytes]] = []

    def node(self, node_id: int, name: str = "") -> Member:
        return Member(self.home / (name or f"node-{node_id}"), node_id, self.url)

    def start(self, count: int) -> list[Member]:
        nodes = [self.node(node_id).launch(TOPIC) for node_id in range(1, count + 1)]
        for node in nodes:
            node.process.wait_for_output(" serves ")
        self.store.wait_for_isr(range(1, count + 1))
        return nodes

    def write(self, *nodes: Repld) -> None:
        for index in range(PARTITIONS):
            wait_until(lambda: any(self.offer(n, index) for n in nodes), "one leads")  # noqa: B023

    def offer(self, node: Repld, index: int) -> bool:
        value = b"record %d." % len(self.acknowledged)
        with Client(node.port) as client:
            error, offset = client.produce("t", batch([value]), index)
        assert not error or error in RETRIABLE
        self.acknowledged += [] if error else [(index, offset, value)]
        return not error

    def check(self, *nodes: Repld) -> None:
        """They take more records, and serve all that was ever acknowledged."""
        self.write(*nodes)

        def read(index: int, offset: int) -> bytes | None:
            for node in nodes:
                with Client(node.port) as client:
                    if batches := client.fetch("t", offset, index).batches:
                        return batches[0]
            return None

        for index, offset, value in self.acknowledged:
            assert value in wait_until(lambda: read(index, offset), "it is served")  # noqa: B023


@pytest.fixture
def site(tmp_path: Path) -> Site:
    return Site(tmp_path)


def refusal(node: Repld) -> str:
    assert node.launch().process.wait() != 0
    return node.process.output()


def records_of(node: Repld) -> list[list[bytes]]:
    return [node.batches("t", index) for index in range(PARTITIONS)]


def files_in(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_two_nodes_survive_the_loss_of_either(site: Site) -> None:
    nodes = site.start(2)
    for loses_controller in (False, True):
        site.write(*nodes)
        controller = controller_of(nodes)
        left, lost = sorted(nodes, key=lambda node: (node is controller) == loses_controller)
        lost.kill()
        site.check(left)
        lost.start()
        site.store.wait_for_isr({1, 2})
    assert records_of(nodes[0]) == records_of(nodes[1])


def test_a_node_is_added_and_another_is_emptied_and_removed(site: Site) -> None:
    first, *rest = site.start(3)
    site.write(first, *rest)
    rest.append(site.node(4).start())
    site.store.wait_for_partitions(lambda one: len(one["replicas"]) == 3, "the moves are over")
    assert sum(4 in one["isr"] for one in site.store.partitions()) == 3

    first.stop()
    first.start("--set=cordoned.log.dirs=*").process.wait_for_output("holds no partition")
    first.stop()
    assert "the node has stopped" not in first.process.output()
    assert [broker["id"] for broker in site.store.image()["brokers"]] == [2, 3, 4]
    site.store.wait_for_isr({2, 3, 4})
    site.check(*rest)


def test_a_standalone_directory_becomes_the_first_node(site: Site) -> None:
    first = site.node(1)
    alone = Repld(first.data).start(TOPIC, "--node-id=1")
    site.write(alone)
    alone.stop()
    first.start()
    second = site.node(2).start()
    site.store.wait_for_isr({1, 2})
    first.stop()
    site.check(second)


def test_a_wiped_disk_is_not_elected(site: Site) -> None:
    keeper, wiped = nodes = site.start(2)
    site.write(*nodes)
    for node in nodes:
        node.kill()
    shutil.rmtree(wiped.data)
    assert "may lack records" in wiped.start().process.output()
    site.store.wait_for_partitions(lambda one: one["leader"] == -1, "nobody leads")
    assert not any(site.offer(wiped, index) for index in range(PARTITIONS))
    keeper.start()
    site.store.wait_for_isr({1, 2})
    keeper.stop()
    site.check(wiped)


def test_another_clusters_store_and_an_id_in_use_are_refused(site: Site, tmp_path: Path) -> None:
    (node,) = site.start(1)
    site.write(node)
    twin = site.node(1, "twin")
    twin.settings["broker.session.timeout.ms"] = 2000  # It tries for longer than one session.
    assert "node.id 1 is in use" in refusal(twin)

    (tmp_path / "other").mkdir()
    other = Site(tmp_path / "other")
    (stranger,) = other.start(1)
    other.write(stranger)
    stranger.stop()
    before = files_in(site.folder), records_of(stranger)
    stranger.url = site.url
    assert "the store belongs to cluster" in refusal(stranger)
    assert (files_in(site.folder), records_of(stranger)) == before
    site.check(node)


def test_an_emptied_store_stops_the_controller_and_deletes_nothing(site: Site) -> None:
    (node,) = site.start(1)
    site.write(node)
    saved = site.folder.rename(site.home / "saved")
    site.folder.mkdir()
    with Client(node.port) as client:
        client.send(create_topics_request(["new"], 1))
        node.process.wait_for_output("cannot be the controller: the store")
    site.check(node)
    node.kill()
    before = records_of(node)
    assert "the store is empty" in refusal(node)
    assert records_of(node) == before
    shutil.rmtree(site.folder)
    saved.rename(site.folder)
    site.check(node.start())


def quorum_leader(node: Repld) -> tuple[int, ...]:
    """The error and the leader that DescribeQuorum gives. Its lengths are in the compact form."""
    topic = b"\x13__cluster_metadata"
    with Client(node.port) as client:
        client.send(request(DESCRIBE_QUORUM, 0, b"\0\2" + topic + b"\2" + bytes(7)))
        return struct.unpack_from(">5xhi", client.receive().split(topic)[1])


def test_tools_read_the_same_from_any_node_and_from_the_store(site: Site) -> None:
    nodes = site.start(2)
    for node in nodes:
        assert quorum_leader(node) == (0, controller_of(nodes).node_id)
        words = ["meta", "--json", "--controller", node.address]
        wait_until(
            lambda: json.loads(replctl(*words).stdout) == site.store.image(),  # noqa: B023
            "they agree",
        )
    for node in nodes:
        node.kill()
    assert len(site.store.partitions("t")) == PARTITIONS


def test_processes_that_race_for_an_empty_store_form_one_cluster(
    tmp_path: Path, full: bool
) -> None:
    """Each tries to create the identity and the first entry. Two winners would be two clusters."""
    for attempt in range(20 if full else 2):
        (tmp_path / str(attempt)).mkdir()
        site = Site(tmp_path / str(attempt))
        nodes = [site.node(node_id).launch() for node_id in range(1, 7)]
        for node in nodes:
            node.process.wait_for_output(" serves ")
        for node in nodes:
            node.kill()
        assert len(site.store.image()["brokers"]) == len(nodes)
        terms = [term for node in nodes for term in node.terms()]
        assert len(terms) == len(set(terms))
        copies = sorted((node.batches("__cluster_metadata") for node in nodes), key=len)
        assert all(copy and copy == copies[-1][: len(copy)] for copy in copies)
