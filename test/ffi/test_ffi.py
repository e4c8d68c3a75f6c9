"""The Python package and the Rust and Go programs, against the installed library."""

import asyncio
import re
from pathlib import Path

import librepl
import pytest

from harness.clients import Admin, produce
from harness.kafka import KafkaCluster
from harness.process import PATIENCE_SECONDS, run
from harness.tools import ROOT, dump

VALUES = [b"%05d" % number * 200 for number in range(500)]


@pytest.fixture
def crashed(tmp_path: Path) -> Path:
    """A data directory with no clean marker, and no record of what was synced."""
    (tmp_path / "data").mkdir()
    with librepl.Log(tmp_path / "data/events-3") as log:
        for value in VALUES:
            log.append(value)
    (tmp_path / "data/events-3/repl.resume").unlink()
    return tmp_path / "data"


def log_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*.log"))


def test_python_log_keeps_null_and_empty_apart(tmp_path: Path) -> None:
    with librepl.Log(tmp_path / "t-0") as log:
        assert [log.append(b"v", key=b"k"), log.append(b""), log.append(None, key=b"")] == [0, 1, 2]
        assert [(r.key, r.value) for r in log] == [(b"k", b"v"), (None, b""), (b"", None)]
        with pytest.raises(librepl.OutOfRange, match="99"):
            next(log.read(99))
    with pytest.raises(ValueError, match="closed"):
        log.append(b"late")
    assert [record["value"] for record in dump(tmp_path / "t-0")] == ["v", "", None]


def test_python_reads_beside_the_one_writer(tmp_path: Path) -> None:
    with librepl.Log(tmp_path / "t-0") as log:
        with pytest.raises(librepl.Locked):
            librepl.Log(tmp_path / "t-0")
        with librepl.Log(tmp_path / "t-0", read_only=True) as reader:
            log.append(b"after the open")
            assert [record.value for record in reader] == [b"after the open"]
            with pytest.raises(librepl.Error, match="only for reading"):
                reader.append(b"refused")


def test_python_names_a_mistyped_setting(tmp_path: Path) -> None:
    with pytest.raises(librepl.NotFound, match=r"segment\.bytes"):
        librepl.Log(tmp_path / "t-0", {"segment.byte": 1})


def test_python_store_reports_progress_and_holds_the_lock(crashed: Path) -> None:
    reports: list[librepl.Progress] = []
    with librepl.Store(crashed, reports.append) as store:
        [(topic, partition, log)] = store
        assert (topic, partition, [r.value for r in log]) == ("events", 3, VALUES)
        with pytest.raises(librepl.Locked):
            librepl.Store(crashed)
    assert reports[-1].bytes_done == reports[-1].bytes_total == log_bytes(crashed)
    with pytest.raises(ValueError, match="closed"):
        log.sync()


def test_python_exception_in_the_callback_cancels_recovery(crashed: Path) -> None:
    def interrupt(_: librepl.Progress) -> None:
        raise InterruptedError

    with pytest.raises(InterruptedError):
        librepl.Store(crashed, interrupt)
    with librepl.Store(crashed) as store:
        assert [log.offsets for _, _, log in store] == [range(len(VALUES))]


def test_python_reads_kafkas_metadata(kafka: KafkaCluster) -> None:
    Admin(kafka.bootstrap).create_topic("described", [[1], [1]], {"retention.ms": 1234})
    with librepl.Image(kafka.nodes[0].data / "__cluster_metadata-0") as image:
        [topic] = [topic for topic in image.topics() if topic.name == "described"]
        assert image.feature("metadata.version") == 33
        assert image.offset > 0
    assert topic.configs == {"retention.ms": "1234"}
    assert [(p.index, p.leader, p.isr) for p in topic.partitions] == [(0, 1, (1,)), (1, 1, (1,))]
    assert topic.id in (kafka.nodes[0].data / "described-0/partition.metadata").read_text()


def test_python_reader_follows_kafka_in_order_across_a_seek(kafka: KafkaCluster) -> None:
    Admin(kafka.bootstrap).create_topic("read")
    produce(kafka.bootstrap, "read", VALUES, config={"compression.type": "zstd"})

    async def read() -> list[bytes | None]:
        with librepl.Reader(kafka.bootstrap) as reader:
            reader.assign("read", 0)
            first = [(await anext(reader))[2].value for _ in VALUES]
            reader.seek("read", 0, 123)
            return [*first, (await anext(reader))[2].value]

    assert asyncio.run(asyncio.wait_for(read(), PATIENCE_SECONDS)) == [*VALUES, VALUES[123]]


@pytest.mark.parametrize(
    ("language", "command"), [("rust", "cargo run -q --locked"), ("go", "go run .")]
)
def test_program_recovers_with_a_callback(crashed: Path, language: str, command: str) -> None:
    program = ["env", "-C", ROOT / "examples/ffi" / language, *command.split()]
    expected = f"events-3 ends at {len(VALUES)}\nrecovered {log_bytes(crashed)} bytes\n"
    assert run([*program, crashed]).stdout == expected
    assert re.search("missing.*No such file", run([*program, crashed / "missing"], status=1).stderr)
