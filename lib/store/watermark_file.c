#include "store/watermark_file.h"

#define HEADER_BYTES (REPL__SEAL_BYTES + 4)
#define MOST_FILE_BYTES ((size_t)INT32_MAX)

typedef struct repl__found_note {
    repl__watermark_note note;
    size_t place; /* In the file. */
} found_note;

void repl__watermark_block_begin(repl__buffer *block)
{
    repl__seal_begin(block);
    repl__put_i32(block, 0);
}

void repl__watermark_block_add(repl__buffer *block, const repl__watermark_note *note)
{
    repl__put(block, &note->topic_id, sizeof note->topic_id);
    repl__put_i32(block, note->partition);
    repl__put_i64(block, note->offset);
    repl__put_i32(block, note->epoch);
    repl__put_i8(block, (int8_t)note->after_cut);
}

void repl__watermark_block_end(repl__buffer *block)
{
    if (!block->failed)
        repl__store_u32(block->data + REPL__SEAL_BYTES,
                        (uint32_t)((block->length - HEADER_BYTES) / REPL__WATERMARK_NOTE_BYTES));
    repl__seal_end(block);
}

/* False unless a whole block comes next. */
static bool take_block(repl__cursor *in, repl__cursor *notes)
{
    size_t left = repl__cursor_left(in);
    if (left < HEADER_BYTES)
        return false;
    size_t count = repl__load_u32(in->at + REPL__SEAL_BYTES);
    if (count > (left - HEADER_BYTES) / REPL__WATERMARK_NOTE_BYTES)
        return false;
    size_t length = HEADER_BYTES + count * REPL__WATERMARK_NOTE_BYTES;
    return repl__unseal(repl__take(in, length), length, notes) && repl__take(notes, 4);
}

static void take_note(repl__cursor *in, repl__watermark_note *note)
{
    memcpy(&note->topic_id, in->at, sizeof note->topic_id);
    repl__take(in, sizeof note->topic_id);
    note->partition = repl__take_i32(in);
    note->offset = repl__take_i64(in);
    note->epoch = repl__take_i32(in);
    note->after_cut = repl__take_i8(in) != 0;
}

static int compare_keys(const repl__watermark_note *note, const repl_uuid *topic_id,
                        int32_t partition)
{
    int order = memcmp(&note->topic_id, topic_id, sizeof *topic_id);
    return order ? order : (note->partition > partition) - (note->partition < partition);
}

static int compare_found(const void *left, const void *right)
{
    const found_note *a = left;
    const found_note *b = right;
    int order = compare_keys(&a->note, &b->note.topic_id, b->note.partition);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

static int parse(repl__watermark_table *table, const repl__buffer *content, repl_error *err)
{
    repl__cursor in = repl__cursor_over(content->data, content->length);
    for (repl__cursor notes; take_block(&in, &notes);) {
        for (; repl__cursor_left(&notes); table->count++) {
            if (repl__grow(content->mem, &table->notes, &table->capacity, table->count + 1,
                           sizeof *table->notes))
                return repl__fail_memory(err);
            table->notes[table->count].place = table->count;
            take_note(&notes, &table->notes[table->count].note);
        }
    }
    repl__sort(table->notes, table->count, sizeof *table->notes, compare_found);
    return 0;
}

int repl__watermark_table_read(repl__watermark_table *table, const repl__dir *dir, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__buffer content = repl__buffer_on(&dir->env->mem);
    int rc = repl__path(path, dir->path, err, REPL__WATERMARK_FILE);
    if (!rc)
        rc = repl__fs_read_file(dir->env, path, MOST_FILE_BYTES, &content, err);
    table->exists = !rc;
    if (!rc)
        rc = parse(table, &content, err);
    repl__buffer_release(&content);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

const repl__watermark_note *repl__watermark_table_find(const repl__watermark_table *table,
                                                       const repl_uuid *topic_id, int32_t partition)
{
    size_t low = 0;
    size_t high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_keys(&table->notes[middle].note, topic_id, partition) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    const repl__watermark_note *last = low ? &table->notes[low - 1].note : NULL;
    return last && !compare_keys(last, topic_id, partition) ? last : NULL;
}

const repl__watermark_note *repl__watermark_table_at(const repl__watermark_table *table,
                                                     size_t index)
{
    const repl__watermark_note *note = &table->notes[index].note;
    bool is_last = index + 1 == table->count ||
                   compare_keys(&table->notes[index + 1].note, &note->topic_id, note->partition);
    return is_last ? note : NULL;
}

void repl__watermark_table_release(repl__watermark_table *table, const repl__env *env)
{
    repl__free(&env->mem, table->notes);
    *table = (repl__watermark_table){0};
}

int repl__watermark_file_sync(const repl__dir *dir, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir->path, err, REPL__WATERMARK_FILE);
    if (!rc)
        rc = repl__fs_sync_path(dir->env, path, err);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

int repl__watermark_file_remove(const repl__dir *dir, repl_error *err)
{
    int rc = repl__dir_remove(dir, REPL__WATERMARK_FILE, err);
    return rc ? rc : repl__dir_sync(dir, err);
}
