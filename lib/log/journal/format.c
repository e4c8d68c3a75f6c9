#include "log/journal/format.h"

#include <inttypes.h>
#include <stdio.h>

#include "record/batch.h"

#define FILE_PREFIX "repl.journal."
#define TOKEN_PREFIX "repl.token."
#define TOKEN_SUFFIX ".deleted"
#define TOKEN_DIGITS 16
#define TOKEN_NAME_BYTES (sizeof TOKEN_PREFIX TOKEN_SUFFIX + TOKEN_DIGITS)

int repl__journal_path(char *path, const char *data_dir, unsigned file, repl_error *err)
{
    return repl__path(path, data_dir, err, FILE_PREFIX "%u", file);
}

bool repl__is_journal_name(const char *name)
{
    return strcmp(name, FILE_PREFIX "0") == 0 || strcmp(name, FILE_PREFIX "1") == 0;
}

int repl__journal_remove(const repl__env *env, const char *data_dir, repl_error *err)
{
    int rc = 0;
    for (unsigned file = 0; file < REPL__JOURNAL_FILES && !rc; file++) {
        char path[REPL__PATH_BYTES];
        rc = repl__journal_path(path, data_dir, file, err);
        if (!rc)
            rc = repl__fs_remove(env, path, err);
    }
    return rc ? rc : repl__fs_sync_dir(env, data_dir, err);
}

void repl__journal_seal_round(uint8_t *round, uint32_t length, int64_t generation)
{
    repl__store_u32(round + REPL__SEAL_BYTES, length);
    repl__store_i64(round + REPL__SEAL_BYTES + 4, generation);
    repl__seal(round, length);
}

uint32_t repl__journal_round_length(const uint8_t *header)
{
    uint32_t length = repl__load_u32(header + REPL__SEAL_BYTES);
    bool is_possible = repl__load_i16(header) == 1 && length >= REPL__JOURNAL_ROUND_HEADER_BYTES &&
                       length <= REPL__JOURNAL_MOST_ROUND_BYTES;
    return is_possible ? length : 0;
}

bool repl__journal_unseal_round(const uint8_t *round, uint32_t length, int64_t *generation,
                                repl__cursor *entries)
{
    if (!repl__unseal(round, length, entries))
        return false;
    (void)repl__take_i32(entries);
    *generation = repl__take_i64(entries);
    return true;
}

void repl__journal_entry_store(uint8_t *header, const repl__journal_entry *entry)
{
    repl__store_i64(header, (int64_t)entry->token);
    repl__store_i64(header + 8, entry->base_offset);
    repl__store_i64(header + 16, entry->next_offset);
    repl__store_u32(header + 24, entry->position);
    repl__store_u32(header + 28, entry->length);
}

const uint8_t *repl__journal_entry_take(repl__cursor *in, repl__journal_entry *entry)
{
    const uint8_t *header = repl__take(in, REPL__JOURNAL_ENTRY_HEADER_BYTES);
    if (!header)
        return NULL;
    *entry = (repl__journal_entry){.token = (uint64_t)repl__load_i64(header),
                                   .base_offset = repl__load_i64(header + 8),
                                   .next_offset = repl__load_i64(header + 16),
                                   .position = repl__load_u32(header + 24),
                                   .length = repl__load_u32(header + 28)};
    if (entry->base_offset < 0 || entry->next_offset <= entry->base_offset || !entry->length ||
        entry->length > REPL__JOURNAL_MOST_ENTRY_BYTES ||
        entry->position > INT32_MAX - entry->length)
        return NULL;
    return repl__take(in, entry->length);
}

static void name_token(char *name, uint64_t token)
{
    (void)snprintf(name, TOKEN_NAME_BYTES, TOKEN_PREFIX "%016" PRIx64 TOKEN_SUFFIX, token);
}

uint64_t repl__journal_token_of(const char *name)
{
    if (strlen(name) != TOKEN_NAME_BYTES - 1)
        return 0;
    uint64_t token = 0;
    for (size_t i = 0; i < TOKEN_DIGITS; i++) {
        char digit = name[sizeof TOKEN_PREFIX - 1 + i];
        token = token << 4 | ((unsigned)(digit >= 'a' ? digit - 'a' + 10 : digit - '0') & 15);
    }
    char expected[TOKEN_NAME_BYTES];
    name_token(expected, token);
    return strcmp(name, expected) == 0 ? token : 0;
}

int repl__journal_token_create(const repl__dir *dir, uint64_t token, repl_error *err)
{
    char name[TOKEN_NAME_BYTES];
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    name_token(name, token);
    int rc = repl__path(path, dir->path, err, "%s", name);
    if (!rc)
        rc = repl__fd_open(&fd, dir->env, path, REPL_OPEN_WRITE | REPL_OPEN_CREATE, err);
    repl__fd_close(&fd);
    return rc;
}

int repl__journal_token_remove(const repl__dir *dir, uint64_t token, repl_error *err)
{
    char name[TOKEN_NAME_BYTES];
    name_token(name, token);
    return repl__dir_remove(dir, name, err);
}
