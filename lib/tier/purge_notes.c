#include "tier/purge_notes.h"

#include <stdio.h>

#include "log/sealed_file.h"

#define NOTE_PREFIX "repl.purge."

struct repl__note_job {
    repl_job job;
    repl_engine *engine;
    repl__task *waiter; /* NULL once it is stopped. */
    bool finished;
    int code;
    repl__note_action action;
    char directory[REPL__PATH_BYTES];
    repl_tier_partition topic;
    repl__buffer found;
};

/* A damaged note is no decision. */
static int read_note(const repl__dir *dir, const char *name, repl__buffer *found, repl_error *err)
{
    repl_tier_partition topic = {.size = sizeof topic};
    size_t prefix_length = strlen(NOTE_PREFIX);
    if (strncmp(name, NOTE_PREFIX, prefix_length) != 0 ||
        !repl__uuid_from_span(repl__span_of(name + prefix_length), &topic.topic_id))
        return 0;
    repl__buffer content = repl__buffer_on(found->mem);
    repl__cursor body = repl__cursor_over(NULL, 0);
    int rc = repl__dir_read_sealed(dir, name, &content, &body, err);
    repl__span text = {(const char *)body.at, repl__cursor_left(&body)};
    if (!rc && repl__topic_name_valid(text)) {
        memcpy(topic.topic, text.data, text.length);
        repl__put(found, &topic, sizeof topic);
    }
    repl__buffer_release(&content);
    return rc == REPL_ECORRUPT || rc == REPL_ENOTFOUND ? 0 : rc;
}

static int read_notes(const repl__dir *dir, repl__buffer *found, repl_error *err)
{
    repl__listing listing = {0};
    int rc = repl__fs_list(dir->env, dir->path, &listing, err);
    for (size_t i = 0; !rc && i < listing.count; i++)
        rc = read_note(dir, listing.entries[i].name, found, err);
    repl__listing_release(dir->env, &listing);
    return !rc && found->failed ? repl__fail_memory(err) : rc;
}

static int run(repl_job *job)
{
    repl__note_job *work = REPL__OWNER(job, repl__note_job, job);
    const repl__dir dir = {.env = job->env, .path = work->directory};
    if (work->action == REPL__NOTES_READ)
        return read_notes(&dir, &work->found, &job->error);
    char name[sizeof NOTE_PREFIX + REPL_UUID_TEXT_SIZE] = NOTE_PREFIX;
    repl_uuid_format(&work->topic.topic_id, name + strlen(NOTE_PREFIX));
    if (work->action == REPL__NOTE_REMOVE)
        return repl__dir_remove(&dir, name, &job->error);
    repl__buffer content = repl__buffer_on(&job->env->mem);
    repl__seal_begin(&content);
    repl__put(&content, work->topic.topic, strlen(work->topic.topic));
    repl__seal_end(&content);
    int rc = repl__dir_put(&dir, name, &content, &job->error);
    repl__buffer_release(&content);
    return rc ? rc : repl__dir_sync(&dir, &job->error);
}

static void free_job(repl__note_job *work)
{
    repl__buffer_release(&work->found);
    repl__free(&work->engine->env.mem, work);
}

static void finish(repl_job *job, int code)
{
    repl__note_job *work = REPL__OWNER(job, repl__note_job, job);
    work->finished = true;
    work->code = code;
    if (work->waiter)
        repl__task_post(work->engine, work->waiter);
    else
        free_job(work);
}

int repl__notes_run(repl__note_job **job, repl_engine *engine, const char *directory,
                    repl__note_action action, const repl_tier_partition *topic, repl__buffer *found,
                    repl__task *waiter, repl_error *err)
{
    repl__note_job *work = *job;
    if (!work) {
        if (!(*job = work = repl__alloc(&engine->env.mem, sizeof *work)))
            return repl__fail_memory(err);
        *work = (repl__note_job){.engine = engine,
                                 .waiter = waiter,
                                 .action = action,
                                 .found = repl__buffer_on(&engine->env.mem)};
        (void)snprintf(work->directory, sizeof work->directory, "%s", directory);
        if (topic)
            work->topic = *topic;
        repl__job_submit_as(engine, &work->job, REPL__JOB_URGENT, work->directory, run, finish);
    }
    if (!work->finished)
        return REPL_EAGAIN;
    int rc = work->code ? repl__error_copy(err, &work->job.error) : 0;
    if (!rc && found) {
        *found = work->found;
        work->found = repl__buffer_on(found->mem);
    }
    repl__notes_stop(job);
    return rc;
}

void repl__notes_stop(repl__note_job **job)
{
    if (*job && (*job)->finished)
        free_job(*job);
    else if (*job)
        (*job)->waiter = NULL;
    *job = NULL;
}
