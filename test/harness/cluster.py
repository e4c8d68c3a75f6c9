"""Nodes that fail over by themselves, with default settings, and their metadata."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from harness.metadata import image
from harness.process import wait_until
from harness.repld import Repld


class Member(Repld):
    """`url` may be changed between starts."""

    def __init__(self, data: Path, node_id: int, url: str) -> None:
        super().__init__(data)
        self.settings = {}
        self.node_id, self.url = node_id, url

    def command(self, *flags: object) -> list[object]:
        return super().command("--cluster", self.url, "--node-id", self.node_id, *flags)

    def terms(self) -> list[int]:
        """The epochs in which it has been the controller, in all of its runs."""
        logs = self.data.parent.glob(f"{self.data.name}-run-*.log")
        said = "".join(log.read_text(errors="replace") for log in logs)
        return [int(epoch) for epoch in re.findall(r"is the controller, in epoch (\d+)", said)]


def controller_of(nodes: Iterable[Member]) -> Member:
    return max(nodes, key=lambda node: max(node.terms(), default=-1))


class Metadata:
    """A cluster's state, as `replctl meta` shows it from the place that `source` names."""

    def __init__(self, source: Callable[[], Sequence[object]]) -> None:
        self.source = source

    def image(self) -> Any:
        return image(*self.source())

    def partitions(self, topic: str = "") -> list[Any]:
        """Those of one topic, or of all."""
        topics = [one for one in self.image()["topics"] if topic in ("", one["name"])]
        return [partition for one in topics for partition in one["partitions"]]

    def live_ids(self) -> set[int]:
        return {broker["id"] for broker in self.image()["brokers"] if not broker["fenced"]}

    def wait_for_partitions(
        self, condition: Callable[[Any], bool], what: str, topic: str = ""
    ) -> None:
        def holds() -> bool:
            partitions = self.partitions(topic)
            return bool(partitions) and all(map(condition, partitions))

        wait_until(holds, what)

    def wait_for_isr(self, ids: Iterable[int]) -> None:
        wanted = set(ids)
        self.wait_for_partitions(
            lambda one: set(one["isr"]) == wanted and one["leader"] in wanted,
            f"every ISR is {wanted}",
        )
