/* How records get from the disk into a response. */
#include "site.h"

#define BATCHES 300

static bool cache_is_cold;
static site *leader;

static int32_t invent_descriptor(void *user, int64_t file)
{
    (void)user;
    return (int32_t)file;
}

static int is_cached(void *user, int64_t file, uint64_t position)
{
    (void)user;
    (void)file;
    (void)position;
    return !cache_is_cold;
}

/* A site with host jobs, on a disk that has descriptors and a page cache. */
static void start(const char *isr)
{
    leader = site_new(1, 1);
    repl_fs fs = *memfs_hooks(leader->w->disk);
    fs.descriptor = invent_descriptor;
    fs.is_cached = is_cached;
    repl_env env = {.size = sizeof env, .flags = REPL_ENV_HOST_JOBS, .fs = &fs};
    repl_engine_free(leader->w->engine);
    OK(repl_engine_new(&env, &leader->w->engine, ERR));
    cache_is_cold = false;
    site_open(leader);
    site_lead(leader, 0, 1, "12", isr);
    site_append(leader, 0, BATCHES);
}

static asker *new_asker(int32_t replica_id)
{
    return asker_new(leader->w, repl__replicas_cache(leader->set), replica_id);
}

static uint64_t bytes_sent_as_ranges(asker *a, int64_t offset)
{
    asker_want(a, "t", 0, offset);
    const repl__buffer *frame = asker_frame(a);
    OK(repl_fetch_channel_serve(a->channel, frame->data, frame->length, 0, ERR));
    repl_slice slices[8];
    size_t count;
    OK(repl_output_peek(a->output, slices, REPL__COUNT(slices), &count, ERR));
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += slices[i].kind == REPL_SLICE_FILE ? slices[i].length : 0;
    RECEIVES(a, "t-0[0,300)");
    return bytes;
}

TEST(only_bytes_below_the_watermark_go_out_as_file_ranges)
{
    start("12");
    asker *follower = new_asker(2);
    asker *consumer = new_asker(-1);
    ck_assert_uint_eq(bytes_sent_as_ranges(follower, 0), 0);
    asker_want(follower, "t", 0, BATCHES);
    FETCHES(follower, "t-0");
    ck_assert_uint_eq(bytes_sent_as_ranges(consumer, 0), BATCHES * BATCH_BYTES);
    asker_free(follower);
    asker_free(consumer);
    site_free(leader);
}

TEST(cold_records_are_read_ahead_by_a_job_while_others_are_served)
{
    start("1");
    site_lead(leader, 1, 1, "1", "1");
    site_append(leader, 1, 1);
    while (site_offsets(leader, 0)->end < 60 * BATCHES)
        site_append(leader, 0, 1);
    asker *lagging = new_asker(-1);
    asker *current = new_asker(-1);
    cache_is_cold = true;
    asker_want(lagging, "t", 0, 0)->max_bytes = BATCHES * BATCH_BYTES;
    FETCHES(lagging, "waiting");
    cache_is_cold = false;
    asker_want(current, "t", 1, 0);
    FETCHES(current, "t-1[0,1)");
    RECEIVES(lagging, "waiting");
    ck_assert_uint_gt(world_run_jobs(leader->w), 0);
    RECEIVES(lagging, "t-0[0,300)");
    asker_free(lagging);
    asker_free(current);
    site_free(leader);
}
