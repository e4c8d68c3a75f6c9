/* The batches of a partition's segment files, in order, while a broker may be changing them. */
#ifndef REPL_INSPECT_DUMP_FILES_H
#define REPL_INSPECT_DUMP_FILES_H

#include "log/journal/replay.h"
#include "log/names.h"
#include "log/scanner.h"

typedef struct repl__dump_files {
    char path[REPL__PATH_BYTES]; /* Of the latest batch. */
    uint64_t position;
    bool quiet; /* Send no message about a torn tail. */
    /* Private. */
    repl_engine *engine;
    char *root;
    bool is_directory;
    repl__segment_name *segments;
    size_t segment_count, segment_capacity, next_segment;
    repl__scanner scanner;
    uint64_t next_position;
    int64_t least_offset; /* Batches that end below it are skipped. */
    int64_t next_offset;  /* After the latest batch. */
    int64_t damage_end;   /* Faults from this position on are harmless; -1 until that is known. */
    uint64_t token;       /* The partition's, until the journal has been consulted. */
    /* If the path is a file of a journal. */
    bool is_journal;
    repl__journal_index journal;
    size_t next_entry;
    uint64_t entry_end;
    char data_dir[REPL__PATH_BYTES];
} repl__dump_files;

/* Release it even after a failure. */
int repl__dump_files_open(repl__dump_files *files, repl_engine *engine, const char *path,
                          repl_error *err);
void repl__dump_files_release(repl__dump_files *files);
/* Starts over at the batch that holds the offset. */
void repl__dump_files_seek(repl__dump_files *files, int64_t offset);
/* Lends a whole batch with a sound CRC until the next call, or gives REPL_EEND. After
 * REPL_ECORRUPT the next call goes on past the damage. */
int repl__dump_files_next(repl__dump_files *files, const uint8_t **batch, repl_error *err);

#endif
