"""The console tools, kafkajs, Kafka Streams and Kafka Connect, on a repld with no settings."""

from __future__ import annotations

import json
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.clients import Admin, consume, produce
from harness.kafka import write_properties
from harness.process import PATIENCE_SECONDS, Process, free_port, run
from harness.repld import Repld
from harness.tools import ROOT, java, maven_jars, npm_modules

LINES = ["to be or not to be", "that is the question", "to sleep"]


@pytest.fixture
def node(tmp_path: Path) -> Iterator[Repld]:
    server = Repld(tmp_path / "data")
    server.settings = {}
    yield server.start()
    assert server.metrics()["bad_requests_total"] == 0
    server.stop()


def test_the_console_consumer_goes_on_where_its_group_stopped(node: Repld) -> None:
    produce(node.address, "t", [line.encode() for line in LINES])
    tool = f"org.apache.kafka.tools.consumer.ConsoleConsumer --bootstrap-server {node.address}"
    reads = [
        "--from-beginning --max-messages 3",
        "--group g --from-beginning --max-messages 2",
        "--group g --max-messages 1",
    ]
    script = "\n".join(f"{tool} --topic t {read}".replace(" ", "\t") for read in reads)
    outputs = run(java("Tools"), stdin=script).stdout.split("\nexit 0\n")
    assert [output.splitlines() for output in outputs] == [LINES, LINES[:2], LINES[2:], []]


def test_kafkajs_copies_a_topic_in_transactions(node: Repld) -> None:
    done = run(
        ["node", ROOT / "test/interop/kafkajs/copy.js", node.address, *LINES],
        env={"NODE_PATH": str(npm_modules("kafkajs@2.2.4"))},
        timeout=PATIENCE_SECONDS,
    )
    assert done.stdout.splitlines() == [*LINES, f"committed {len(LINES)}"]


def test_streams_counts_words_exactly_once(node: Repld, tmp_path: Path) -> None:
    admin = Admin(node.address)
    admin.create_topic("lines", [[0]] * len(LINES))
    admin.create_topic("counts", [[0]])
    expected: Counter[str] = Counter()

    def counts() -> dict[str, int]:
        records = consume(node.address, "counts", isolation="read_committed")
        pairs = ((value or b"").decode().split() for _, value in records)
        return {word: int(count) for word, count in pairs}

    def count_more(job: Process) -> None:
        for partition, line in enumerate(LINES):
            produce(node.address, "lines", [line.encode()], partition)
            expected.update(line.split())
        job.wait_until(lambda: Counter(counts()) >= expected, "it has counted every word")
        assert counts() == expected

    first = Process(java("WordCount", node.address, tmp_path / "first"), tmp_path / "first.log")
    count_more(first)
    node.kill()
    node.start()
    count_more(first)
    first.stop()

    # With no files of its own, the second gets the counts from the changelog.
    second = Process(java("WordCount", node.address, tmp_path / "second"), tmp_path / "second.log")
    count_more(second)
    second.stop()
    assert counts() == expected


class Worker:
    """Kafka Connect, set up as by the connect-distributed.properties that comes with Kafka."""

    def __init__(self, node: Repld, log: Path) -> None:
        self.url = f"http://127.0.0.1:{free_port()}"
        settings: dict[str, object] = {
            "bootstrap.servers": node.address,
            "group.id": "connect-cluster",
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "listeners": self.url,
            "plugin.discovery": "service_load",  # The default scans every jar, which is slow.
            # After 5 s it would stop without the source's position, and copy a line twice.
            "task.shutdown.graceful.timeout.ms": int(PATIENCE_SECONDS * 1000),
            "offset.flush.timeout.ms": int(PATIENCE_SECONDS * 1000),
        }
        for kind in ("offset", "config", "status"):
            settings[f"{kind}.storage.topic"] = f"connect-{kind}"
            settings[f"{kind}.storage.replication.factor"] = 1
        file = write_properties(log.with_suffix(".properties"), settings)
        jars = maven_jars("connect-4.1.0", ROOT / "test/interop/pom-connect.xml")
        main = "org.apache.kafka.connect.cli.ConnectDistributed"
        self.process = Process(java(main, file, jars=jars), log)
        self.process.wait_until(lambda: self.call("GET", "health"), "it has joined its group")

    def call(self, method: str, path: str, body: object = None) -> Any:
        """None while the worker cannot answer, as when it starts or rebalances."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/{path}", data, headers, method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=PATIENCE_SECONDS) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            assert error.code in (404, 409, 503), error.read()
        except urllib.error.URLError:
            pass
        return None

    def add(self, name: str, config: dict[str, str]) -> None:
        path = f"connectors/{name}/config"
        self.process.wait_until(lambda: self.call("PUT", path, config), f"it has taken {name}")


def test_connect_copies_a_file_and_a_new_worker_goes_on(node: Repld, tmp_path: Path) -> None:
    source, sink = tmp_path / "source.txt", tmp_path / "sink.txt"
    source.touch()
    sink.touch()

    def copy(worker: Worker, line: str) -> None:
        with source.open("a") as file:
            print(line, file=file)
        worker.process.wait_until(lambda: line in sink.read_text(), f"it has copied {line!r}")
        worker.process.stop()
        assert sink.read_text() == source.read_text()

    first = Worker(node, tmp_path / "first.log")
    first.add("source", {"connector.class": "FileStreamSource", "file": str(source), "topic": "t"})
    first.add("sink", {"connector.class": "FileStreamSink", "file": str(sink), "topics": "t"})
    copy(first, LINES[0])

    # The connectors, the source's position and the sink's offsets are all in repld.
    node.kill()
    node.start()
    copy(Worker(node, tmp_path / "second.log"), LINES[1])
