#include "leader.h"

site *leader;
asker *two, *three, *consumer;
const repl__log_offsets *offsets;

void leader_start(int host_jobs, const char *isr)
{
    leader = site_new(1, host_jobs);
    site_open(leader);
    site_lead(leader, 0, 1, "123", isr);
    offsets = site_offsets(leader, 0);
    repl_fetch_cache *cache = repl__replicas_cache(leader->set);
    two = asker_new(leader->w, cache, 2);
    three = asker_new(leader->w, cache, 3);
    consumer = asker_new(leader->w, cache, -1);
}

void leader_stop(void)
{
    asker_free(two);
    asker_free(three);
    asker_free(consumer);
    site_free(leader);
}

const char *fetch_from(asker *a, int64_t offset)
{
    asker_want(a, "t", 0, offset)->log_start_offset = offsets->start;
    if (asker_send(a))
        return asker_summary(a);
    world_run_jobs(leader->w);
    return asker_outcome(a);
}
