/* A mirror with a tier, which is a directory on its own disk. */
#include <librepl/node_commit.h>
#include <librepl/restore.h>

#include "base/engine.h"
#include "group_client.h"
#include "support/sweep.h"

#define TIER "/tier"

static int start_mirror(site *s, const site *source)
{
    const repl_tier_options options = {sizeof options, REPL_TIER_CREATE, NULL, TIER, NULL};
    site_set(s, "remote.storage.enable", "true");
    site_set(s, "repl.mirror.topic.pattern", "t.*");
    site_set(s, "repl.tier.tail.interval.ms", "2000");
    site_set(s, "segment.bytes", "1000");
    s->options.tier = NULL;
    int rc = repl_tier_open(s->w->engine, &options, &s->options.tier, ERR);
    return rc ? rc : site_start(s, REPL_NODE_MIRROR, source);
}

static site *mirror_of(site *source)
{
    site *s = site_new(source->rig, 1);
    OK(start_mirror(s, source));
    rig_converge(source->rig);
    return s;
}

static void finish(site *mirror)
{
    site_stop(mirror);
    repl_tier_close(mirror->options.tier);
    rig_free(mirror->rig);
}

/* Kills the mirror, and gives what its tier has of the first partition. */
static repl_tier_log_info verify_until(site *s, int64_t until_ms, repl_restore_info *summary)
{
    s->env_flags = 0;
    site_cut_power(s);
    const repl_tier_options where = {sizeof where, REPL_TIER_CREATE, NULL, TIER, NULL};
    repl_tier *tier = NULL;
    repl_restore *restore = NULL;
    repl_tier_partition name = {.size = sizeof name};
    repl_tier_log_info info = {.size = sizeof info};
    *summary = (repl_restore_info){.size = sizeof *summary};
    OK(repl_tier_open(s->w->engine, &where, &tier, ERR));
    const repl_restore_options options = {.size = sizeof options, .until_ms = until_ms};
    OK(repl_restore_open(tier, &options, &restore, ERR));
    int rc = repl_restore_run(restore, ERR);
    OK(repl_restore_describe(restore, summary, ERR));
    if (rc != REPL_ENOTFOUND)
        OK(rc);
    if (summary->partition_count)
        OK(repl_restore_partition_at(restore, 0, &name, &info, ERR));
    repl_restore_close(restore);
    repl_tier_close(tier);
    s->env_flags = REPL_ENV_HOST_JOBS;
    s->options.tier = NULL;
    site_kill(s);
    return info;
}

static repl_tier_log_info verify(site *s, repl_restore_info *summary)
{
    return verify_until(s, 0, summary);
}

static void lose_disk(site *s)
{
    site_cut_power(s);
    OK(repl__fs_remove_tree(&s->w->engine->env, DIR, ERR));
}

static void delete_at_source(site *source, int64_t offset)
{
    repl_log *log = NULL;
    OK(repl_store_get(repl_node_store(source->node), "t", 0, &log, ERR));
    OK(repl_log_delete_before(log, offset, ERR));
    rig_converge(source->rig);
}

TEST(a_mirror_backs_up_the_topics_of_its_pattern_also_empty_and_new_ones)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    OK(repl_node_add_topic(source->node, "other", 1, ERR));
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    site *mirror = mirror_of(source);
    OK(repl_node_add_topic(source->node, "two", 3, ERR));
    rig_converge(r);
    ck_assert_int_eq(site_partition(mirror, "t").uploaded_offset, 3);
    ck_assert_int_lt(site_stats(mirror).backup_age_ms, 2000);
    uint64_t uploads = site_stats(mirror).tail_uploads;
    rig_converge(r);
    ck_assert_uint_eq(site_stats(mirror).tail_uploads, uploads);
    site_stop(source);
    rig_converge(r);
    ck_assert_int_ge(site_stats(mirror).backup_age_ms, 5000);
    ck_assert_int_ge(site_stats(mirror).source_silence_ms, 5000);
    ck_assert_int_eq(site_partition(mirror, "t").lag, -1);
    repl_restore_info summary;
    ck_assert_int_eq(verify(mirror, &summary).end_offset, 3);
    ck_assert(summary.topic_count == 2 && summary.partition_count == 4);
    ck_assert(summary.flags & REPL_RESTORE_HAS_CLUSTER && !summary.incomplete_topics);
    finish(mirror);
}

/* The mirror first meets the topic before the records come, or after they have gone. */
TEST_LOOP(records_are_missed_only_if_the_mirror_had_their_partition, 2)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    site *mirror = _i ? site_new(r, 1) : mirror_of(source);
    if (!_i) {
        site_stop(mirror);
        repl_tier_close(mirror->options.tier);
    }
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    delete_at_source(source, 3);
    OK(start_mirror(mirror, source));
    rig_converge(r);
    ck_assert_int_eq(site_partition(mirror, "t").uploaded_offset, 6);
    ck_assert_uint_eq(site_stats(mirror).missed_offsets, _i ? 0 : 3);
    finish(mirror);
}

static bool is_open_until_the_mirror_has_records(void *context, world *from, world *to)
{
    (void)from;
    const site *mirror = context;
    return to != mirror->w || !site_stats(mirror).replicated_in_bytes;
}

TEST(a_mirror_that_is_behind_still_says_so_when_its_fetches_fail)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    site *mirror = mirror_of(source);
    site_set(mirror, "replica.fetch.max.bytes", "1");
    site_stop(mirror);
    repl_tier_close(mirror->options.tier);
    guest *g = guest_new(source);
    for (int i = 0; i < 20; i++)
        ck_assert_int_eq(guest_produce(g, "t", 1), 0);
    net_hold(r->n, source->w, true);
    OK(start_mirror(mirror, source));
    net_hold(r->n, source->w, false);
    net_set_gate(r->n, is_open_until_the_mirror_has_records, mirror);
    net_advance(r->n, 100000);
    repl_node_partition seen = site_partition(mirror, "t");
    ck_assert_int_gt(seen.lag, 0);
    ck_assert_int_eq(seen.end_offset + seen.lag, 20);
    net_set_gate(r->n, NULL, NULL);
    finish(mirror);
}

TEST(the_uploaded_offset_is_unknown_while_the_tier_is_down)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    site *mirror = mirror_of(source);
    memfs_fail_only(mirror->w->disk, NULL, TIER, 1, 5, true);
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    rig_converge(r);
    ck_assert_int_eq(site_partition(mirror, "t").uploaded_offset, -1);
    repl_restore_info summary;
    ck_assert_int_eq(verify(mirror, &summary).end_offset, 3);
    finish(mirror);
}

TEST(a_topic_that_no_note_describes_is_incomplete)
{
    rig *r = rig_new();
    site *mirror = mirror_of(site_leading(r, 2));
    site_stop(mirror);
    mirror->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(mirror, REPL_NODE_STANDALONE, NULL));
    OK(repl_node_add_topic(mirror->node, "late", 1, ERR));
    rig_converge(r);
    ck_assert_int_eq(guest_produce(guest_new(mirror), "late", 3), 0);
    rig_converge(r);
    repl_restore_info summary;
    ck_assert_int_eq(verify(mirror, &summary).end_offset, 3);
    ck_assert_uint_eq(summary.topic_count, 2);
    ck_assert_uint_eq(summary.incomplete_topics, 1);
    finish(mirror);
}

TEST_LOOP(an_orderly_stop_uploads_what_is_left_or_says_that_it_could_not, 2)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    site *mirror = mirror_of(source);
    site_set(mirror, "repl.tier.tail.interval.ms", "3600000");
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    rig_converge(r);
    ck_assert_int_eq(site_partition(mirror, "t").uploaded_offset, 0);
    if (_i)
        memfs_fail_only(mirror->w->disk, NULL, TIER, 1, 5, true);
    OK(repl_node_stop(mirror->node, ERR));
    net_advance(r->n, 60000);
    uint32_t state = 0;
    int rc = repl_node_status(mirror->node, &state, ERR);
    ck_assert_uint_eq(state, REPL_NODE_STOPPED);
    ck_assert(_i ? rc && strstr(test_error.message, "not in the tier") : !rc);
    repl_restore_info summary;
    ck_assert_int_eq(verify(mirror, &summary).end_offset, _i ? 0 : 3);
    finish(mirror);
}

/* After a start, the source's coordinator waits for a follower that is gone. */
TEST(a_restore_to_an_early_time_has_the_groups_that_were_still_loading_then)
{
    groups_start();
    site *follower = site_new(group_site->rig, 7);
    OK(site_start(follower, REPL_NODE_FOLLOW, group_site));
    rig_converge(group_site->rig);
    site_kill(follower);
    repl__offset_value value = {.offset = 0, .topic_id = groups_topic_id("t")};
    groups_plant(REPL__GROUP_RECORD_OFFSET,
                 (repl__group_key){repl__span_of("g"), repl__span_of("t"), .partition = 0}, 4,
                 &value);
    groups_fail_over();
    site *mirror = site_new(group_site->rig, 2);
    OK(start_mirror(mirror, group_site));
    groups_wait(20000);
    repl_restore_info summary;
    verify_until(mirror, 1, &summary);
    ck_assert_uint_eq(summary.group_count, 1);
    groups_finish();
}

TEST(a_mirror_that_lost_its_disk_resumes_from_its_tier)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    site *mirror = mirror_of(source);
    guest *g = guest_new(source);
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(guest_produce(g, "t", 80), 0);
        rig_converge(r);
    }
    lose_disk(mirror);
    ck_assert_int_eq(guest_produce(g, "t", 10) | guest_produce(g, "t", 10), 0);
    delete_at_source(source, 250);
    OK(start_mirror(mirror, source));
    rig_converge(r);
    site_expect_message(mirror, "resumed from the tier, at offset 240");
    site_expect_message(mirror, "offsets 240 to 249 expired");
    repl_node_partition state = site_partition(mirror, "t");
    ck_assert(state.start_offset == 0 && state.end_offset == 260 && state.uploaded_offset == 260);
    ck_assert_uint_gt(guest_fetch(guest_new(mirror), "t", 0, -1).records.length, 0);
    repl_restore_info summary;
    repl_tier_log_info info = verify(mirror, &summary);
    ck_assert(info.start_offset == 0 && info.end_offset == 260);
    finish(mirror);
}

TEST(a_mirror_of_another_cluster_is_refused_the_tier)
{
    rig *r = rig_new();
    site *source = site_leading(r, 2);
    site *other = site_leading(r, 3);
    ck_assert_int_eq(guest_produce(guest_new(source), "t", 3), 0);
    ck_assert_int_eq(guest_produce(guest_new(other), "t", 5), 0);
    site *mirror = mirror_of(source);
    lose_disk(mirror);
    OK(start_mirror(mirror, other));
    rig_converge(r);
    site_expect_message(mirror, "the tier belongs to");
    ck_assert_int_eq(site_partition(mirror, "t").end_offset, 5);
    repl_restore_info summary;
    ck_assert_int_eq(verify(mirror, &summary).end_offset, 3);
    ck_assert_uint_eq(summary.topic_count, 1);
    finish(mirror);
}

TEST(a_crash_at_any_file_call_of_a_mirror_loses_nothing_that_was_uploaded)
{
    for (sweep run = {.kind = SWEEP_STOP}; sweep_next(&run);) {
        rig *r = rig_new();
        site *source = site_leading(r, 2);
        site *mirror = site_new(r, 1);
        OK(start_mirror(mirror, source));
        net_advance(r->n, 500);
        guest *g = guest_new(source);
        int64_t uploaded = 0;
        sweep_arm(&run, mirror->w);
        for (int i = 0; i < 2; i++) {
            SWEEP_CHECK(&run, !guest_produce(g, "t", 80));
            net_advance(r->n, 3100);
            repl_node_partition state = {.size = sizeof state};
            if (!repl_node_find_partition(mirror->node, "t", 0, &state, NULL))
                uploaded = REPL__MAX(uploaded, state.uploaded_offset);
        }
        site_cut_power_losing(mirror, sweep_loss(&run));
        sweep_mend(&run);
        repl_restore_info summary;
        SWEEP_CHECK(&run, verify(mirror, &summary).end_offset >= uploaded);
        if (run.nth % 4 < 2)
            lose_disk(mirror);
        OK(start_mirror(mirror, source));
        net_advance(r->n, 3100);
        SWEEP_CHECK(&run, verify(mirror, &summary).end_offset == 160);
        finish(mirror);
    }
}
