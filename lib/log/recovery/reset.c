/* Carries out the intent that log/reset.c has made durable. It may be repeated after a crash. */
#include "log/checkpoint.h"
#include "log/kept.h"
#include "log/producer_snapshot.h"
#include "log/recovery/load.h"
#include "log/segment_list.h"

static int keep_segments(const repl__dir *dir, const repl__listing *listing, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < listing->count && !rc; i++) {
        repl__segment_name name;
        if (repl__segment_name_parse(listing->entries[i].name, &name) &&
            name.part == REPL__PART_LOG)
            rc = repl__keep_segment(dir, name.base_offset, err);
    }
    return rc;
}

static int remove_segments(const repl__dir *dir, const repl__listing *listing, repl_error *err)
{
    int rc = 0;
    for (size_t i = listing->count; i-- > 0 && !rc;) {
        const repl__dir_entry *entry = &listing->entries[i];
        repl__segment_name name;
        bool describes_segments = strcmp(entry->name, REPL__SEGMENT_LIST_FILE) == 0 ||
                                  repl__start_mark_parse(entry->name) >= 0 ||
                                  repl__inferred_mark_parse(entry->name) >= 0;
        if (entry->kind != REPL_FILE_DIRECTORY &&
            (describes_segments || repl__segment_name_parse(entry->name, &name)))
            rc = repl__dir_remove(dir, entry->name, err);
    }
    return rc;
}

static int put_bytes(const repl__dir *dir, const char *name, const uint8_t *data, size_t length,
                     repl_error *err)
{
    const repl__buffer content = {.data = (uint8_t *)data, .length = length};
    return repl__dir_put(dir, name, &content, err);
}

static int create_files(const repl__dir *dir, const repl__resume *resume, const uint8_t *epochs,
                        size_t epochs_length, const repl__cursor *snapshot, repl_error *err)
{
    int64_t offset = resume->synced.base_offset;
    char path[REPL__PATH_BYTES];
    repl__buffer record = repl__buffer_on(&dir->env->mem);
    int rc = repl__part_write(dir, offset, REPL__PART_LOG, 0, 0, &record, err);
    if (!rc)
        rc = put_bytes(dir, REPL__EPOCHS_FILE, epochs, epochs_length, err);
    if (!rc)
        rc =
            repl__segment_path(path, dir->path, offset, REPL__PART_SNAPSHOT, REPL__STAGE_LIVE, err);
    if (!rc && repl__cursor_left(snapshot))
        rc = put_bytes(dir, repl__path_name(path), snapshot->at, repl__cursor_left(snapshot), err);
    repl__resume_format(resume, NULL, &record);
    if (!rc)
        rc = repl__dir_put(dir, REPL__RESUME_FILE, &record, err);
    repl__buffer_release(&record);
    return rc ? rc : repl__dir_sync(dir, err);
}

int repl__reset_finish(const repl__dir *dir, const repl__listing *listing, repl_error *err)
{
    repl__buffer intent = repl__buffer_on(&dir->env->mem);
    repl__cursor in = repl__cursor_over(NULL, 0);
    repl__resume resume;
    int rc = repl__dir_read_sealed(dir, REPL__RESET_FILE, &intent, &in, err);
    bool is_sound = repl__resume_take(&in, &resume) && !resume.has_state;
    size_t epochs_length = (uint32_t)repl__take_i32(&in);
    const uint8_t *epochs = repl__take(&in, epochs_length);
    if (!rc && (!is_sound || in.failed))
        rc = repl__fail_at(err, REPL_ECORRUPT, dir->path, -1, -1, REPL__RESET_FILE " is malformed");
    if (!rc)
        rc = repl__dir_sync(dir, err);
    if (!rc && resume.flags & REPL__INTENT_KEEPS)
        rc = keep_segments(dir, listing, err);
    if (!rc)
        rc = remove_segments(dir, listing, err);
    if (!rc && resume.flags & REPL__INTENT_INFERRED)
        rc = repl__inferred_mark_put(dir, resume.start_offset, -1, err);
    resume.flags &= ~(REPL__INTENT_KEEPS | REPL__INTENT_INFERRED);
    if (!rc)
        rc = create_files(dir, &resume, epochs, epochs_length, &in, err);
    repl__buffer_release(&intent);
    if (!rc)
        rc = repl__dir_remove(dir, REPL__RESET_FILE, err);
    return rc ? rc : repl__dir_sync(dir, err);
}
