#include "quorum/cluster/writer.h"

#include "record/batch.h"

enum {
    STEP_PUT,
    STEP_READ_BACK,
    STEP_CONFIRM,
    STEP_DONE
};

void repl__cluster_writer_init(repl__cluster_writer *writer, repl_tier *store, repl__task *waiter)
{
    const repl_allocator *mem = &repl__tier_scheduler(store)->engine->env.mem;
    *writer = (repl__cluster_writer){
        .call = repl__call_on(repl__tier_scheduler(store), REPL__LANE_WRITE, waiter),
        .object = repl__buffer_on(mem),
        .listing.mem = mem};
}

void repl__cluster_writer_reset(repl__cluster_writer *writer)
{
    repl__call_reset(&writer->call);
    repl__buffer_release(&writer->object);
    repl__cluster_listing_release(&writer->listing);
}

int repl__cluster_write_begin(repl__cluster_writer *writer, const char *cluster_id,
                              const repl__entry_author *author, repl__bytes batches,
                              int64_t previous_offset, repl_error *err)
{
    writer->step = STEP_PUT;
    writer->offset = repl__batch_base_offset(batches.data);
    writer->previous_offset = previous_offset;
    repl__cluster_entry_format(&(repl__cluster_entry){*author, batches}, cluster_id,
                               repl__random(writer->call.scheduler->engine), &writer->object);
    if (writer->object.failed)
        return repl__fail_memory(err);
    return repl__cluster_entry_parse(&writer->object, cluster_id, writer->offset, &writer->entry,
                                     err);
}

static int superseded(repl_error *err)
{
    return repl__fail(err, REPL_EEXIST, "another node has written to the store");
}

static int put(repl__cluster_writer *writer, const char *key, repl_error *err)
{
    repl__buffer body = repl__buffer_on(writer->object.mem);
    if (!repl__call_busy(&writer->call))
        repl__put(&body, writer->object.data, writer->object.length);
    int rc = repl__call_put(&writer->call, key, &body, REPL_TIER_PUT_IF_ABSENT, err);
    if (rc && rc != REPL_EEXIST)
        return rc;
    writer->step = rc ? STEP_READ_BACK : STEP_CONFIRM;
    return 0;
}

/* The object in the way may be this one, from an attempt whose answer was lost. */
static int read_back(repl__cluster_writer *writer, const char *key, repl_error *err)
{
    repl__buffer mark = repl__buffer_on(writer->object.mem);
    int rc = repl__call_get_some(&writer->call, key, 0, REPL__ENTRY_MARK_BYTES, &mark, err);
    if (rc == REPL_ENOTFOUND || (!rc && (mark.length != REPL__ENTRY_MARK_BYTES ||
                                         memcmp(mark.data, writer->object.data, mark.length) != 0)))
        rc = superseded(err);
    if (!rc)
        writer->step = STEP_CONFIRM;
    repl__buffer_release(&mark);
    return rc;
}

/* The put may have won only because a clean-up, or a mishap, had removed the entry of that name. */
static int confirm(repl__cluster_writer *writer, repl_error *err)
{
    const repl__cluster_listing *listing = &writer->listing;
    int rc = repl__cluster_list(&writer->call, writer->previous_offset, &writer->listing, err);
    if (rc)
        return rc;
    if (listing->floor.end_offset > writer->offset)
        return superseded(err);
    bool continues = listing->floor.end_offset == writer->offset ||
                     repl__cluster_listed(listing, REPL__CLUSTER_ENTRY, writer->previous_offset);
    if (!continues || !repl__cluster_listed(listing, REPL__CLUSTER_ENTRY, writer->offset))
        return repl__fail(err, REPL_ECORRUPT, "the store has lost the end of the metadata log");
    writer->step = STEP_DONE;
    return 0;
}

int repl__cluster_write(repl__cluster_writer *writer, repl_error *err)
{
    char key[REPL__CLUSTER_KEY_BYTES];
    repl__cluster_key(key, REPL__CLUSTER_ENTRY, (repl__snapshot_id){writer->offset, 0});
    int rc = writer->step == STEP_PUT ? put(writer, key, err) : 0;
    if (!rc && writer->step == STEP_READ_BACK)
        rc = read_back(writer, key, err);
    return !rc && writer->step == STEP_CONFIRM ? confirm(writer, err) : rc;
}
