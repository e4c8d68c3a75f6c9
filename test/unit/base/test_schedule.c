#include "base/engine.h"
#include "base/pacing.h"
#include "support/test.h"
#include "support/world.h"

typedef struct chain {
    repl_job job;
    repl_engine *engine;
    int runs, runs_wanted, code;
} chain;

static int run_link(repl_job *job)
{
    repl__job_say(job, REPL_LEVEL_INFO, "run %d", ++REPL__OWNER(job, chain, job)->runs);
    return 0;
}

static void finish_link(repl_job *job, int code)
{
    chain *work = REPL__OWNER(job, chain, job);
    work->code = code;
    if (!code && work->runs < work->runs_wanted)
        repl__job_submit(work->engine, job, run_link, finish_link);
}

TEST(inline_jobs_run_when_the_outermost_call_leaves)
{
    world *w = world_new(1, 0);
    chain work = {.engine = w->engine, .runs_wanted = 100000};
    OK(repl__enter(w->engine, ERR));
    OK(repl__enter(w->engine, ERR));
    repl__job_submit(w->engine, &work.job, run_link, finish_link);
    ck_assert_ptr_null(repl_engine_take_job(w->engine));
    repl__leave(w->engine, 0);
    ck_assert_int_eq(work.runs, 0);
    repl__leave(w->engine, 0);
    ck_assert_int_eq(work.runs, 100000);
    world_free(w);
}

TEST(host_job_saves_its_messages_until_it_is_finished)
{
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    chain work = {.engine = w->engine, .code = 1};
    repl__job_submit(w->engine, &work.job, run_link, finish_link);
    repl_job *job = repl_engine_take_job(w->engine);
    repl_job_run(job);
    ck_assert_str_eq(w->messages, "");
    OK(repl_engine_finish_job(w->engine, job, ERR));
    ck_assert_str_eq(w->messages, "run 1\n");
    ck_assert_int_eq(work.code, 0);
    FAILS(repl_engine_finish_job(w->engine, job, ERR), REPL_EMISUSE, "not taken");
    world_free(w);
}

TEST(finishing_a_job_that_never_ran_cancels_it)
{
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    chain work = {.engine = w->engine};
    repl__job_submit(w->engine, &work.job, run_link, finish_link);
    OK(repl_engine_finish_job(w->engine, repl_engine_take_job(w->engine), ERR));
    ck_assert(work.runs == 0 && work.code == REPL_ECANCELED);
    world_free(w);
}

TEST(freeing_the_engine_runs_jobs_that_were_never_taken)
{
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    chain work = {.engine = w->engine, .runs_wanted = 3};
    repl__job_submit(w->engine, &work.job, run_link, finish_link);
    world_free(w);
    ck_assert_int_eq(work.runs, 3);
}

TEST(events_merge_and_keep_their_order)
{
    world *w = world_new(1, 0);
    repl__event events[3] = {0};
    for (uint32_t i = 0; i < 4; i++)
        repl__event_raise(w->engine, &events[i % 3], i % 3, &events[i % 3]);
    repl__event_cancel(&events[1]);
    repl_event event = {.size = 1};
    ck_assert_int_eq(repl_engine_next_event(w->engine, &event), REPL_EINVAL);
    event = (repl_event){0};
    for (uint32_t kind = 0; kind <= 2; kind += 2) {
        OK(repl_engine_next_event(w->engine, &event));
        ck_assert(event.kind == kind && event.subject == &events[kind]);
    }
    ck_assert_int_eq(repl_engine_next_event(w->engine, &event), REPL_EEND);
    world_free(w);
}

typedef struct probe {
    repl__timer timer;
    world *w;
    int64_t expected_ms; /* 0 while stopped. */
    int fired;
} probe;

static void check_time(repl__timer *timer)
{
    probe *p = REPL__OWNER(timer, probe, timer);
    ck_assert_int_eq(p->w->now_ms, p->expected_ms);
    p->expected_ms = 0;
}

TEST_LOOP(timers_fire_exactly_when_due, 10)
{
    world *w = world_new((uint64_t)_i, 0);
    probe probes[64] = {0};
    for (int step = 0; step < 3000; step++) {
        probe *p = &probes[world_random(w, REPL__COUNT(probes))];
        int64_t delay_ms = (int64_t)world_random(w, 200);
        p->w = w;
        p->timer.fire = check_time;
        p->expected_ms = delay_ms % 4 ? w->now_ms + delay_ms : 0;
        if (p->expected_ms)
            repl__timer_start(w->engine, &p->timer, delay_ms);
        else
            repl__timer_stop(w->engine, &p->timer);
        world_advance(w, (int64_t)world_random(w, 3));
    }
    world_advance(w, 200);
    for (size_t i = 0; i < REPL__COUNT(probes); i++)
        ck_assert_int_eq(probes[i].expected_ms, 0);
    ck_assert_int_eq(repl_engine_timeout_ms(w->engine), -1);
    world_free(w);
}

static void rearm(repl__timer *timer)
{
    probe *p = REPL__OWNER(timer, probe, timer);
    p->fired++;
    repl__timer_start(p->w->engine, timer, 0);
}

TEST(timer_set_inside_a_tick_waits_for_the_next)
{
    world *w = world_new(1, 0);
    probe p = {.timer.fire = rearm, .w = w};
    repl__timer_start(w->engine, &p.timer, 0);
    OK(repl_engine_tick(w->engine, ERR));
    ck_assert_int_eq(p.fired, 1);
    ck_assert_int_eq(repl_engine_timeout_ms(w->engine), 0);
    repl__timer_start(w->engine, &p.timer, INT64_MAX);
    ck_assert_int_eq(repl_engine_timeout_ms(w->engine), -1);
    world_free(w);
}

static void count_firing(repl__timer *timer)
{
    REPL__OWNER(timer, probe, timer)->fired++;
}

TEST(crowd_of_timers_is_fired_over_several_ticks)
{
    static probe probes[1000];
    world *w = world_new(1, REPL_ENV_HOST_JOBS);
    for (size_t i = 0; i < REPL__COUNT(probes); i++) {
        probes[i].timer.fire = count_firing;
        repl__timer_start(w->engine, &probes[i].timer, 0);
    }
    OK(repl_engine_tick(w->engine, ERR));
    ck_assert(probes[0].fired == 1 && probes[200].fired == 0);
    ck_assert_int_eq(repl_engine_timeout_ms(w->engine), 0);
    world_advance(w, 0);
    ck_assert_int_eq(probes[999].fired, 1);
    world_free(w);
}

typedef struct hog {
    repl__task task;
    repl_engine *engine;
    int turns;
} hog;

static void spend_a_turn(repl__task *task)
{
    hog *self = REPL__OWNER(task, hog, task);
    self->turns++;
    repl__turn_spend(self->engine, REPL__TURN_WORK);
    repl__task_yield(self->engine, task);
}

TEST(tasks_that_yield_take_turns)
{
    world *w = world_new(1, 0);
    hog hogs[2] = {{.task.run = spend_a_turn, .engine = w->engine}};
    hogs[1] = hogs[0];
    repl__task_yield(w->engine, &hogs[0].task);
    repl__task_yield(w->engine, &hogs[1].task);
    for (int tick = 1; tick <= 6; tick++) {
        ck_assert_int_eq(repl_engine_timeout_ms(w->engine), 0);
        OK(repl_engine_tick(w->engine, ERR));
        ck_assert(hogs[0].turns == (tick + 1) / 2 && hogs[1].turns == tick / 2);
    }
    repl__task_cancel(&hogs[0].task);
    repl__task_cancel(&hogs[1].task);
    ck_assert_int_eq(repl_engine_timeout_ms(w->engine), -1);
    world_free(w);
}

TEST(rate_over_its_limit_waits_until_the_burst_leaves_the_window)
{
    repl__rate rate = {0};
    repl__rate_add(&rate, 100000, 1000);
    ck_assert_int_eq(repl__rate_wait_ms(&rate, 100000, 100), 0);
    repl__rate_add(&rate, 103000, 500);
    ck_assert_int_eq(repl__rate_wait_ms(&rate, 103250, 100), 7750);
    ck_assert_int_eq(repl__rate_wait_ms(&rate, 111000, 100), 0);
}

TEST(backoff_doubles_up_to_its_limit)
{
    world *w = world_new(1, 0);
    for (int i = 0; i < 100; i++) {
        int64_t third_ms = repl__backoff_ms(w->engine, 2, 100, 1000);
        ck_assert(third_ms >= 320 && third_ms <= 480);
        int64_t late_ms = repl__backoff_ms(w->engine, UINT32_MAX, 100, 1000);
        ck_assert(late_ms >= 800 && late_ms <= 1000);
    }
    ck_assert_int_gt(repl__backoff_ms(w->engine, 99, 100, INT64_MAX), 0);
    world_free(w);
}
