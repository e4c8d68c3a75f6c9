"""CopyJob.java on librdkafka, which follows transaction version 1 and the classic protocol."""

from __future__ import annotations

import itertools
import sys
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

PATIENCE_SECONDS = 60


def copy(consumer: Consumer, producer: Producer, topic: str) -> None:
    producer.init_transactions(PATIENCE_SECONDS)
    consumer.subscribe(["input"])
    for number in itertools.count(1):
        records = [record for record in consumer.consume(3, 0.1) if not record.error()]
        if not records:
            continue
        producer.begin_transaction()
        starts: dict[int, int] = {}
        ends: dict[int, int] = {}
        for record in records:
            index, offset = record.partition() or 0, record.offset() or 0
            producer.produce(topic, record.value(), partition=index)
            starts.setdefault(index, offset)
            ends[index] = offset + 1
        positions = [TopicPartition("input", index, end) for index, end in ends.items()]
        group = consumer.consumer_group_metadata()
        producer.send_offsets_to_transaction(positions, group, PATIENCE_SECONDS)
        if number % 5:
            producer.commit_transaction(PATIENCE_SECONDS)
            print("committed", flush=True)
            continue
        producer.flush(PATIENCE_SECONDS)
        producer.abort_transaction(PATIENCE_SECONDS)
        for index, start in starts.items():
            consumer.seek(TopicPartition("input", index, start))


def main(bootstrap: str, name: str) -> None:
    common: dict[str, Any] = {
        "bootstrap.servers": bootstrap,
        "reconnect.backoff.max.ms": 100,
        "retry.backoff.ms": 20,
        # To bootstrap anew, librdkafka drops its brokers, but goes on waiting for the one that it
        # has cached as a group's coordinator. It hangs in the same way on Kafka.
        "metadata.recovery.strategy": "none",
        "log_level": 0,
    }
    reading = {
        "group.id": name,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "session.timeout.ms": 10000,
        "fetch.wait.max.ms": 10,
        "fetch.queue.backoff.ms": 10,
        "max.partition.fetch.bytes": 1000,
        "queued.min.messages": 100,
    }
    while True:
        consumer = Consumer(common | reading)
        try:
            copy(consumer, Producer(common | {"transactional.id": name}), name)
        except KafkaException as error:
            print("starts over:", error, flush=True)
        consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
