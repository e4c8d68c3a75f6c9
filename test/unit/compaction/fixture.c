#include "fixture.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/engine.h"
#include "log/log.h"

void open_log(fixture *f)
{
    repl_engine *engine = f->world->engine;
    OK(repl_engine_set(engine, "cleanup.policy", "compact", ERR));
    OK(repl_engine_set(engine, "min.cleanable.dirty.ratio", "0", ERR));
    OK(repl_engine_set(engine, "log.cleaner.backoff.ms", "9000000000000", ERR));
    OK(repl_engine_set(engine, "index.interval.bytes", "100", ERR));
    OK(repl_log_open(engine, LOG_DIR, REPL_LOG_CREATE, &f->log, ERR));
    world_run_jobs(f->world);
    OK(repl_log_status(f->log, ERR));
}

void close_log(fixture *f)
{
    OK(repl_log_close(f->log, ERR));
    world_run_jobs(f->world);
    f->log = NULL;
}

fixture *fixture_new(uint64_t seed, uint32_t env_flags)
{
    fixture *f = calloc(1, sizeof *f);
    ck_assert_ptr_nonnull(f);
    f->world = world_new(seed, env_flags);
    open_log(f);
    return f;
}

void fixture_free(fixture *f)
{
    close_log(f);
    world_free(f->world);
    free(f);
}

#define OK_ONCE_READY(f, call)                                                                     \
    do {                                                                                           \
        int rc;                                                                                    \
        while ((rc = (call)) == REPL_EAGAIN && world_run_jobs((f)->world))                         \
            continue;                                                                              \
        OK(rc);                                                                                    \
    } while (0)

static int roll(const fixture *f)
{
    repl_engine *engine = f->world->engine;
    OK(repl__enter(engine, ERR));
    int rc = repl__log_roll(f->log, ERR);
    if (rc == REPL_EAGAIN && repl__settle(engine))
        rc = repl__log_roll(f->log, ERR);
    return repl__leave(engine, rc);
}

static void write_batch(fixture *f, int producer, uint32_t flags, const char *text)
{
    repl_builder *builder;
    OK(repl_builder_new(f->world->engine, f->codec, &builder, ERR));
    if (producer >= 0)
        OK(repl_builder_set_producer(builder, producer, 0, f->sequences[producer], flags, ERR));
    do {
        size_t length = strcspn(text, ", ");
        repl_record record = {sizeof record, .key = (const uint8_t *)text,
                              .key_length = strcspn(text, "=, ")};
        if (record.key_length < length) {
            record.value = record.key + record.key_length + 1;
            record.value_length = length - record.key_length - 1;
        }
        OK(repl_builder_add(builder, &record, ERR));
        if (producer >= 0)
            f->sequences[producer]++;
        text += length;
    } while (*text++ == ',');
    const uint8_t *data;
    size_t length;
    OK(repl_builder_finish(builder, &data, &length, ERR));
    OK_ONCE_READY(f, repl_log_append(f->log, data, length, NULL, ERR));
    repl_builder_free(builder);
}

void write_steps(fixture *f, const char *steps)
{
    for (const char *at = steps; *at; at += strcspn(at, " "), at += strspn(at, " ")) {
        int producer = *at - '0';
        if (*at == '|')
            OK_ONCE_READY(f, roll(f));
        else if (producer < 0 || producer >= MOST_PRODUCERS)
            write_batch(f, -1, 0, at);
        else if (at[1] == ':' || at[1] == '(')
            write_batch(f, producer, at[1] == '(' ? REPL_BATCH_TRANSACTIONAL : 0, at + 2);
        else
            OK_ONCE_READY(f,
                          repl_log_append_marker(f->log, producer, 0, 0,
                                                 at[1] == ')' ? REPL_MARKER_COMMIT : 0, NULL, ERR));
    }
    OK_ONCE_READY(f, repl_log_sync(f->log, ERR));
    world_run_jobs(f->world);
}

void compact(fixture *f)
{
    OK(repl_log_maintain(f->log, ERR));
    world_run_jobs(f->world);
}

bool run_one_job(fixture *f)
{
    repl_job *job = repl_engine_take_job(f->world->engine);
    if (!job)
        return false;
    repl_job_run(job);
    OK(repl_engine_finish_job(f->world->engine, job, ERR));
    return true;
}

static void add_text(fixture *f, const char *format, ...) REPL__PRINTF(2, 3);

static void add_text(fixture *f, const char *format, ...)
{
    size_t length = strlen(f->text);
    va_list args;
    va_start(args, format);
    int added = vsnprintf(f->text + length, sizeof f->text - length, format, args);
    va_end(args);
    if (length + (size_t)added >= sizeof f->text)
        ck_abort_msg("the log is too long to describe");
}

static void add_record(fixture *f, const char *separator, const repl_record *record)
{
    add_text(f, "%s%" PRId64, f->text[0] ? separator : "", record->offset);
    if (record->flags & REPL_BATCH_CONTROL)
        add_text(f, record->key[3] ? ")" : "!");
    else
        add_text(f, ":%.*s%s%.*s", (int)record->key_length,
                 record->key ? (const char *)record->key : "", record->value ? "=" : "",
                 (int)record->value_length, record->value ? (const char *)record->value : "");
}

const char *stored(fixture *f)
{
    repl_dump *dump;
    repl_batch_info batch = {.size = sizeof batch};
    repl_record record = {.size = sizeof record};
    OK(repl_dump_open(f->world->engine, LOG_DIR, NULL, &dump, ERR));
    f->text[0] = '\0';
    int rc;
    while (!(rc = repl_dump_next_batch(dump, &batch, ERR))) {
        if (!batch.record_count)
            add_text(f, "%s%" PRId64 ":-", f->text[0] ? " " : "", batch.last_offset);
        for (int i = 0; !repl_dump_next_record(dump, &record, ERR); i++)
            add_record(f, i ? "," : " ", &record);
        if (batch.flags & REPL_BATCH_DELETE_HORIZON)
            add_text(f, "*");
    }
    ck_assert_int_eq(rc, REPL_EEND);
    repl_dump_close(dump);
    return f->text;
}

const char *committed(fixture *f)
{
    repl_record record = {.size = sizeof record};
    repl_log_info info = {.size = sizeof info};
    OK(repl_log_describe(f->log, &info, ERR));
    int64_t offset = info.start_offset;
    f->text[0] = '\0';
    int rc;
    do {
        rc = repl_log_read_record(f->log, &offset, REPL_READ_COMMITTED, &record, ERR);
        if (!rc)
            add_record(f, " ", &record);
    } while (!rc || (rc == REPL_EAGAIN && world_run_jobs(f->world)));
    FAILS(rc, REPL_EEND, "");
    return f->text;
}

static void refuse_damage(void *user, const repl_finding *finding)
{
    (void)user;
    if (finding->severity != REPL_FINDING_NOTE)
        ck_abort_msg("%s: %s", finding->path, finding->message);
}

void expect_sound(fixture *f)
{
    repl_verify_options options = {sizeof options, .finding = refuse_damage};
    OK(repl_verify(f->world->engine, LOG_DIR, &options, NULL, ERR));
    repl__listing listing;
    OK(repl__fs_list(&f->world->engine->env, LOG_DIR, &listing, ERR));
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i].name;
        if (strstr(name, ".cleaned") || strstr(name, ".swap"))
            ck_abort_msg("%s is left", name);
    }
    repl__listing_release(&f->world->engine->env, &listing);
}
