"""Sums gcov's line counts for lib/, and fails below a percentage: coverage.py BUILD LEAST"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path


def lines_reached(build: Path) -> dict[str, dict[int, bool]]:
    """For each file of lib/, whether each of its lines of code ran."""
    notes = sorted(build.glob("obj/lib/**/*.gcno"))
    output = subprocess.run(
        ["gcov", "--json-format", "--stdout", *notes], check=True, capture_output=True, text=True
    ).stdout
    reached: dict[str, dict[int, bool]] = defaultdict(lambda: defaultdict(bool))
    for report in output.splitlines():
        for source in json.loads(report)["files"]:
            for line in source["lines"] if source["file"].startswith("lib/") else []:
                reached[source["file"]][line["line_number"]] |= line["count"] > 0
    return reached


def main(build: Path, least_percent: float) -> str | None:
    folders: dict[str, list[bool]] = defaultdict(list)
    for name, lines in sorted(lines_reached(build).items()):
        folders[str(Path(name).parent)] += lines.values()
    folders["lib"] = [line for lines in folders.values() for line in lines]
    percents = {name: 100 * sum(lines) / len(lines) for name, lines in folders.items()}
    for name, lines_run in folders.items():
        print(f"{name:12} {percents[name]:5.1f}% of {len(lines_run)} lines")
    return f"coverage is below {least_percent}%" if percents["lib"] < least_percent else None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), float(sys.argv[2])))
