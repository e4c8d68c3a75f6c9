"""Runs many seeds, several at a time, or tells the story of one."""

from __future__ import annotations

import argparse
import multiprocessing
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness.mishaps.scenario import SCRATCH, run_seed, story


def run_one(seed: int) -> tuple[Counter[str], str | None]:
    with tempfile.TemporaryDirectory(prefix="mishaps-", dir=SCRATCH) as home:
        site, fault = run_seed(seed, Path(home))
        if not fault:
            return site.counts, None
        # Timing differs from run to run, so a replay may not fail again.
        with tempfile.NamedTemporaryFile("w", prefix=f"mishap-{seed}-", delete=False) as file:
            file.write(f"{story(site)}\n{fault}\n")
        return site.counts, f"{fault} (trace: {file.name})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the first of them")
    parser.add_argument("--seed", type=int, help="trace this one, and keep its files")
    options = parser.parse_args()
    if options.seed is not None:
        site, fault = run_seed(options.seed, Path(tempfile.mkdtemp(prefix="mishaps-")))
        print(story(site), fault or "passed", f"The files are in {site.home}", sep="\n")
        return bool(fault)
    totals: Counter[str] = Counter()
    failed = 0
    # A seed mostly waits for timers.
    with multiprocessing.Pool(2 * multiprocessing.cpu_count()) as pool:
        seeds = range(options.first, options.first + options.seeds)
        for counts, fault in pool.imap_unordered(run_one, seeds):
            totals += counts
            if fault:
                failed += 1
                print(fault, flush=True)
        pool.close()
        pool.join()
    for name, count in sorted(totals.items()):
        print(f"{count:8} {name}")
    print(f"{options.seeds - failed} of {options.seeds} seeds passed")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
