/* The reader's public calls. */
#include "reader/state.h"

#define RESET_FLAGS (REPL_READER_RESET_EARLIEST | REPL_READER_RESET_LATEST)

typedef repl__read_partition part;

static uint64_t hash_key(const repl_reader *reader, repl__span topic, int32_t index)
{
    uint64_t seed = repl__hash_number(reader->engine->hash_seed, (uint32_t)index);
    return repl__hash_bytes(seed, topic.data, topic.length);
}

part *repl__reader_find(const repl_reader *reader, repl__span topic, int32_t index)
{
    repl__table_node *node = repl__table_find(&reader->by_name, hash_key(reader, topic, index));
    for (; node; node = repl__table_find_next(node)) {
        part *found = REPL__OWNER(node, part, node);
        if (found->index == index && repl__span_is(topic, found->topic))
            return found;
    }
    return NULL;
}

void repl__reader_notify(repl_reader *reader)
{
    repl__event_raise(reader->engine, &reader->event, REPL_EVENT_READER_READY, reader);
}

static int create(repl_engine *engine, const char *servers, uint32_t flags, repl_reader **out,
                  repl_error *err)
{
    const repl_allocator *mem = &engine->env.mem;
    if (flags & ~(uint32_t)(REPL_READER_COMMITTED | RESET_FLAGS) ||
        (flags & RESET_FLAGS) == RESET_FLAGS)
        return repl__fail(err, REPL_EINVAL, "the flags have an unknown bit, or both resets");
    repl_reader *reader = repl__handle_new(engine, sizeof *reader);
    if (!reader)
        return repl__fail_memory(err);
    *reader = (repl_reader){.engine = engine,
                            .flags = flags,
                            .metadata_trouble = {.size = sizeof(repl_error)},
                            .aborted = repl__aborted_on(mem, engine->hash_seed),
                            .codecs = repl__codecs_on(mem),
                            .headers = repl__buffer_on(mem)};
    reader->codecs.most_bytes = (size_t)repl__setting(engine, REPL__MAX_DECOMPRESSED_BYTES);
    repl__list_init(&reader->partitions);
    repl__list_init(&reader->servers);
    repl__list_init(&reader->ready);
    int rc = repl__metadata_client_new(
        engine, servers, false, repl__setting(engine, REPL__METADATA_MAX_AGE_MS),
        &repl__reader_metadata_hooks, reader, &reader->metadata_client, err);
    if (rc)
        repl__handle_free(engine, reader);
    else
        *out = reader;
    return rc;
}

int repl_reader_open(repl_engine *engine, const char *servers, uint32_t flags, repl_reader **out,
                     repl_error *err)
{
    if (!out)
        return repl__fail(err, REPL_EINVAL, "out is NULL");
    *out = NULL;
    int rc = repl__enter(engine, err);
    return rc ? rc : repl__leave(engine, create(engine, servers, flags, out, err));
}

/* Any call ends the loan of the last record, which may free its server to fetch. */
static int enter(repl_reader *reader, repl_error *err)
{
    if (!reader)
        return repl__fail(err, REPL_EINVAL, "the reader is NULL");
    int rc = repl__enter(reader->engine, err);
    repl__read_server *lender = reader->lender;
    if (!rc && lender) {
        reader->lender = NULL;
        repl__reader_poke(lender);
    }
    return rc;
}

static void remove_partition(part *partition)
{
    repl_reader *reader = partition->reader;
    repl__reader_detach(partition);
    repl__metadata_client_remove_topic(reader->metadata_client, partition->topic);
    repl__table_remove(&reader->by_name, &partition->node);
    repl__unlink(&partition->link);
    repl__free(&reader->engine->env.mem, partition);
}

int repl_reader_close(repl_reader *reader, repl_error *err)
{
    int rc = reader ? enter(reader, err) : 0;
    if (!reader || rc)
        return rc;
    repl_engine *engine = reader->engine;
    REPL__LIST_EACH (link, &reader->partitions)
        remove_partition(REPL__OWNER(link, part, link));
    REPL__LIST_EACH (link, &reader->servers)
        repl__reader_free_server(REPL__OWNER(link, repl__read_server, link));
    repl__metadata_client_free(reader->metadata_client);
    repl__event_cancel(&reader->event);
    repl__table_release(&reader->by_name, &engine->env.mem);
    repl__aborted_release(&reader->aborted);
    repl__codecs_release(&reader->codecs);
    repl__buffer_release(&reader->headers);
    repl__handle_free(engine, reader);
    return repl__leave(engine, 0);
}

static int check_offset(int64_t offset, repl_error *err)
{
    if (offset < REPL_READER_EARLIEST)
        return repl__fail(err, REPL_EINVAL, "%lld is not an offset", (long long)offset);
    return 0;
}

static void move_to(part *partition, int64_t offset)
{
    partition->phase = offset < 0 ? REPL__READ_RESETTING : REPL__READ_FETCHING;
    partition->position = offset;
    partition->position_epoch = -1;
    partition->failed = false;
    partition->trouble.code = 0;
    repl__reader_restart(partition);
}

static void retry(repl__timer *timer)
{
    repl__reader_restart(REPL__OWNER(timer, part, retry));
}

static int add_partition(repl_reader *reader, const char *topic, int32_t index, int64_t offset,
                         repl_error *err)
{
    const repl_allocator *mem = &reader->engine->env.mem;
    repl__span name = repl__span_of(topic ? topic : "");
    if (!repl__topic_name_valid(name) || index < 0)
        return repl__fail(err, REPL_EINVAL, "\"%s\" and %d do not name a partition", name.data,
                          index);
    if (repl__reader_find(reader, name, index))
        return repl__fail(err, REPL_EEXIST, "%s-%d is assigned already", name.data, index);
    int rc = repl__metadata_client_add_topic(reader->metadata_client, name.data, err);
    if (rc)
        return rc;
    part *partition = repl__calloc(mem, 1, sizeof *partition + name.length + 1);
    if (!partition || repl__table_insert(&reader->by_name, mem, &partition->node,
                                         hash_key(reader, name, index))) {
        repl__free(mem, partition);
        repl__metadata_client_remove_topic(reader->metadata_client, name.data);
        return repl__fail_memory(err);
    }
    memcpy(partition->topic, name.data, name.length);
    partition->reader = reader;
    partition->index = index;
    partition->leader_id = partition->leader_epoch = partition->preferred_id = -1;
    partition->start_offset = partition->end_offset = -1;
    partition->retry.fire = retry;
    partition->trouble.size = sizeof partition->trouble;
    repl__list_append(&reader->partitions, &partition->link);
    move_to(partition, offset);
    return 0;
}

int repl_reader_assign(repl_reader *reader, const char *topic, int32_t partition, int64_t offset,
                       repl_error *err)
{
    int rc = check_offset(offset, err);
    if (rc || (rc = enter(reader, err)))
        return rc;
    return repl__leave(reader->engine, add_partition(reader, topic, partition, offset, err));
}

static int look_up(const repl_reader *reader, const char *topic, int32_t index, part **out,
                   repl_error *err)
{
    if (!reader || !topic)
        return repl__fail(err, REPL_EINVAL, "the reader or topic is NULL");
    *out = repl__reader_find(reader, repl__span_of(topic), index);
    return *out ? 0 : repl__fail(err, REPL_ENOTFOUND, "%s-%d is not assigned", topic, index);
}

int repl_reader_unassign(repl_reader *reader, const char *topic, int32_t partition, repl_error *err)
{
    part *found = NULL;
    int rc = look_up(reader, topic, partition, &found, err);
    if (rc || (rc = enter(reader, err)))
        return rc;
    remove_partition(found);
    return repl__leave(reader->engine, 0);
}

int repl_reader_seek(repl_reader *reader, const char *topic, int32_t partition, int64_t offset,
                     repl_error *err)
{
    part *found = NULL;
    int rc = look_up(reader, topic, partition, &found, err);
    if (rc || (rc = check_offset(offset, err)) || (rc = enter(reader, err)))
        return rc;
    move_to(found, offset);
    return repl__leave(reader->engine, 0);
}

static int set_paused(repl_reader *reader, const char *topic, int32_t index, bool paused,
                      repl_error *err)
{
    part *found = NULL;
    int rc = look_up(reader, topic, index, &found, err);
    if (rc || (rc = enter(reader, err)))
        return rc;
    if (found->paused != paused) {
        found->paused = paused;
        repl__reader_restart(found);
    }
    return repl__leave(reader->engine, 0);
}

int repl_reader_pause(repl_reader *reader, const char *topic, int32_t partition, repl_error *err)
{
    return set_paused(reader, topic, partition, true, err);
}

int repl_reader_resume(repl_reader *reader, const char *topic, int32_t partition, repl_error *err)
{
    return set_paused(reader, topic, partition, false, err);
}

static int describe(const part *partition, repl_reader_partition *state, repl_error *err)
{
    repl_reader_partition local = {
        .size = sizeof local,
        .partition = partition->index,
        .topic = partition->topic,
        .position = partition->phase == REPL__READ_RESETTING ? -1 : partition->position,
        .start_offset = partition->start_offset,
        .end_offset = partition->end_offset};
    return state ? repl__struct_out(state, &local, sizeof local, err) : 0;
}

static int report(const part *partition, const repl_error *cause, repl_error *err)
{
    int rc = repl__error_copy(err, cause);
    repl__error_prefix(err, "%s-%d", partition->topic, partition->index);
    return rc;
}

int repl_reader_status(const repl_reader *reader, const char *topic, int32_t partition,
                       repl_reader_partition *state, repl_error *err)
{
    part *found = NULL;
    int rc = look_up(reader, topic, partition, &found, err);
    if (rc || (rc = describe(found, state, err)))
        return rc;
    const repl_error *cause = &found->trouble;
    if (!cause->code && !found->paused)
        cause = found->server ? &found->server->trouble : &reader->metadata_trouble;
    if (!cause->code)
        return 0;
    rc = report(found, cause, err);
    if (found->failed)
        return rc;
    if (repl__error_is_wanted(err))
        err->code = REPL_EAGAIN;
    return REPL_EAGAIN;
}

/* REPL_EEND once the partition has nothing more for now. */
static int next_from(part *partition, repl_record *record, repl_error *err)
{
    repl_reader *reader = partition->reader;
    if (!partition->failed) {
        int rc = repl__reader_take(partition, record, &partition->trouble);
        if (!rc) {
            partition->trouble.code = 0;
            reader->lender = partition->server;
            return 0;
        }
        if (rc == REPL_EEND && partition->position > reader->delivery_start) {
            partition->trouble.code = 0;
            repl__reader_drop_buffer(partition);
            repl__reader_want(partition);
            return REPL_EEND;
        }
        if (rc == REPL_EEND)
            repl__error_set(&partition->trouble, REPL_EPROTOCOL,
                            "the server sent only old records");
        if (rc == REPL_EEND || rc == REPL_ENOMEM) {
            repl__reader_retry_later(partition);
            return REPL_EEND;
        }
        repl__reader_fail(partition);
    }
    repl__list_append(&reader->ready, &partition->ready);
    return report(partition, &partition->trouble, err);
}

static int next(repl_reader *reader, repl_record *record, repl_reader_partition *source,
                repl_error *err)
{
    while (!repl__list_empty(&reader->ready)) {
        part *partition = REPL__OWNER(reader->ready.next, part, ready);
        int rc = next_from(partition, record, err);
        if (rc != REPL_EEND) {
            (void)describe(partition, source, NULL);
            return rc;
        }
    }
    return repl__fail(err, REPL_EAGAIN, "no record has arrived");
}

int repl_reader_next(repl_reader *reader, repl_record *record, repl_reader_partition *source,
                     repl_error *err)
{
    /* Checked first, since a record that is taken cannot be put back. */
    if (!record || record->size < sizeof(repl_record) || (source && source->size < sizeof *source))
        return repl__fail(err, REPL_EINVAL, "record is NULL, or a struct's size is not set");
    int rc = enter(reader, err);
    return rc ? rc : repl__leave(reader->engine, next(reader, record, source, err));
}
