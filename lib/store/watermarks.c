/* A node's watermarks between two checkpoints. All that moved in a turn are added to one file by
 * one write, before the host can send anything, so a kill takes none that anyone has seen.
 *
 * The file is not synced, and a power cut leaves an earlier state of it. That is safe while
 * watermarks only rise. After a cut or a removal, the checkpoint's job therefore syncs it first. */
#include "log/epochs.h"
#include "store/state.h"

/* The file starts over at this size, or at GROWTH times what it began with. */
#define LEAST_LIMIT_BYTES (256 << 10)
#define GROWTH 4
#define CAP_SHARE 64

static repl__dir dir_of(const repl_store *store)
{
    return (repl__dir){.env = &store->engine->env, .path = store->path};
}

/* Posting it again would put it behind the tasks that tell clients. */
static void write_soon(repl_store *store)
{
    if (!repl__linked(&store->watermarks.write.link))
        repl__task_post(store->engine, &store->watermarks.write);
}

static void want_sync(repl_store *store)
{
    store->watermarks.duty = REPL__MAX(store->watermarks.duty, REPL__WATERMARKS_SYNC);
    store->checkpoints.changed |= 1U << REPL__WATERMARKS;
}

static void take_note(repl__store_entry *entry)
{
    repl__noted_watermark *noted = &entry->watermark;
    int64_t offset = repl__log_offsets_of(entry->log)->watermark;
    noted->note.topic_id = *repl__log_topic_id(entry->log);
    noted->note.partition = entry->partition;
    noted->note.offset = offset;
    noted->note.epoch = repl__epochs_at(repl__log_epochs(entry->log), offset - 1);
    noted->highest = REPL__MAX(noted->highest, offset);
    noted->is_listed = true;
    repl__list_append(&entry->store->watermarks.moved, &noted->link);
    write_soon(entry->store);
}

void repl__store_watermark_changed(repl__store_entry *entry, uint32_t changes)
{
    repl__noted_watermark *noted = &entry->watermark;
    if (!entry->store->controls_watermarks || !entry->loaded || entry->future || entry->removal)
        return;
    const repl__log_offsets *offsets = repl__log_offsets_of(entry->log);
    /* Until a cut is done a kill may bring the old log back, so the note can only fall. */
    if (changes & REPL__LOG_TRUNCATED)
        noted->is_cutting = true;
    else if (noted->is_cutting && changes & REPL__LOG_READY)
        noted->is_cutting = repl_log_status(entry->log, NULL) != 0;
    if (changes & REPL__LOG_TRUNCATED && offsets->end < noted->highest) {
        noted->note.after_cut = true;
        noted->highest = offsets->end;
        take_note(entry);
        want_sync(entry->store);
    } else if (!noted->is_cutting && offsets->watermark != noted->note.offset) {
        take_note(entry);
    }
}

void repl__store_watermark_loaded(repl__store_entry *entry)
{
    entry->watermark.note.offset = repl__log_offsets_of(entry->log)->watermark;
    entry->watermark.highest = entry->watermark.note.offset;
}

void repl__store_watermark_forget(repl__store_entry *entry)
{
    repl_store *store = entry->store;
    repl__unlink(&entry->watermark.link);
    if (!entry->watermark.is_listed)
        return;
    store->watermarks.starts_over = true;
    store->checkpoints.stale = true;
    want_sync(store);
    write_soon(store);
}

static int write_block(const repl__fd *fd, uint64_t position, repl__buffer *block, repl_error *err)
{
    repl__watermark_block_end(block);
    return block->failed ? repl__fail_memory(err)
                         : repl__fd_write(fd, position, block->data, block->length, err);
}

static int add_moved(repl__store_watermarks *self, repl_error *err)
{
    REPL__LIST_EACH (link, &self->moved)
        repl__watermark_block_add(&self->block,
                                  &REPL__OWNER(link, repl__noted_watermark, link)->note);
    int rc = write_block(&self->fd, self->length, &self->block, err);
    self->length += rc ? 0 : self->block.length;
    return rc;
}

static uint64_t limit_bytes(const repl_store *store)
{
    int64_t cap = repl__setting(store->engine, REPL__DISK_MAX_BYTES);
    int64_t least = cap < 0 ? LEAST_LIMIT_BYTES : REPL__MIN(LEAST_LIMIT_BYTES, cap / CAP_SHARE);
    return REPL__MAX((uint64_t)least, GROWTH * store->watermarks.first_length);
}

/* The old file serves until the new one has every partition. */
static int start_over(repl_store *store, repl_error *err)
{
    repl__store_watermarks *self = &store->watermarks;
    const repl__env *env = &store->engine->env;
    for (size_t i = 0; i < store->entry_count; i++) {
        if (store->entries[i]->watermark.is_listed)
            repl__watermark_block_add(&self->block, &store->entries[i]->watermark.note);
    }
    char new_path[REPL__PATH_BYTES];
    repl__fd_close(&self->fd);
    int rc = repl__path(new_path, store->path, err, REPL__WATERMARK_FILE ".tmp");
    if (!rc)
        rc = repl__path(self->path, store->path, err, REPL__WATERMARK_FILE);
    if (!rc)
        rc = repl__fd_open(&self->fd, env, new_path,
                           REPL_OPEN_WRITE | REPL_OPEN_CREATE | REPL_OPEN_TRUNCATE, err);
    if (!rc)
        rc = write_block(&self->fd, 0, &self->block, err);
    if (!rc)
        rc = repl__fs_rename(env, new_path, self->path, err);
    self->fd.path = self->path;
    self->length = self->first_length = rc ? 0 : self->block.length;
    self->starts_over = rc != 0;
    return rc;
}

/* What moved stays listed, for the next write. */
static void note_failure(repl_store *store, const repl_error *cause)
{
    repl__store_watermarks *self = &store->watermarks;
    if (!self->is_failing)
        repl__say(store->engine, REPL_LEVEL_WARNING,
                  "a kill would put the high watermarks back to their last checkpoint: %s",
                  cause->message);
    /* The file still has a note that no longer holds. */
    if (self->duty != REPL__WATERMARKS_NO_DUTY) {
        const repl__dir dir = dir_of(store);
        repl__fd_close(&self->fd);
        self->starts_over = true;
        (void)repl__dir_remove(&dir, REPL__WATERMARK_FILE, NULL);
    }
}

void repl__store_watermarks_write(repl_store *store)
{
    repl__store_watermarks *self = &store->watermarks;
    if (!store->opened || (repl__list_empty(&self->moved) && !self->starts_over))
        return;
    repl_error cause;
    cause.size = sizeof cause;
    repl__watermark_block_begin(&self->block);
    bool adds = self->length && self->length < limit_bytes(store) && !self->starts_over;
    int rc = adds ? add_moved(self, &cause) : start_over(store, &cause);
    if (rc)
        note_failure(store, &cause);
    self->is_failing = rc != 0;
    while (!rc && repl__list_pop(&self->moved))
        continue;
}

static void write_now(repl__task *task)
{
    repl__store_watermarks_write(REPL__OWNER(task, repl_store, watermarks.write));
}

/* A power cut may have taken the log's end, and Kafka may have put other records there. */
static int64_t restored_offset(const repl__store_entry *entry, const repl__watermark_note *note)
{
    int64_t saved = entry->offsets[REPL__WATERMARKS];
    int64_t offset = REPL__MIN(REPL__MAX(note->offset, 0), repl__log_offsets_of(entry->log)->end);
    if (note->after_cut)
        saved = REPL__MIN(saved, offset);
    bool matches = repl__epochs_at(repl__log_epochs(entry->log), offset - 1) == note->epoch;
    return matches ? REPL__MAX(saved, offset) : saved;
}

void repl__store_watermarks_restore(repl_store *store)
{
    repl__watermark_table *table = &store->survey.watermarks;
    for (size_t i = 0; i < store->served_count; i++) {
        repl__store_entry *entry = store->entries[i];
        const repl_uuid *id = repl__log_topic_id(entry->log);
        const repl__watermark_note *note = repl__watermark_table_find(table, id, entry->partition);
        if (!note || !entry->loaded || repl__uuid_is_zero(id))
            continue;
        entry->offsets[REPL__WATERMARKS] = restored_offset(entry, note);
        if (store->controls_watermarks)
            (void)repl_log_set_watermark(entry->log, REPL__MAX(entry->offsets[REPL__WATERMARKS], 0),
                                         NULL);
    }
    /* A note that lies past its log's end would cover the records that are written there next. */
    if (table->exists) {
        store->watermarks.duty = REPL__WATERMARKS_REMOVE;
        store->checkpoints.changed |= 1U << REPL__WATERMARKS;
    }
    repl__watermark_table_release(table, &store->engine->env);
}

void repl__store_watermarks_duty_failed(repl_store *store)
{
    store->watermarks.starts_over = true;
    want_sync(store);
}

void repl__store_watermarks_init(repl_store *store)
{
    repl__list_init(&store->watermarks.moved);
    store->watermarks.write.run = write_now;
    store->watermarks.block = repl__buffer_on(repl__store_mem(store));
}

void repl__store_watermarks_release(repl_store *store)
{
    repl__task_cancel(&store->watermarks.write);
    repl__fd_close(&store->watermarks.fd);
    repl__buffer_release(&store->watermarks.block);
    repl__watermark_table_release(&store->survey.watermarks, &store->engine->env);
}
