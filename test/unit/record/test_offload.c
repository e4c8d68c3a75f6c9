/* Light batches are handled at once and heavy ones by a job, with the same results. */
#include "base/kafka_errors.h"
#include "fixture.h"
#include "record/offload.h"

#define HEAVY_BYTES (3 << 20)
#define MOST_BYTES (4 << 20)

static const uint8_t zeros[HEAVY_BYTES];
static int resumes;

static void count_resume(repl__task *task)
{
    (void)task;
    resumes++;
}

static const repl__admit_rules usual_rules = {.now_ms = SOME_TIME,
                                              .before_max_ms = INT64_MAX,
                                              .after_max_ms = INT64_MAX,
                                              .most_batch_bytes = 1 << 20,
                                              .most_record_bytes = INT32_MAX,
                                              .codec = REPL__CODEC_OF_PRODUCER};

/* Two records, at SOME_TIME and 10 ms later. Returns where the batch starts in f->bytes. */
static size_t add_zeros(fixture *f, int codec, int64_t base_offset, size_t value_bytes)
{
    size_t start = f->bytes.length;
    repl__build build = repl__build_on(&f->bytes);
    build.codec = repl_codec_available(codec) ? codec : REPL_CODEC_GZIP;
    build.base_offset = base_offset;
    repl__build_add(&build, SOME_TIME, NULL, 0, zeros, value_bytes);
    repl__build_add(&build, SOME_TIME + 10, NULL, 0, zeros, 1);
    OK(repl__build_finish(&build, &f->codecs, ERR));
    return start;
}

static int admit(world *w, fixture *f, repl__offload *offload, size_t most_bytes,
                 const repl__admit_rules *rules)
{
    return repl__offload_admit(w->engine, offload, most_bytes, rules, f->bytes.data,
                               f->bytes.length, &f->out, ERR);
}

TEST_LOOP(only_a_heavy_batch_goes_to_a_job, 8)
{
    fixture f = fixture_new();
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    repl__offload offload = {.resume.run = count_resume};
    bool is_heavy = _i % 2;
    size_t value_bytes = is_heavy ? HEAVY_BYTES : 1000000;
    add_zeros(&f, 1 + _i / 2, 0, value_bytes);
    resumes = 0;
    for (int i = 0; is_heavy && i < 2; i++)
        ck_assert_int_eq(admit(w, &f, &offload, MOST_BYTES, &usual_rules), REPL_EAGAIN);
    ck_assert_uint_le(offload.expanded_bytes, 1 << 20);
    ck_assert_uint_eq(world_run_jobs(w), is_heavy);
    ck_assert_int_eq(resumes, is_heavy);
    OK(admit(w, &f, &offload, MOST_BYTES, &usual_rules));
    ck_assert_uint_gt(offload.expanded_bytes, value_bytes);
    ck_assert_uint_eq(f.out.length, f.bytes.length);
    ck_assert_mem_eq(f.out.data, f.bytes.data, f.out.length);
    repl__offload_end(&offload);
    world_free(w);
    fixture_free(&f);
}

TEST(job_refuses_a_batch_past_the_limit_and_counts_its_cost)
{
    fixture f = fixture_new();
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    repl__offload offload = {.resume.run = count_resume};
    add_zeros(&f, REPL_CODEC_ZSTD, 0, HEAVY_BYTES);
    ck_assert_int_eq(admit(w, &f, &offload, 2 << 20, &usual_rules), REPL_EAGAIN);
    world_run_jobs(w);
    FAILS(admit(w, &f, &offload, 2 << 20, &usual_rules), REPL_EREJECTED, "more than 2097152 bytes");
    ck_assert_uint_eq(offload.expanded_bytes, 2 << 20);
    repl__offload_end(&offload);
    world_free(w);
    fixture_free(&f);
}

TEST(recompressed_batch_gets_the_time_at_which_it_is_stored)
{
    fixture f = fixture_new();
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    repl__offload offload = {.resume.run = count_resume};
    repl__admit_rules rules = usual_rules;
    rules.codec = REPL_CODEC_GZIP;
    rules.log_append_time = true;
    add_zeros(&f, REPL_CODEC_NONE, 0, 100000);
    ck_assert_int_eq(admit(w, &f, &offload, MOST_BYTES, &rules), REPL_EAGAIN);
    world_run_jobs(w);
    rules.now_ms += 500;
    OK(admit(w, &f, &offload, MOST_BYTES, &rules));
    size_t size = 0;
    ck_assert_int_eq(repl__batch_check(f.out.data, f.out.length, &size), REPL__BATCH_GOOD);
    ck_assert_int_eq(repl__batch_codec(f.out.data), REPL_CODEC_GZIP);
    ck_assert_int_eq(repl__batch_max_timestamp(f.out.data), SOME_TIME + 500);
    repl__offload_end(&offload);
    world_free(w);
    fixture_free(&f);
}

/* Before the host takes the job, and after. */
TEST_LOOP(job_that_is_given_up_resumes_nothing, 2)
{
    fixture f = fixture_new();
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    repl__offload offload = {.resume.run = count_resume};
    add_zeros(&f, REPL_CODEC_LZ4, 0, HEAVY_BYTES);
    resumes = 0;
    ck_assert_int_eq(admit(w, &f, &offload, MOST_BYTES, &usual_rules), REPL_EAGAIN);
    repl_job *job = _i ? repl_engine_take_job(w->engine) : NULL;
    repl__offload_end(&offload);
    fixture_free(&f);
    ck_assert_ptr_null(repl_engine_take_job(w->engine));
    repl_job_run(job);
    if (job)
        OK(repl_engine_finish_job(w->engine, job, ERR));
    ck_assert_int_eq(resumes, 0);
    world_free(w);
}

TEST(search_that_starts_over_runs_one_job_for_each_heavy_batch)
{
    fixture f = fixture_new();
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    repl__offload offload = {.resume.run = count_resume};
    size_t starts[3];
    for (size_t i = 0; i < REPL__COUNT(starts); i++)
        starts[i] = add_zeros(&f, REPL_CODEC_GZIP, 2 * (int64_t)i, HEAVY_BYTES);
    repl__time_query query = {.timestamp = SOME_TIME + 5, .least_offset = 4};
    size_t jobs = 0;
    for (int rc = REPL_EAGAIN; rc == REPL_EAGAIN && jobs < 10; jobs += world_run_jobs(w)) {
        rc = REPL_EEND;
        for (size_t i = 0; rc == REPL_EEND && i < REPL__COUNT(starts); i++)
            rc = repl__offload_find_time(w->engine, &offload, MOST_BYTES, f.bytes.data + starts[i],
                                         &query, ERR);
    }
    ck_assert_uint_eq(jobs, 3);
    ck_assert(query.found_offset == 5 && query.found_timestamp == SOME_TIME + 10);
    repl__offload_end(&offload);
    world_free(w);
    fixture_free(&f);
}
