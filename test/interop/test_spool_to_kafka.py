"""The spool example, drained through librdkafka once Kafka is back."""

from pathlib import Path

from harness.clients import Admin, consume
from harness.kafka import KafkaCluster
from harness.process import Process, run
from harness.tools import BUILD


def test_spool_drains_once_and_in_order_after_an_outage(tmp_path: Path) -> None:
    kafka = KafkaCluster(tmp_path).start()
    Admin(kafka.bootstrap).create_topic("readings")
    kafka.nodes[0].stop()

    lines = [f"reading {number}\n" for number in range(2500)]
    run([BUILD / "examples/spool", tmp_path / "spool", "put"], stdin="".join(lines))
    drain = [BUILD / "examples/spool_rdkafka", tmp_path / "spool", kafka.bootstrap, "readings"]
    waiting = Process(drain, tmp_path / "drain.log")
    waiting.wait_for_output("Connection refused")
    kafka.nodes[0].start()
    assert waiting.wait() == 0

    run(drain)
    assert [value for _, value in consume(kafka.bootstrap, "readings")] == [
        line.encode() for line in lines
    ]
