"""replctl meta, and the publisher example."""

from __future__ import annotations

import json
import struct
from pathlib import Path

import pytest

from harness.metadata import control_batch, image, scripted_log, voters_record
from harness.process import run
from harness.tools import BUILD, json_lines, replctl

SCRIPT = (
    "CONFIG resource_type=4 resource_name='1 name=ssl.key.password value=hunter2;"
    "CONFIG resource_type=32 resource_name=g\x1b[2J\t name=share.isolation.level value=b|"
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
    result = replctl("meta", log, "--json", status=1)
    assert "without a footer" in result.stderr
    assert json.loads(result.stdout)["offset"] == 18
    assert "without a footer" in replctl("verify", log, status=1).stdout
    # A log that ends before the snapshot would give an older image, which must not pass for it.
    snapshot.rename(log / "00000000000000000020-0000000001.checkpoint")
    result = replctl("meta", log, status=1)
    assert "without a footer" in result.stderr
    assert not result.stdout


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


@pytest.mark.parametrize("form", [[], ["--json"]])
@pytest.mark.parametrize("command", [["meta"], ["meta", "--records"], ["dump"]])
def test_only_harmless_settings_are_shown(
    tmp_path: Path, command: list[str], form: list[str]
) -> None:
    log = scripted_log(
        tmp_path / "copy-0",
        "CONFIG resource_type=4 resource_name='1 name=my.reporter.token value=sesame|"
        "CONFIG resource_type=4 resource_name='1 name=metrics value=sesame|"
        "CONFIG resource_type=4 resource_name='1 name=listener.name.a.sasl.jaas.config "
        "value=sesame|"
        "CONFIG resource_type=2 resource_name=orders name=tier.bearer value=sesame|"
        "CONFIG resource_type=4 resource_name='1 name=listener.name.a.ssl.protocol value=TLSv1.3",
    )
    shown = replctl(*command, log, *form).stdout
    assert "sesame" not in shown
    assert "TLSv1.3" in shown
    assert shown.count("[hidden]") == (5 if command == ["dump"] else 7)
    assert replctl(*command, log, *form, "--secrets").stdout.count("sesame") == 4


def test_voters_are_shown_in_every_form(log: Path, tmp_path: Path) -> None:
    with (log / f"{0:020}.log").open("ab") as segment:
        segment.write(control_batch(19, 5, struct.pack(">hhB", 0, 1, 0)))
        segment.write(control_batch(20, 6, voters_record([1, 2, 3])))
    (only := tmp_path / "only-a-snapshot").mkdir()
    replctl("meta", log, "--write", only)
    for path in (log, only):
        voters = image(path)["voters"]
        assert [voter["id"] for voter in voters] == [1, 2, 3]
        assert voters[1]["directory_id"] == "AgICAgICAgICAgICAgICAg"
        assert voters[1]["endpoints"] == [{"name": "CONTROLLER", "host": "node2", "port": 40000}]
        assert "2      AgICAgICAgICAgICAgICAg  CONTROLLER://node2:40000\n" in (
            replctl("meta", path).stdout
        )
        for form in ([], ["--json"]):
            records = replctl("meta", path, "--records", *form).stdout
            assert all(word in records for word in ("AgICAgICAgICAgICAgICAg", "node3", "40000"))
    assert "20 + voters" in replctl("meta", log, "--compare-offset", 18).stdout


def test_columns_fit_their_widest_cell(tmp_path: Path) -> None:
    log = scripted_log(
        tmp_path / "log",
        "TOPIC name=a-longer-name topic_id=#7;"
        "PARTITION@0 topic_id=#7 partition_id=10 leader=-1 replicas=[1234567,2,3] isr=[] "
        "adding_replicas=[3] leader_epoch=12 partition_epoch=345",
    )
    lines = replctl("meta", log).stdout.splitlines()
    at = next(i for i, line in enumerate(lines) if line.startswith("PARTITION "))
    assert lines[at : at + 2] == [
        "PARTITION         LEADER  LEADER EPOCH  PARTITION EPOCH  REPLICAS     ISR",
        "a-longer-name-10  -       12            345              1234567,2,3  - adding=3",
    ]
