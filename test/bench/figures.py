"""The sizes of a run, and the figures that it yields."""

from __future__ import annotations

import os
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

LIBREPL, KAFKA = "librepl", "Kafka"
IS_SHORT = os.environ.get("BENCH_SHORT") == "1"


def sized(short: T, usual: T) -> T:
    return short if IS_SHORT else usual


def rounds(usual: int) -> int:
    return int(os.environ.get("BENCH_ROUNDS") or sized(1, usual))


class Figure(NamedTuple):
    work: str
    side: str
    unit: str
    median: float
    least: float
    most: float


class Figures(list[Figure]):
    def add(self, figure: Figure) -> None:
        self.append(figure)
        work, side, unit, median, least, most = figure
        print(f"  {work}: {side} {median:.4g} {unit} ({least:.4g} to {most:.4g})", file=sys.stderr)

    def summarize(self, work: str, side: str, unit: str, samples: Sequence[float]) -> None:
        self.add(Figure(work, side, unit, statistics.median(samples), min(samples), max(samples)))

    def compare(
        self,
        work: str,
        unit: str,
        sides: Mapping[str, Callable[[], float]],
        count: int,
        warm_ups: int = 1,
    ) -> None:
        """Runs the sides in turn, and discards the first rounds."""
        taken = [[run() for run in sides.values()] for _ in range(warm_ups + rounds(count))]
        for side, samples in zip(sides, zip(*taken[warm_ups:], strict=True), strict=True):
            self.summarize(work, side, unit, samples)
