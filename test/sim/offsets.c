#include "sim/offsets.h"

#define MOST_COMMITS 4096

static struct {
    offset_commit commits[MOST_COMMITS]; /* By offset. */
    int64_t count;
    int32_t newest_epoch, coordinator;
} all;

void offsets_open(void)
{
    all.count = 0;
    all.newest_epoch = all.coordinator = -1;
}

static bool coordinator_seen_by(const node *n, repl_meta_partition *out)
{
    return partition_seen_by(n, OFFSETS_TOPIC, 0, out);
}

void offsets_step(sim *s)
{
    repl_meta_partition seen;
    for (int i = 0; i < s->member_count; i++) {
        if (!coordinator_seen_by(&s->nodes[i], &seen) || seen.leader_epoch <= all.newest_epoch)
            continue;
        if (all.coordinator >= 0 && seen.leader >= 0 && seen.leader != all.coordinator &&
            s->nodes[all.coordinator].has_run)
            sim_count(PATH_COORDINATOR_MOVED);
        all.newest_epoch = seen.leader_epoch;
        all.coordinator = seen.leader;
    }
}

bool offsets_are_current_at(const node *n)
{
    repl_meta_partition seen;
    return coordinator_seen_by(n, &seen) && seen.leader_epoch >= all.newest_epoch;
}

offset_commit *offsets_send(sim *s, int32_t partition, txn_outcome *txn)
{
    ck_assert_int_lt(all.count, MOST_COMMITS);
    offset_commit *commit = &all.commits[all.count];
    *commit = (offset_commit){.partition = {partition, all.count++, -1},
                              .topic = {repl__span_of(TOPIC), s->topic_id, {&commit->partition, 1}},
                              .sent_ms = s->now_ms,
                              .answered_ms = NEVER,
                              .txn = txn};
    return commit;
}

int16_t offsets_read_answer(sim *s, offset_commit *commit, const void *response)
{
    const repl__offset_commit_response *answer = response;
    int16_t error = answer->topics.items->partitions.items->error;
    commit->is_refused = error && !is_retriable(error);
    if (!error) {
        commit->answered_ms = s->now_ms;
        sim_count(commit->txn ? PATH_TXN_OFFSET_COMMITTED : PATH_OFFSET_COMMITTED);
    }
    return error;
}

static bool was_promised_by(const offset_commit *commit, int64_t ms)
{
    return commit->answered_ms < ms && (!commit->txn || commit->txn->committed_ms < ms);
}

/* A commit that got no answer may take effect at any later time. */
void offsets_check(sim *s, int32_t partition, int64_t offset, int64_t since_ms)
{
    if (!history_holds(s, OTHER_TOPICS))
        return;
    const offset_commit *found = offset >= 0 && offset < all.count ? &all.commits[offset] : NULL;
    if (offset != -1 && (!found || found->partition.index != partition || found->is_refused))
        sim_fail(s, "only commits set offsets", "partition %d has offset %lld", partition,
                 (long long)offset);
    if (found && found->txn && !found->txn->may_commit)
        sim_fail(s, "transactions are whole", "offset %lld is of one that did not commit",
                 (long long)offset);
    if (found && found->txn && found->txn->committed_ms == NEVER)
        found->txn->committed_ms = s->now_ms;
    for (const offset_commit *later = all.commits; later < all.commits + all.count; later++)
        if (later->partition.index == partition && was_promised_by(later, since_ms) &&
            (!found || found->answered_ms < later->sent_ms))
            sim_fail(s, "committed offsets survive", "partition %d has offset %lld, and not %lld",
                     partition, (long long)offset, (long long)later->partition.offset);
}
