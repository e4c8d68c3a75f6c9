/* The root handle, and the bracket around every public call that changes state:
 *
 *     int rc = repl__enter(engine, err);
 *     if (rc)
 *         return rc;
 *     return repl__leave(engine, do_it(...));
 *
 * Calls nest, so a higher layer uses a lower layer's public functions. Only the outermost call runs
 * tasks and inline jobs; a nested one therefore behaves as it does with host jobs. */
#ifndef REPL_BASE_ENGINE_H
#define REPL_BASE_ENGINE_H

#include "base/files.h"
#include "base/settings.h"

struct repl_engine {
    repl__env env;
    repl__settings settings;
    uint64_t settings_version; /* Rises with each change, for code that caches a value. */
    uint64_t hash_seed;
    bool host_jobs;
    repl_crypto crypto; /* Zeroed if the host gave none, like the next. */
    repl_oauth oauth;
    /* Shared by appends and the like. Its content lasts only until the next call into a layer. */
    repl__buffer scratch;
    /* The record layer's compression state, made on first use and shared by all logs. */
    void *codecs;
    void (*release_codecs)(repl_engine *engine);
    repl__link compactions; /* Logs compact one at a time, so that one key map is in memory. */
    repl__link claims;      /* The directories that its handles have locked: see log/lock.h. */
    repl__link farewells;   /* Tasks that repl_engine_free posts. */
    /* Private to lib/base. */
    size_t handle_count;
    bool freed; /* The host has let go of it, and it ends with its last handle. */
    repl_env host;
    uint64_t random_key, random_count;
    uint64_t timer_serial;
    uint32_t depth, callback_depth;
    uint64_t turn_work;
    repl__job_queue job_queues[REPL__JOB_CLASSES];
    size_t jobs_waiting, jobs_out;
    repl__timer hang_timer;
    repl__link tasks, yielded, events;
    repl__timer *timers;
    repl__file_cache files;
};

/* REPL_EMISUSE from inside a host callback. Getters, and calls that a callback may make, skip the
 * bracket or use repl__enter_from_callback. */
int repl__enter(repl_engine *engine, repl_error *err);
void repl__enter_from_callback(repl_engine *engine);
/* Returns rc. The outermost call settles first, which may free any handle that is closing. */
int repl__leave(repl_engine *engine, int rc);
/* Inside the outermost call, runs tasks and (without host jobs) jobs until none is left; in a
 * nested one, nothing. Returns whether that may have unblocked a call, which it never has with
 * host jobs. So this makes a call block by default:
 *
 *     while ((rc = try_it()) == REPL_EAGAIN && repl__settle(engine))
 *         continue;
 */
bool repl__settle(repl_engine *engine);

/* A turn is one outermost call. Code whose work a client can multiply counts it, and goes on from
 * repl__task_yield once the turn is spent. A unit is a rough microsecond, but no clock is read, so
 * that a run can be replayed. */
#define REPL__TURN_WORK 4000

static inline void repl__turn_spend(repl_engine *engine, uint64_t work)
{
    engine->turn_work += work;
}

static inline bool repl__turn_is_spent(const repl_engine *engine)
{
    return engine->turn_work >= REPL__TURN_WORK;
}

/* Whether the call that has just entered came from the host, and not from a higher layer. */
static inline bool repl__called_by_host(const repl_engine *engine)
{
    return engine->depth == 1;
}

/* The zeroed memory of a handle that the host may hold, or NULL. It keeps the engine alive. */
void *repl__handle_new(repl_engine *engine, size_t bytes);
/* Outside the bracket this may free the engine, so call it last. Accepts NULL. */
void repl__handle_free(repl_engine *engine, void *handle);
/* Frees an engine that the host has let go of, if no handle, job or call needs it. */
void repl__engine_end_if_unused(repl_engine *engine);

/* Put these around each call of a host callback. */
void repl__callback_begin(repl_engine *engine);
void repl__callback_end(repl_engine *engine);

int64_t repl__now_ms(const repl_engine *engine); /* Monotonic. */
int64_t repl__wall_ms(const repl_engine *engine);
uint64_t repl__random(repl_engine *engine);
/* Never a reserved id, nor one whose text starts with a hyphen. */
void repl__random_uuid(repl_engine *engine, repl_uuid *id);
/* A message for the host, at a REPL_LEVEL_*. Control characters are escaped. */
void repl__say(repl_engine *engine, int level, const char *format, ...) REPL__PRINTF(3, 4);

static inline int64_t repl__setting(const repl_engine *engine, repl__setting_id id)
{
    return engine->settings.numbers[id];
}

/* node may be NULL. */
static inline int64_t repl__node_setting(const repl_engine *engine, const repl__node_settings *node,
                                         repl__setting_id id)
{
    return node && node->is_set[id] ? node->numbers[id] : engine->settings.numbers[id];
}

static inline int64_t repl__topic_setting(const repl_engine *engine,
                                          const repl__overrides *overrides, repl__setting_id id)
{
    return overrides->mask >> id & 1 ? overrides->numbers[id]
                                     : repl__node_setting(engine, overrides->node, id);
}

/* Never NULL; valid until that setting changes. */
const char *repl__setting_text(const repl_engine *engine, repl__setting_id id);

static inline bool repl__setting_was_set(const repl_engine *engine, repl__setting_id id)
{
    return engine->settings.rank[id] != 0;
}

#endif
