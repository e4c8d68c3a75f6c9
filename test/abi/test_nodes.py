"""The journals, offsets, backups and clusters of each release since 1.1 still open."""

from pathlib import Path

import pytest

from abi import nodes, surface
from harness.offsets import committed
from harness.process import run
from harness.protocol import Client
from harness.repld import Repld
from harness.tools import replctl

ARCHIVES = sorted(surface.RELEASES.glob(f"*/files/{nodes.ARCHIVE}"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.parents[1].name)
def home(request: pytest.FixtureRequest, tmp_path: Path) -> Path:
    run(["tar", "-C", tmp_path, "-xJf", request.param])
    return tmp_path


def check_and_continue(node: Repld) -> None:
    nodes.write_round(node, 2)
    with Client(node.port) as client:
        for index in range(nodes.PARTITIONS):
            batches = client.fetch("t", 0, index).batches
            assert [nodes.value(index, n) in held for n, held in enumerate(batches)] == [True] * 3


def test_a_release_has_such_files() -> None:
    assert ARCHIVES


def test_a_journal_gives_back_what_the_segments_lost(home: Path) -> None:
    node = Repld(home / "killed", nodes.SETTINGS)
    assert len(node.batches("t")) == 1
    check_and_continue(node.start())
    assert committed(node, "t") == nodes.COMMITTED


def test_a_backup_restores_records_and_offsets(home: Path) -> None:
    replctl("tier", "verify", f"file:{home}/backup")
    replctl("tier", "restore", f"file:{home}/backup", home / "restored")
    node = Repld(home / "restored", nodes.SETTINGS).start()
    check_and_continue(node)
    assert committed(node, "t") == nodes.COMMITTED


def test_a_cluster_goes_on_from_its_store(home: Path) -> None:
    node = nodes.member(home)
    assert '"name":"t"' in replctl("meta", "--json", "--cluster", node.url).stdout
    check_and_continue(node.start())
