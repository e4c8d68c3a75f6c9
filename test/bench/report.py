"""The table and the chart."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from bench.figures import KAFKA, LIBREPL, Figure
from bench.targets import ROWS, Row

HEADINGS = ["Work", "Unit", LIBREPL, "Kafka 4.4", "Other side", "Ratio", "Target", "Met"]
RATES = {"commits/s", "transactions/s", "MB/s", "acks/s", "batches/s", "records/s"}
BEGIN, END = "<!-- results: make bench-report -->\n", "<!-- end of results -->\n"

LABEL_WIDTH, DECADE_WIDTH, LINE_HEIGHT, TOP = 300, 90, 20, 60
MET_COLOR, MISSED_COLOR, PLAIN_COLOR = "#2a6fb0", "#d9822b", "#9aa5b1"


def number(value: float) -> str:
    """Three digits, and no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def with_spread(figure: Figure) -> str:
    if figure.least == figure.most:
        return number(figure.median)
    return f"{number(figure.median)} ({number(figure.least)}-{number(figure.most)})"


class Outcome:
    """A row with the sides that were measured."""

    def __init__(self, row: Row, figures: dict[tuple[str, str], Figure]) -> None:
        self.row = row
        self.own = figures[row.work, LIBREPL]
        self.others = {s: figures[row.work, s] for s in row.goals if (row.work, s) in figures}

    def ratio(self, side: str) -> float:
        own, other = self.own.median, self.others[side].median
        return own / other if self.own.unit in RATES else other / own

    def is_met(self) -> bool | None:
        """None if there is no target, or if a side that was not measured would decide."""
        goals = {side: goal for side, goal in self.row.goals.items() if goal}
        results = [self.ratio(s) >= goal if s in self.others else None for s, goal in goals.items()]
        if self.row.ceiling is not None:
            results.append(self.own.median <= self.row.ceiling)
        if self.row.margin is not None:
            kafka = self.others.get(KAFKA)
            results.append(self.own.median <= kafka.median + self.row.margin if kafka else None)
        deciding = self.row.needs_one_goal
        if deciding in results:
            return deciding
        return None if None in results or not results else not deciding

    def cells(self) -> list[str]:
        row = self.row
        if row.ceiling is not None:
            target = f"at most {number(row.ceiling)}"
        elif row.margin is not None:
            target = f"at most {number(row.margin)} more"
        else:
            goals = [f"{number(goal)}x" if goal else "-" for goal in row.goals.values()]
            target = (" or " if row.needs_one_goal else "; ").join(goals)
        ratios = [f"{number(self.ratio(s))}x" if s in self.others else "-" for s in row.goals]
        others = {side: with_spread(figure) for side, figure in self.others.items()}
        return [
            row.label,
            self.own.unit,
            with_spread(self.own),
            others.pop(KAFKA, ""),
            "".join(f"{side.removeprefix('librepl ')}: {text}" for side, text in others.items()),
            "; ".join(ratios),
            target,
            {True: "yes", False: "**no**", None: ""}[self.is_met()],
        ]


def outcomes_of(figures: Iterable[Figure]) -> list[Outcome]:
    known = {(figure.work, figure.side): figure for figure in figures}
    return [Outcome(row, known) for row in ROWS if (row.work, LIBREPL) in known]


def table(outcomes: Sequence[Outcome], is_aligned: bool) -> str:
    lines = [HEADINGS, ["---"] * len(HEADINGS), *(outcome.cells() for outcome in outcomes)]
    widths = [max(map(len, column)) * is_aligned for column in zip(*lines, strict=True)]
    return "".join(f"| {' | '.join(map(str.ljust, cells, widths))} |\n" for cells in lines)


def chart(outcomes: Sequence[Outcome]) -> str:
    """A bar for each ratio to Kafka, on a logarithmic scale, with a tick at its target."""
    shown = [outcome for outcome in outcomes if KAFKA in outcome.others]
    decades = [math.log10(outcome.ratio(KAFKA)) for outcome in shown]
    decades += [math.log10(outcome.row.goals[KAFKA] or 1) for outcome in shown]
    lowest, highest = math.floor(min([0, *decades])), math.ceil(max([1, *decades]))

    def x_of(ratio: float) -> int:
        return round(LABEL_WIDTH + DECADE_WIDTH * (math.log10(ratio) - lowest))

    def text(x: int, y: int, anchor: str, words: str) -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    width, bottom = x_of(10**highest) + 70, TOP + LINE_HEIGHT * len(shown)
    title = "Times better than Kafka 4.4. A tick marks the target; orange falls short of it."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(width // 2, 20, "middle", title),
    ]
    for ratio in (10**decade for decade in range(lowest, highest + 1)):
        parts.append(f'<path d="M{x_of(ratio)} {TOP - 6}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x_of(ratio), TOP - 12, "middle", f"{number(ratio)}x"))
    for index, outcome in enumerate(shown):
        y = TOP + LINE_HEIGHT * index + LINE_HEIGHT // 2
        ratio, goal = outcome.ratio(KAFKA), outcome.row.goals[KAFKA]
        color = PLAIN_COLOR if not goal else MET_COLOR if ratio >= goal else MISSED_COLOR
        parts.append(text(LABEL_WIDTH - 8, y + 4, "end", outcome.row.label))
        parts.append(f'<path d="M{x_of(1)} {y}H{x_of(ratio)}" stroke="{color}" stroke-width="12"/>')
        if goal:
            parts.append(f'<path d="M{x_of(goal)} {y - 8}v16" stroke="black" stroke-width="2"/>')
        parts.append(text(x_of(max(ratio, goal or 1, 1)) + 6, y + 4, "start", f"{number(ratio)}x"))
    return "\n".join([*parts, "</svg>\n"])


def publish(outcomes: Sequence[Outcome], setting: str) -> None:
    home = Path(__file__).resolve().parent
    (home / "results.svg").write_text(chart(outcomes))
    readme = home / "README.md"
    before, rest = readme.read_text().split(BEGIN)
    results = f"{setting}\n\n![Ratios to Kafka](results.svg)\n\n{table(outcomes, False)}"
    readme.write_text(f"{before}{BEGIN}\n{results}\n{END}{rest.split(END)[1]}")
