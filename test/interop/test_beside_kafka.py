"""A lone log and a running Kafka broker keep each other out, and a read-only log needs no turn."""

from pathlib import Path

from harness.clients import Admin, produce
from harness.kafka import KafkaCluster
from harness.process import Process, run, wait_until
from harness.tools import BUILD

DRIVER = BUILD / "tools/log_driver"
COMMITTED, APPENDED = 1, 2


def test_kafka_and_a_lone_log_take_turns(tmp_path: Path) -> None:
    kafka = KafkaCluster(tmp_path).start()
    broker = kafka.nodes[0]
    log = broker.data / "t-0"
    Admin(kafka.bootstrap).create_topic("t", [[1]], {"internal.segment.bytes": 20_000})
    values = [b"%05d" % number * 20 for number in range(1000)]
    produce(kafka.bootstrap, "t", values, config={"batch.size": 2000})
    expected = "".join(f"{offset} {value.decode()}\n" for offset, value in enumerate(values))

    assert len(list(log.glob("*.log"))) > 3
    assert "is locked" in run([DRIVER, "hold", log], status=1).stderr
    assert run([DRIVER, "read", log, APPENDED]).stdout == expected
    wait_until(
        lambda: run([DRIVER, "read", log, COMMITTED]).stdout == expected,
        "Kafka has checkpointed its high watermark",
    )
    assert not list(log.glob("repl.*"))

    broker.stop()
    holder = Process([DRIVER, "hold", log], tmp_path / "holder.out")
    holder.wait_for_output("holding")
    broker.launch()
    assert broker.process.wait() != 0
    assert "Failed to acquire lock" in broker.process.output()
