/* The order in which a host gets jobs, and how many of a class it gets at once. */
#include "base/engine.h"
#include "support/test.h"
#include "support/world.h"

#define BACKLOG 100

static repl_job jobs[REPL__JOB_CLASSES][BACKLOG];

static int run_nothing(repl_job *job)
{
    (void)job;
    return 0;
}

static void finish_nothing(repl_job *job, int code)
{
    (void)job;
    (void)code;
}

static void submit(world *w, repl__job_class job_class, size_t count)
{
    for (size_t i = 0; i < count; i++)
        repl__job_submit_as(w->engine, &jobs[job_class][i], job_class, "/place", run_nothing,
                            finish_nothing);
}

static void finish(world *w, repl_job *job)
{
    repl_job_run(job);
    OK(repl_engine_finish_job(w->engine, job, ERR));
}

TEST_LOOP(host_that_takes_all_gets_a_share_of_each_class_in_order, 3)
{
    static const struct {
        const char *threads;
        size_t shares[REPL__JOB_CLASSES];
    } pools[] = {{NULL, {3, 1, 2, 1, 1}}, {"2", {3, 1, 1, 1, 1}}, {"8", {3, 2, 4, 2, 4}}};
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    OK(repl_engine_set(w->engine, "repl.job.threads", pools[_i].threads, ERR));
    for (int job_class = REPL__JOB_BACKGROUND; job_class >= 0; job_class--)
        submit(w, (repl__job_class)job_class, job_class == REPL__JOB_URGENT ? 3 : BACKLOG);
    for (size_t job_class = 0; job_class < REPL__JOB_CLASSES; job_class++)
        for (size_t i = 0; i < pools[_i].shares[job_class]; i++)
            ck_assert_ptr_eq(repl_engine_take_job(w->engine), &jobs[job_class][i]);
    ck_assert_ptr_null(repl_engine_take_job(w->engine));
    for (size_t job_class = 0; job_class < REPL__JOB_CLASSES; job_class++)
        for (size_t i = 0; i < pools[_i].shares[job_class]; i++)
            finish(w, &jobs[job_class][i]);
    world_free(w);
}

TEST(hastened_job_passes_its_class_and_its_cap)
{
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    repl_job *background = jobs[REPL__JOB_BACKGROUND];
    submit(w, REPL__JOB_BACKGROUND, BACKLOG);
    ck_assert_ptr_eq(repl_engine_take_job(w->engine), &background[0]);
    repl__job_hasten(w->engine, &background[0]);
    repl__job_hasten(w->engine, &background[70]);
    repl__job_put_first(w->engine, &background[50]);
    ck_assert_ptr_eq(repl_engine_take_job(w->engine), &background[70]);
    ck_assert_ptr_null(repl_engine_take_job(w->engine));
    finish(w, &background[70]);
    finish(w, &background[0]);
    ck_assert_ptr_eq(repl_engine_take_job(w->engine), &background[50]);
    finish(w, &background[50]);
    world_free(w);
}

TEST(steady_urgent_work_starves_no_class)
{
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    for (int job_class = 0; job_class < REPL__JOB_CLASSES; job_class++)
        submit(w, (repl__job_class)job_class, BACKLOG);
    size_t taken[REPL__JOB_CLASSES] = {0};
    for (size_t i = 0; i < BACKLOG; i++) {
        repl_job *job = repl_engine_take_job(w->engine);
        taken[job->job_class]++;
        finish(w, job);
    }
    ck_assert_uint_ge(taken[REPL__JOB_URGENT], 75);
    for (size_t job_class = 0; job_class < REPL__JOB_CLASSES; job_class++)
        ck_assert_uint_ge(taken[job_class], 4);
    world_free(w);
}

TEST(job_that_hangs_is_reported_once)
{
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    submit(w, REPL__JOB_TIER, 1);
    repl_job *job = repl_engine_take_job(w->engine);
    world_advance(w, 29999);
    ck_assert_str_eq(w->messages, "");
    world_advance(w, 70001);
    finish(w, job);
    ck_assert_str_eq(w->messages,
                     "a tier job for /place seems to hang: it has not finished after 30 s\n"
                     "a tier job for /place finished after 100 s\n");
    ck_assert_int_eq(repl_engine_timeout_ms(w->engine), -1);
    world_free(w);
}
