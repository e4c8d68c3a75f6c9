"""replctl meta, and the publisher example."""

from __future__ import annotations

from pathlib import Path

import pytest

from harness.metadata import image, scripted_log
from harness.process import run
from harness.tools import BUILD, json_lines, replctl

SCRIPT = (
    "CONFIG resource_type=4 resource_name='1 name=ssl.key.password value=hunter2;"
    "CONFIG resource_type=32 resource_name=g\x1b[2J\t name=a value=b|"
    "PARTITION_CHANGE topic_id=#1 partition_id=0 leader=2 isr=[2];"
    "REMOVE_DELEGATION_TOKEN token_id=t1"
)


@pytest.fixture
def log(tmp_path: Path) -> Path:
    return scripted_log(tmp_path / "log", SCRIPT)


def test_json_shows_the_image_as_of_an_offset(log: Path) -> None:
    latest, earlier = image(log), image(log, "--offset", 14)
    assert (latest["offset"], latest["epoch"], earlier["offset"]) == (18, 1, 14)
    assert [(b["id"], b["epoch"], b["fenced"]) for b in latest["brokers"]] == [
        (1, 10, False),
        (2, 20, True),
    ]
    assert latest["topics"][0]["configs"] == {"retention.ms": "1000"}
    assert [each["topics"][0]["partitions"][0]["leader"] for each in (earlier, latest)] == [1, 2]
    assert "its last is 18" in replctl("meta", log, "--offset", 19, status=3).stderr


@pytest.mark.parametrize("form", [[], ["--json"]])
@pytest.mark.parametrize("mode", [[], ["--records"], ["--compare-offset", "0"]])
def test_secrets_and_controls_are_hidden(log: Path, mode: list[str], form: list[str]) -> None:
    plain = replctl("meta", log, *mode, *form).stdout
    assert plain.count("[hidden]") == 4
    assert "hunter2" not in plain
    assert "\x1b" not in plain
    assert "hunter2" in replctl("meta", log, *mode, *form, "--secrets").stdout


def test_comparing_lists_only_what_changed(log: Path) -> None:
    changes = json_lines(replctl("meta", log, "--compare-offset", 16, "--json").stdout)
    assert [(each["action"], each["kind"]) for each in changes] == [
        ("changed", "partition"),
        ("removed", "token"),
    ]
    assert (changes[0]["before"]["isr"], changes[0]["after"]["isr"]) == ([1], [2])


def test_a_lossy_snapshot_is_written_only_when_asked(log: Path, tmp_path: Path) -> None:
    target = tmp_path / "copy"
    flags = ["--write", target, "--metadata-version", 29]
    assert "cordoned directories of broker 1" in replctl("meta", log, *flags, status=3).stdout
    assert not target.exists()
    replctl("meta", log, *flags, "--allow-loss")
    assert image(target)["features"]["metadata.version"] == 29
    assert "exists already" in replctl("meta", log, "--write", target, status=3).stderr


def test_a_snapshot_without_its_footer_is_damage(log: Path) -> None:
    replctl("meta", log, "--write", log)
    snapshot = log / "00000000000000000019-0000000001.checkpoint"
    replctl("verify", snapshot)
    snapshot.write_bytes(snapshot.read_bytes()[:-75])
    assert "without a footer" in replctl("meta", log, status=1).stderr
    assert "without a footer" in replctl("verify", log, status=1).stdout


@pytest.mark.parametrize("words", [[], ["x", "--watch"], ["x", "--allow-loss"]])
def test_wrong_usage(words: list[str]) -> None:
    replctl("meta", *words, status=2)


def test_the_example_prints_a_brokers_work(log: Path) -> None:
    assert run([BUILD / "examples/metadata_publisher", log, 1, 14]).stdout.splitlines() == [
        "offset 14, from a snapshot: 1 topics",
        "  lead orders-0 in epoch 3",
        "  follow orders-1, led by 2",
        "offset 18, from the log: 1 topics",
        "  follow orders-0, led by 2",
    ]
