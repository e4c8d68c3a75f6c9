"""One seed's run."""

from __future__ import annotations

import contextlib
import random
from pathlib import Path

from harness.mishaps.actions import Operator
from harness.mishaps.nodes import Node, Site, Tier
from harness.process import Process

MISHAPS = 6
# No power is cut here, so syncs to a real disk would only cost time.
SCRATCH = "/dev/shm"


def use(site: Site, chance: random.Random) -> None:
    """Brings the nodes up, writes, and holds the files and what is served to the rules."""
    site.lead()
    # A copy that comes late meets a leader that has written on.
    site.start(*(node for node in (site.follower, site.mirror) if chance.random() < 0.6))
    site.produce(chance, chance.choice([0, 3, 8, 16]))
    site.start(site.follower, site.mirror)
    site.settle()
    site.read(site.leader, chance)
    site.read(site.mirror, chance)


def play(site: Site, seed: int) -> None:
    # Each step has its own random numbers, so timing in one does not change the next.
    chance = random.Random(seed)
    operator = Operator(site)
    for node in site.nodes:
        node.uses_tier = chance.random() < 0.75
        node.settings["local.retention.bytes"] = kept = chance.choice([0, 1000, 1000, -1])
        site.trace.append(f"{node.name}: --tier {node.uses_tier}, {kept} local bytes")
    site.lead()
    site.start(site.follower, site.mirror)
    site.produce(chance, 14)
    site.settle(must_catch_up=True)
    assert len(site.must_survive) == 14, "a healthy leader refuses a write"
    others: list[Node | Tier] = [site.follower, site.mirror, *site.tiers]
    if chance.random() < 0.5:
        site.stop(site.leader, kills=False)
    operator.back_up(site.leader)
    operator.back_up(chance.choice(others))
    site.lead()
    site.produce(chance, 14)
    site.settle(must_catch_up=True)
    site.counts.clear()
    for step in range(MISHAPS):
        chance = random.Random(f"{seed}.{step}")
        operator.act(chance)
        # Some mishaps come in pairs.
        if step == MISHAPS - 1 or chance.random() < 0.55:
            use(site, chance)
    for node in site.nodes:
        site.stop(node, kills=False)
    site.check_copies()
    operator.restore(site.tiers[seed % 2])


def run_seed(seed: int, home: Path) -> tuple[Site, str | None]:
    """Returns the site, for its trace and counts, and what went wrong if anything did."""
    with contextlib.ExitStack() as cleanup:
        site = Site(home, cleanup)
        cleanup.callback(Process.kill_since, len(Process.running))
        try:
            play(site, seed)
        except (AssertionError, TimeoutError) as error:
            return site, f"seed {seed}: {error}"
    return site, None


def story(site: Site) -> str:
    """The trace, with each run's output under its start."""
    lines = []
    for line in site.trace:
        lines.append(line)
        if line.startswith("  start "):
            output = (site.home / line.split()[-1]).read_text(errors="replace")
            lines += [f"    | {each}" for each in list(dict.fromkeys(output.splitlines()))[1:20]]
    return "\n".join(lines).replace(f"{site.home}/", "")
