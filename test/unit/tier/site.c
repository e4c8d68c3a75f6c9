#include "site.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/engine.h"
#include "log/epochs.h"
#include "tier/keys.h"

#define VALUE_BYTES 100
#define MOST_WAITS 1000

const repl_uuid site_topic_id = {{0xfb, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}};

static void count_wake(repl__task *task)
{
    REPL__OWNER(task, site, wake)->wakes++;
}

static void enter(const site *s)
{
    OK(repl__enter(s->w->engine, ERR));
}

static int leave(site *s, int rc)
{
    repl__leave(s->w->engine, 0);
    site_settle(s);
    return rc;
}

void site_settle(site *s)
{
    world_run_jobs(s->w);
}

void site_wait(site *s)
{
    world_advance(s->w, (int64_t)4 * INTERVAL_MS);
}

void site_open(site *s)
{
    static const char *const settings[][2] = {{"remote.storage.enable", "true"},
                                              {"local.retention.bytes", "0"},
                                              {"index.interval.bytes", "400"},
                                              {"repl.tier.block.bytes", "1024"},
                                              {"message.timestamp.after.max.ms", "9999999999999"}};
    repl_engine *engine = s->w->engine;
    for (size_t i = 0; i < REPL__COUNT(settings); i++)
        OK(repl_engine_set(engine, settings[i][0], settings[i][1], ERR));
    repl_tier_hooks hooks = client_hooks(&s->user);
    hooks.flags = s->lacks_if_absent ? 0 : hooks.flags;
    repl_tier_options options = {.size = sizeof options, .owner = s->owner, .hooks = &hooks};
    if (!s->user.store)
        options =
            (repl_tier_options){sizeof options, REPL_TIER_CREATE, NULL, TIER_DIRECTORY, s->owner};
    OK(repl_tier_open(engine, &options, &s->tier, ERR));
    OK(repl_log_open(engine, s->log_path, REPL_LOG_CREATE, &s->log, ERR));
    site_settle(s);
    OK(repl_log_status(s->log, ERR));
    s->wake = (repl__task){.run = count_wake};
    enter(s);
    if (repl__uuid_is_zero(repl__log_topic_id(s->log)))
        repl__log_set_topic_id(s->log, &site_topic_id);
    OK(leave(s, repl__tier_log_new(s->tier, s->log, &s->wake, &s->remote, ERR)));
}

void site_close(site *s)
{
    repl_tier_log_close(s->remote);
    repl_tier_close(s->tier);
    client_release(&s->user);
    repl_log_close(s->log, NULL);
    site_settle(s);
    s->remote = NULL;
    s->tier = NULL;
    s->log = NULL;
}

site *site_new(bucket *store, uint64_t seed, uint32_t env_flags)
{
    site *s = calloc(1, sizeof *s);
    s->w = world_new(seed, env_flags);
    s->env_flags = env_flags;
    s->user = (client){.store = store, .machine = s->w->disk, .page_keys = 7, .random_state = seed};
    s->owner = "cluster-a";
    s->log_path = "/data/t-0";
    site_open(s);
    return s;
}

site *site_with_segments(bucket *store, uint32_t env_flags, int segments)
{
    site *s = site_new(store, 1, env_flags);
    site_lead(s, 0);
    for (int i = 0; i < segments; i++)
        site_segment(s, 0, 10);
    return s;
}

void site_free(site *s)
{
    site_close(s);
    world_free(s->w);
    free(s);
}

void site_crash(site *s, memfs_loss loss)
{
    world_kill(s->w, s->env_flags);
    memfs_power_cut(s->w->disk, loss);
    s->user.dead = s->user.dies_with_disk = false;
    s->user.held_count = 0;
    client_mend(&s->user);
    site_open(s);
}

void site_set(site *s, const char *name, const char *value)
{
    OK(repl_engine_set(s->w->engine, name, value, ERR));
    enter(s);
    repl__tier_reconfigure(s->remote);
    leave(s, 0);
}

void site_lead(site *s, int32_t epoch)
{
    enter(s);
    repl__tier_lead(s->remote, epoch);
    leave(s, 0);
}

void site_follow(site *s)
{
    enter(s);
    repl__tier_follow(s->remote);
    leave(s, 0);
}

static void fill_value(uint8_t *value, int32_t epoch, int64_t offset)
{
    memset(value, '.', VALUE_BYTES);
    snprintf((char *)value, VALUE_BYTES, "epoch %" PRId32 " offset %" PRId64, epoch, offset);
}

int site_produce(site *s, int64_t producer_id, int32_t sequence, uint32_t batch_flags,
                 repl_append_info *info)
{
    uint8_t value[VALUE_BYTES];
    fill_value(value, s->epoch, offsets(s)->end);
    repl_record record = {.size = sizeof record,
                          .timestamp = s->timestamp,
                          .value = value,
                          .value_length = sizeof value};
    repl_builder *builder = NULL;
    const uint8_t *batch = NULL;
    size_t length = 0;
    OK(repl_builder_new(s->w->engine, REPL_CODEC_NONE, &builder, ERR));
    if (producer_id >= 0)
        OK(repl_builder_set_producer(builder, producer_id, 0, sequence, batch_flags, ERR));
    OK(repl_builder_add(builder, &record, ERR));
    OK(repl_builder_finish(builder, &batch, &length, ERR));
    int rc;
    while ((rc = repl_log_append(s->log, batch, length, info, ERR)) == REPL_EAGAIN &&
           world_run_jobs(s->w))
        continue;
    repl_builder_free(builder);
    site_settle(s);
    return rc;
}

void site_write(site *s, int32_t epoch, int count)
{
    s->epoch = epoch;
    OK(repl_log_set_epoch(s->log, epoch, ERR));
    for (int i = 0; i < count; i++)
        OK(site_produce(s, -1, 0, 0, NULL));
}

void site_roll(site *s)
{
    int rc = REPL_EAGAIN;
    for (int i = 0; rc == REPL_EAGAIN && i < MOST_WAITS; i++) {
        enter(s);
        rc = leave(s, repl__log_roll(s->log, ERR));
    }
    OK(rc);
}

void site_segment(site *s, int32_t epoch, int count)
{
    site_write(s, epoch, count);
    site_roll(s);
}

void site_end_transaction(site *s, int64_t producer_id, uint32_t marker_flags)
{
    OK(repl_log_append_marker(s->log, producer_id, 0, 0, marker_flags, NULL, ERR));
    site_settle(s);
}

void site_truncate(site *s, int64_t offset)
{
    OK(repl_log_set_watermark(s->log, offsets(s)->end, ERR));
    OK(repl_log_truncate(s->log, offset, ERR));
    site_settle(s);
}

int site_try_read(site *s, repl__tier_query query, repl__tier_records *records)
{
    enter(s);
    if (!query.end_offset)
        query.end_offset = offsets(s)->end;
    return leave(s, repl__tier_read(s->remote, &query, records, ERR));
}

/* Time moves only if nothing else does, and a caller that is never woken fails the test. */
static bool woken(site *s, int rc, size_t *wakes)
{
    if (rc != REPL_EAGAIN)
        return false;
    for (int i = 0; s->wakes == *wakes; i++) {
        ck_assert_int_lt(i, MOST_WAITS);
        if (!client_release(&s->user))
            world_advance(s->w, 500);
        site_settle(s);
    }
    *wakes = s->wakes;
    return true;
}

int site_read(site *s, int64_t offset, size_t max_bytes, repl__tier_records *records)
{
    repl__tier_query query = {
        .offset = offset, .max_bytes = max_bytes, .at_least_one = true, .committed = true};
    size_t wakes = s->wakes;
    int rc;
    do
        rc = site_try_read(s, query, records);
    while (woken(s, rc, &wakes));
    return rc;
}

int64_t site_find_time(site *s, int64_t timestamp)
{
    int64_t offset = -1;
    int64_t found_timestamp = -1;
    size_t wakes = s->wakes;
    int rc;
    do {
        rc = repl_log_find_time(s->log, timestamp, REPL_READ_APPENDED, &offset, &found_timestamp,
                                ERR);
        site_settle(s);
    } while (woken(s, rc, &wakes));
    if (rc == REPL_EEND)
        return -1;
    OK(rc);
    ck_assert_int_ge(found_timestamp, timestamp);
    return offset;
}

int64_t site_tiered(site *s)
{
    int64_t tiered = 0;
    int64_t pending = 0;
    size_t wakes = s->wakes;
    int rc;
    do {
        enter(s);
        rc = leave(s, repl__tier_offsets(s->remote, &tiered, &pending, ERR));
    } while (woken(s, rc, &wakes));
    OK(rc);
    ck_assert_int_eq(pending, tiered >= 0 ? tiered + 1 : offsets(s)->start);
    return tiered;
}

int site_try_prepare(site *s, int64_t offset, repl__tier_plan *plan)
{
    enter(s);
    return leave(s, repl__tier_rebuild_prepare(s->remote, -1, offset, plan, ERR));
}

int site_prepare(site *s, int64_t offset, repl__tier_plan *plan)
{
    size_t wakes = s->wakes;
    int rc;
    do
        rc = site_try_prepare(s, offset, plan);
    while (woken(s, rc, &wakes));
    return rc;
}

int site_apply(site *s, int64_t leader_start)
{
    enter(s);
    return leave(s, repl__tier_rebuild_apply(s->remote, leader_start, ERR));
}

static int64_t check_batches(site *s, const uint8_t *data, size_t length, int64_t offset)
{
    repl_records *records = NULL;
    repl_record record = {.size = sizeof record};
    OK(repl_records_new(s->w->engine, REPL_RECORDS_CONTROL, &records, ERR));
    OK(repl_records_load(records, data, length, 0, ERR));
    for (; repl_records_next(records, &record, ERR) == 0; offset++) {
        uint8_t expected[VALUE_BYTES];
        fill_value(expected, repl__epochs_at(repl__log_epochs(s->log), offset), offset);
        if (record.offset != offset || (!(record.flags & REPL_BATCH_CONTROL) &&
                                        memcmp(record.value, expected, VALUE_BYTES) != 0))
            ck_abort_msg("expected \"%s\", read \"%s\"", expected, record.value);
    }
    repl_records_free(records);
    return offset;
}

void site_expect_whole(site *s)
{
    for (int64_t offset = offsets(s)->start; offset < offsets(s)->end;) {
        uint8_t local[2000];
        repl__tier_records records = {.data = local, .next_offset = offset};
        int rc = offset < offsets(s)->local_start
                     ? site_read(s, offset, 700, &records)
                     : repl_log_read(s->log, &records.next_offset, REPL_READ_APPENDED, local,
                                     sizeof local, &records.length, ERR);
        if (rc == REPL_EAGAIN && world_run_jobs(s->w))
            continue;
        OK(rc);
        ck_assert_int_gt(records.next_offset, offset);
        offset = check_batches(s, records.data, records.length, offset);
        ck_assert_int_eq(offset, records.next_offset);
    }
}

void expect_commits_have_data(const bucket *store)
{
    int64_t floor = 0;
    repl__facts facts;
    for (size_t i = 0; i < store->count; i++)
        if (repl__marker_key_parse(store->objects[i].key, &facts) == REPL__OBJECT_FLOOR)
            floor = REPL__MAX(floor, facts.start);
    for (size_t i = 0; i < store->count; i++) {
        if (repl__marker_key_parse(store->objects[i].key, &facts) != REPL__OBJECT_COMMIT ||
            !store->objects[i].length || facts.end <= floor)
            continue;
        char stem[REPL_UUID_TEXT_SIZE + 1] = "";
        repl_uuid_format(&facts.id, stem);
        stem[REPL_UUID_TEXT_SIZE - 1] = '.';
        ck_assert_msg(bucket_count(store, stem) == 3, "%s lacks data", store->objects[i].key);
    }
}

repl_tier_log *site_browse(site *s)
{
    repl_tier_partition name = {.size = sizeof name, .topic = "t", .topic_id = site_topic_id};
    repl_tier_log *remote = NULL;
    OK(repl_tier_log_open(s->tier, &name, &remote, ERR));
    return remote;
}
