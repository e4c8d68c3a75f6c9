/* The files of a store's journal, and the token that ties a log to it; see librepl-store(5). Safe
 * on job threads.
 *
 * An entry is a copy of bytes that were appended to a segment. It names its log by a token: a
 * random number in the name of an empty file in the log's directory. While that file exists, no
 * byte of the segment has been cut or replaced, so writing an entry again is always right. A log
 * removes the file before a cut and when it seals the segment, and Kafka removes it when it loads
 * the log, since the name ends in ".deleted". */
#ifndef REPL_LOG_JOURNAL_FORMAT_H
#define REPL_LOG_JOURNAL_FORMAT_H

#include "log/sealed_file.h"

/* One fills while the logs that have entries in the other sync their segments. */
#define REPL__JOURNAL_FILES 2
/* A round starts at a multiple of this, so that writing it touches no page of an earlier one. */
#define REPL__JOURNAL_BLOCK_BYTES 4096
#define REPL__JOURNAL_ROUND_HEADER_BYTES (REPL__SEAL_BYTES + 12)
#define REPL__JOURNAL_ENTRY_HEADER_BYTES 32
#define REPL__JOURNAL_MOST_ROUND_BYTES (4 << 20)
/* Copying more than this costs more than syncing the segment. */
#define REPL__JOURNAL_MOST_ENTRY_BYTES (128 << 10)

typedef struct repl__journal_entry {
    uint64_t token;
    int64_t base_offset; /* Of the segment. */
    int64_t next_offset; /* After its last batch. */
    uint32_t position, length;
} repl__journal_entry;

static inline uint64_t repl__journal_whole_blocks(uint64_t bytes)
{
    return (bytes + REPL__JOURNAL_BLOCK_BYTES - 1) & ~(uint64_t)(REPL__JOURNAL_BLOCK_BYTES - 1);
}

int repl__journal_path(char *path, const char *data_dir, unsigned file, repl_error *err);
bool repl__is_journal_name(const char *name);
/* Removes both files, durably. */
int repl__journal_remove(const repl__env *env, const char *data_dir, repl_error *err);

/* Fills the header of a round whose entries are in place. length includes the header. */
void repl__journal_seal_round(uint8_t *round, uint32_t length, int64_t generation);
/* The length that a header claims, or 0 if no round could have it. */
uint32_t repl__journal_round_length(const uint8_t *header);
/* False unless the round is whole. */
bool repl__journal_unseal_round(const uint8_t *round, uint32_t length, int64_t *generation,
                                repl__cursor *entries);
void repl__journal_entry_store(uint8_t *header, const repl__journal_entry *entry);
/* Returns the entry's bytes, or NULL at the end or at one that no log could have made. */
const uint8_t *repl__journal_entry_take(repl__cursor *in, repl__journal_entry *entry);

/* The token in a file's name, or 0. */
uint64_t repl__journal_token_of(const char *name);
/* Both are durable once the directory is synced. */
int repl__journal_token_create(const repl__dir *dir, uint64_t token, repl_error *err);
int repl__journal_token_remove(const repl__dir *dir, uint64_t token, repl_error *err);

#endif
