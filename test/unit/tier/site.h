/* One replica of partition t-0 with a tier, as lib/replica would run it. Each record says its own
 * epoch and offset, so any read can be checked against the reader's lineage. */
#ifndef TEST_TIER_SITE_H
#define TEST_TIER_SITE_H

#include <librepl/repl.h>

#include "log/tiered.h"
#include "support/bucket.h"
#include "support/test.h"
#include "support/world.h"
#include "tier/replicated.h"

#define INTERVAL_MS 30000
#define BATCH_BYTES 170 /* Of a plain record. */
#define TIER_DIRECTORY "/tier"

typedef struct site {
    world *w;
    uint32_t env_flags;
    client user; /* With no bucket, the built-in store on the site's own disk is used. */
    bool lacks_if_absent;
    const char *owner;
    const char *log_path;
    repl_tier *tier;
    repl_log *log;
    repl_tier_log *remote;
    repl__task wake;
    size_t wakes;
    int32_t epoch;
    int64_t timestamp; /* Of the next record; 0 for the wall clock. */
} site;

extern const repl_uuid site_topic_id;

/* Its log is empty and it follows. Local retention is 0 bytes: it keeps only what it must. */
site *site_new(bucket *store, uint64_t seed, uint32_t env_flags);
/* A leader of epoch 0 with that many closed segments of ten records. */
site *site_with_segments(bucket *store, uint32_t env_flags, int segments);
void site_free(site *s);
void site_open(site *s);
void site_close(site *s);
/* Cuts the power and opens again, as a follower. */
void site_crash(site *s, memfs_loss loss);
void site_set(site *s, const char *name, const char *value);
void site_lead(site *s, int32_t epoch);
void site_follow(site *s);
/* Runs what is pending without moving the clock. */
void site_settle(site *s);
/* Lets several task intervals pass. */
void site_wait(site *s);

/* Appends in the site's epoch, whatever its role. */
void site_write(site *s, int32_t epoch, int count);
void site_segment(site *s, int32_t epoch, int count); /* And rolls. */
void site_roll(site *s);
int site_produce(site *s, int64_t producer_id, int32_t sequence, uint32_t batch_flags,
                 repl_append_info *info);
void site_end_transaction(site *s, int64_t producer_id, uint32_t marker_flags);
void site_truncate(site *s, int64_t offset);

static inline const repl__log_offsets *offsets(const site *s)
{
    return repl__log_offsets_of(s->log);
}

/* One attempt each. */
int site_try_read(site *s, repl__tier_query query, repl__tier_records *records);
int site_try_prepare(site *s, int64_t offset, repl__tier_plan *plan);
int site_apply(site *s, int64_t leader_start);
/* These let time pass while the result is REPL_EAGAIN. */
int site_read(site *s, int64_t offset, size_t max_bytes, repl__tier_records *records);
int64_t site_find_time(site *s, int64_t timestamp); /* -1 for none. */
int64_t site_tiered(site *s);
int site_prepare(site *s, int64_t offset, repl__tier_plan *plan);

/* Reads every offset from the start to the end, from the tier and then from the disk. */
void site_expect_whole(site *s);
/* Fails if the tier has a commit that no floor has expired, and lacks its data. */
void expect_commits_have_data(const bucket *store);
/* Opens t-0 with no log. */
repl_tier_log *site_browse(site *s);

#endif
