#include "quorum/cluster/cleaner.h"

enum {
    STEP_IDLE,
    STEP_WRITE,
    STEP_PUT_SNAPSHOT,
    STEP_PUT_FLOOR,
    STEP_LIST,
    STEP_REMOVE
};

void repl__cluster_cleaner_init(repl__cluster_cleaner *cleaner, repl_tier *store,
                                repl__task *waiter)
{
    const repl_allocator *mem = &repl__tier_scheduler(store)->engine->env.mem;
    *cleaner = (repl__cluster_cleaner){
        .call = repl__call_on(repl__tier_scheduler(store), REPL__LANE_READ, waiter),
        .snapshot = repl__buffer_on(mem),
        .listing.mem = mem};
}

bool repl__cluster_is_cleaning(const repl__cluster_cleaner *cleaner)
{
    return cleaner->step != STEP_IDLE || cleaner->has_job;
}

void repl__cluster_cleaner_reset(repl__cluster_cleaner *cleaner)
{
    cleaner->step = STEP_IDLE;
    repl__call_reset(&cleaner->call);
    repl__cluster_listing_release(&cleaner->listing);
    if (!cleaner->has_job)
        repl__buffer_release(&cleaner->snapshot);
}

static int write_snapshot(repl_job *job)
{
    repl__cluster_cleaner *cleaner = REPL__OWNER(job, repl__cluster_cleaner, job);
    const uint8_t *data;
    size_t length;
    int rc;
    while (!(rc = repl_meta_writer_next(cleaner->writer, &data, &length, &job->error)))
        repl__put(&cleaner->snapshot, data, length);
    if (rc != REPL_EEND)
        return rc;
    return cleaner->snapshot.failed ? repl__fail_memory(&job->error) : 0;
}

static void finish_snapshot(repl_job *job, int code)
{
    repl__cluster_cleaner *cleaner = REPL__OWNER(job, repl__cluster_cleaner, job);
    cleaner->has_job = false;
    job->error.code = 0;
    if (code)
        repl__error_set(&job->error, code, "cannot make a snapshot: %s", repl_strerror(code));
    repl_meta_writer_free(cleaner->writer);
    if (cleaner->step == STEP_IDLE)
        repl__buffer_release(&cleaner->snapshot);
    repl__task_post(cleaner->call.scheduler->engine, cleaner->call.waiter);
}

int repl__cluster_clean_begin(repl__cluster_cleaner *cleaner, const repl_meta_image *image,
                              repl_error *err)
{
    repl_engine *engine = cleaner->call.scheduler->engine;
    repl_meta_provenance last = {.size = sizeof last};
    (void)repl_meta_image_provenance(image, &last);
    int rc = repl_meta_writer_new(engine, image, NULL, &cleaner->writer, err);
    if (rc)
        return rc;
    cleaner->id = (repl__snapshot_id){last.offset + 1, last.epoch};
    cleaner->step = STEP_WRITE;
    cleaner->next_object = 0;
    cleaner->has_job = true;
    repl__job_submit_as(engine, &cleaner->job, REPL__JOB_BULK, NULL, write_snapshot,
                        finish_snapshot);
    return 0;
}

static int remove_replaced(repl__cluster_cleaner *cleaner, repl_error *err)
{
    const repl__cluster_listing *listing = &cleaner->listing;
    char key[REPL__CLUSTER_KEY_BYTES];
    for (; cleaner->next_object < listing->count; cleaner->next_object++) {
        const repl__cluster_object *object = &listing->objects[cleaner->next_object];
        if (object->id.end_offset >= listing->floor.end_offset)
            break;
        repl__cluster_key(key, object->kind, object->id);
        int rc = repl__call_remove(&cleaner->call, key, err);
        if (rc)
            return rc;
    }
    return REPL_EEND;
}

static int take_step(repl__cluster_cleaner *cleaner, repl_error *err)
{
    char key[REPL__CLUSTER_KEY_BYTES];
    switch (cleaner->step) {
    case STEP_WRITE:
        if (cleaner->has_job)
            return REPL_EAGAIN;
        cleaner->snapshot_bytes = cleaner->snapshot.length;
        return cleaner->job.error.code ? repl__error_copy(err, &cleaner->job.error) : 0;
    case STEP_PUT_SNAPSHOT:
        repl__cluster_key(key, REPL__CLUSTER_SNAPSHOT, cleaner->id);
        return repl__call_put(&cleaner->call, key, &cleaner->snapshot, 0, err);
    case STEP_PUT_FLOOR:
        repl__cluster_key(key, REPL__CLUSTER_FLOOR, cleaner->id);
        return repl__call_put(&cleaner->call, key, &cleaner->snapshot, 0, err);
    case STEP_LIST:
        return repl__cluster_list(&cleaner->call, 0, &cleaner->listing, err);
    case STEP_REMOVE:
        return remove_replaced(cleaner, err);
    default:
        return REPL_EEND;
    }
}

int repl__cluster_clean(repl__cluster_cleaner *cleaner, repl_error *err)
{
    int rc;
    while (!(rc = take_step(cleaner, err)))
        cleaner->step++;
    if (rc != REPL_EAGAIN)
        repl__cluster_cleaner_reset(cleaner);
    return rc == REPL_EEND ? 0 : rc;
}
