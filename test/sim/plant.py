"""Plants bugs in a copy of the tree, one at a time, and shows which check catches each.

With an argument, it plants only those whose name contains it, or whose topology it is.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SEEDS_PER_ROUND = 25
MOST_SEEDS = 1000


class Bug(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str
    topology: str = "hosted"


BUGS = [
    Bug(
        "a segment's fsync is skipped",
        "log/sync.c",
        "rc = repl__dir_sync_log(&sync->dir, &item->fd, err);",
        "rc = 0;",
    ),
    Bug(
        "a partition's directory is never synced",
        "log/sealed_file.c",
        "return repl__fs_sync_dir(dir->env, dir->path, err);",
        "return 0;",
    ),
    Bug(
        "the durable offset covers appends made during the sync",
        "log/sync.c",
        "REPL__MIN(sync->tip.next_offset, log->offsets.end)",
        "log->offsets.end",
    ),
    Bug(
        "the journal's fsync is skipped",
        "log/journal/round.c",
        "rc = repl__fd_sync(&round->fd, err);",
        "rc = 0;",
    ),
    Bug(
        "a replay stops before a log's last entry",
        "log/journal/replay.c",
        "i < count && !rc && !pass->replay->is_foreign",
        "i + 1 < count && !rc && !pass->replay->is_foreign",
    ),
    Bug(
        "the watermark does not wait for followers",
        "replica/leader.c",
        "            watermark = member->end_offset;",
        "            continue;",
    ),
    Bug(
        "acks=all is answered before the watermark",
        "replica/ops.c",
        "repl__replica_committed_end(replica) >= next_offset",
        "replica->offsets->end >= next_offset",
    ),
    Bug(
        "a follower joins the ISR before it has caught up",
        "replica/leader.c",
        "    consider_expanding(replica, member, now_ms);",
        "    member->end_offset = leader_end;\n"
        "    consider_expanding(replica, member, now_ms);\n"
        "    member->end_offset = query->offset;",
    ),
    Bug(
        "a follower vouches for records that it has not synced",
        "replica/follower.c",
        "!compares && must_sync_first(replica)",
        "!compares && must_sync_first(replica) && false",
    ),
    Bug(
        "a watermark is not written until the next checkpoint",
        "store/watermarks.c",
        "&noted->link);\n    write_soon(entry->store);",
        "&noted->link);",
    ),
    Bug(
        "a diverging follower is not told",
        "replica/serve.c",
        "(epoch < query->last_fetched_epoch || end < query->offset)",
        "0",
    ),
    Bug(
        "a producer's retry is not recognized",
        "log/producers.c",
        "producer ? find_duplicate(producer, batch) : NULL",
        "NULL",
    ),
    Bug(
        "local data is deleted before its commit marker",
        "log/retention.c",
        "(end <= log->retention.deletion_limit &&",
        "(",
    ),
    Bug(
        "compaction reaches past the stable offset",
        "log/cleaner/plan.c",
        "segment.next_offset > repl__log_offsets_of(log)->stable",
        "0",
    ),
    Bug(
        "the reader delivers aborted records",
        "reader/deliver.c",
        "if (!aborted && ",
        "if (",
    ),
    Bug(
        "the reader accepts a reply from before a seek",
        "fetch/handler_response.c",
        "    repl_fetch_handler_result result = {",
        "    ((entry *)item)->stale = false;\n    repl_fetch_handler_result result = {",
    ),
    Bug(
        "a follower is promoted without having been in sync",
        "node/standalone.c",
        "!(saved.image && file->flags & REPL__NODE_WAS_IN_SYNC)",
        "!saved.image",
        "standalone",
    ),
    Bug(
        "the metadata log commits what it has not synced",
        "quorum/voter.c",
        "int64_t offset = repl__log_offsets_of(log)->durable;",
        "int64_t offset = repl__log_offsets_of(log)->end;",
        "standalone",
    ),
    Bug(
        "the controller elects any replica once the ISR is empty",
        "controller/partition_change.c",
        "target->isr.count ? target->isr : target->eligible_leader_replicas",
        "target->isr.count ? target->isr : target->replicas",
        "brokers",
    ),
    Bug(
        "the controller records only the first of a block of producer ids",
        "controller/producer_ids.c",
        "response->first_id + BLOCK_IDS};",
        "response->first_id + 1};",
        "brokers",
    ),
]


def build(tree: Path) -> Path:
    subprocess.run(["make", "-s", "build/sim"], cwd=tree, check=True, capture_output=True)
    return tree / "build/sim"


def first_failure(planted: Path, sound: Path, topology: str) -> str | None:
    """Only seeds that pass without the bug count."""
    for first in range(1, MOST_SEEDS, SEEDS_PER_ROUND):
        seeds = {"SEED": str(first), "SEEDS": str(SEEDS_PER_ROUND), "TOPOLOGY": topology}
        done = subprocess.run([planted], env=seeds, capture_output=True, text=True)
        if done.returncode != 0:
            subprocess.run([sound], env=seeds, capture_output=True, check=True)
            check = re.search(r"SEED=(\d+) .*?\[(.*?)\]", done.stdout)
            return f'"{check[2]}", seed {check[1]}' if check else done.stdout.splitlines()[-1]
    return None


def main(tree: Path, wanted: str) -> str | None:
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".git", "build"))
    sound = Path(shutil.copy(build(tree), tree / "sound"))
    missed = 0
    for bug in BUGS:
        if wanted not in bug.name and wanted != bug.topology:
            continue
        source = tree / "lib" / bug.file
        text = source.read_text()
        if text.count(bug.right) != 1:
            return f"lib/{bug.file} does not have exactly one {bug.right!r}"
        source.write_text(text.replace(bug.right, bug.wrong))
        failure = first_failure(build(tree), sound, bug.topology)
        source.write_text(text)
        print(f"{bug.name}: {failure or 'NOT CAUGHT'}", flush=True)
        missed += failure is None
    return f"{missed} bugs were not caught" if missed else None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch) / "tree", " ".join(sys.argv[1:])))
