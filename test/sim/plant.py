"""Plants bugs in a copy of one file at a time, and shows which check catches each.

`make sim-bugs` runs it, with the build folder as its argument. With a second, it plants only the
bugs whose name contains that, or whose topology it is.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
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
    Bug(
        "a member gets a partition that another has not given up",
        "coordinator/group/reconcile.c",
        "if (repl__consumer_other_holds(member, &item))",
        "if (false)",
        "brokers",
    ),
    Bug(
        "a coordinator answers before its record has committed",
        "coordinator/write.c",
        "repl__replica_committed_end(self->partition->replica) >= offset",
        "repl__log_offsets_of(self->partition->log)->end >= offset",
        "brokers",
    ),
    Bug(
        "a coordinator that loads its log takes every marker for a commit",
        "coordinator/load.c",
        "type == REPL__CONTROL_COMMIT, err",
        "true, err",
        "brokers",
    ),
    Bug(
        "a marker that could not be sent counts as written",
        "coordinator/txn/markers.c",
        "take_result(marker_of(markers->next), KAFKA_NETWORK_EXCEPTION);",
        "take_result(marker_of(markers->next), KAFKA_NONE);",
        "brokers",
    ),
    Bug(
        "an entry counts with no listing after its put",
        "quorum/cluster/writer.c",
        "rc ? STEP_READ_BACK : STEP_CONFIRM;",
        "rc ? STEP_READ_BACK : STEP_DONE;",
        "cluster",
    ),
    Bug(
        "a read-back takes any object for its own entry",
        "quorum/cluster/writer.c",
        "memcmp(mark.data, writer->object.data, mark.length) != 0",
        "false",
        "cluster",
    ),
    Bug(
        "any mark on a disk passes for that of the last run",
        "node/cluster.c",
        "mark == old->mark || mark == old->previous_mark",
        "old->mark",
        "cluster",
    ),
    Bug(
        "the last leader is elected although it has lost its disk",
        "controller/partition_change.c",
        "!change->decision->decider->policy.fails_over && !target->isr.count",
        "!target->isr.count",
        "cluster",
    ),
]


def first_failure(planted: Path, sound: Path, topology: str) -> str | None:
    """Only a seed that passes without the bug counts."""
    for seed in range(1, MOST_SEEDS):
        env = {"SEED": str(seed), "TOPOLOGY": topology, "CK_TIMEOUT_MULTIPLIER": "10"}
        done = subprocess.run([planted], env=env, capture_output=True, text=True)
        if done.returncode != 0:
            subprocess.run([sound], env=env, capture_output=True, check=True)
            check = re.search(r"SEED=\d+ .*?\[(.*?)\]", done.stdout)
            return f'"{check[1] if check else done.stdout.splitlines()[-1]}", seed {seed}'
    return None


def main(build: Path, wanted: str = "") -> str | None:
    missed = 0
    for bug in BUGS:
        if wanted not in bug.name and wanted != bug.topology:
            continue
        text = (ROOT / "lib" / bug.file).read_text()
        if text.count(bug.right) != 1:
            return f"lib/{bug.file} does not have exactly one {bug.right!r}"
        (build / "planted.c").write_text(text.replace(bug.right, bug.wrong))
        subprocess.run(["make", "-s", build / "sim-planted"], check=True, close_fds=False)
        failure = first_failure(build / "sim-planted", build / "sim", bug.topology)
        print(f"{bug.name}: {failure or 'NOT CAUGHT'}", flush=True)
        missed += failure is None
    return f"{missed} bugs were not caught" if missed else None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), " ".join(sys.argv[2:])))
