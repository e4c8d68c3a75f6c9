/* The format of repl.watermarks; see librepl-store(5). Safe on job threads. */
#ifndef REPL_STORE_WATERMARK_FILE_H
#define REPL_STORE_WATERMARK_FILE_H

#include "log/sealed_file.h"

#define REPL__WATERMARK_FILE "repl.watermarks"
#define REPL__WATERMARK_NOTE_BYTES 33

typedef struct repl__watermark_note {
    repl_uuid topic_id;
    int64_t offset;
    int32_t partition;
    int32_t epoch;  /* Of the record before offset, which ties the note to one history. */
    bool after_cut; /* Kafka's checkpoint may be too high. */
} repl__watermark_note;

/* The notes of a file, sorted. Zeroed is empty. */
typedef struct repl__watermark_table {
    struct repl__found_note *notes;
    size_t count, capacity;
    bool exists;
} repl__watermark_table;

/* A block is what one write adds. begin empties the buffer. */
void repl__watermark_block_begin(repl__buffer *block);
void repl__watermark_block_add(repl__buffer *block, const repl__watermark_note *note);
void repl__watermark_block_end(repl__buffer *block);

/* Reads up to the first block that is not whole. */
int repl__watermark_table_read(repl__watermark_table *table, const repl__dir *dir, repl_error *err);
/* The partition's last note, or NULL. */
const repl__watermark_note *repl__watermark_table_find(const repl__watermark_table *table,
                                                       const repl_uuid *topic_id,
                                                       int32_t partition);
/* NULL unless the note at that index, below count, is its partition's last. */
const repl__watermark_note *repl__watermark_table_at(const repl__watermark_table *table,
                                                     size_t index);
void repl__watermark_table_release(repl__watermark_table *table, const repl__env *env);

/* Both accept a missing file. Only the removal syncs the directory. */
int repl__watermark_file_sync(const repl__dir *dir, repl_error *err);
int repl__watermark_file_remove(const repl__dir *dir, repl_error *err);

#endif
