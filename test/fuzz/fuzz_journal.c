/* A journal that a crash left, beside a partition that has a token. It is dumped, verified, perhaps
 * repaired, and recovered. Input: a byte of options, then rounds, each a byte of options, a byte
 * for the generation, a u16 length and the entries. */
#include "fuzz/samples.h"
#include "log/journal/format.h"

#define DATA_DIR "/data"
#define LOG_DIR DATA_DIR "/" SAMPLE_TOPIC "-0"
#define TOKEN 1
#define MOST_ROUNDS 8
/* An entry may name any position, and the disk in memory has no sparse files. */
#define DISK_BYTES (4 << 20)

enum {
    REPAIRED = 1
};

enum {
    IN_SECOND_FILE = 1,
    BROKEN = 2
};

static void add_round(repl__buffer *files, repl__cursor *in)
{
    uint8_t options = (uint8_t)repl__take_i8(in);
    int64_t generation = (uint8_t)repl__take_i8(in);
    size_t length = (uint16_t)repl__take_i16(in);
    length = REPL__MIN(length, repl__cursor_left(in));
    uint32_t whole = (uint32_t)length + REPL__JOURNAL_ROUND_HEADER_BYTES;
    size_t padded = (size_t)repl__journal_whole_blocks(whole);
    uint8_t *round = repl__buffer_extend(&files[options & IN_SECOND_FILE], padded);
    REQUIRE(round);
    memset(round, 0, padded);
    if (length)
        memcpy(round + REPL__JOURNAL_ROUND_HEADER_BYTES, repl__take(in, length), length);
    repl__journal_seal_round(round, whole, generation);
    if (options & BROKEN)
        round[whole - 1] ^= 1;
}

static void dump_all(const world *w, const char *path)
{
    repl_batch_info batch = {.size = sizeof batch};
    repl_dump *dump;
    REQUIRE(!repl_dump_open(w->engine, path, NULL, &dump, ERR));
    while (repl_dump_next_batch(dump, &batch, ERR) != REPL_EEND)
        continue;
    repl_dump_close(dump);
}

void fuzz_input(world *w, repl__cursor in)
{
    static const char *const paths[] = {DATA_DIR "/repl.journal.0", DATA_DIR "/repl.journal.1"};
    uint8_t options = (uint8_t)repl__take_i8(&in);
    repl__buffer files[] = {fuzz_buffer(w), fuzz_buffer(w)};
    for (int i = 0; i < MOST_ROUNDS && repl__cursor_left(&in); i++)
        add_round(files, &in);
    memfs_put(w->disk, LOG_DIR "/00000000000000000000.log", "", 0);
    memfs_put(w->disk, LOG_DIR "/repl.token.0000000000000001.deleted", "", 0);
    for (size_t i = 0; i < REPL__COUNT(files); i++) {
        memfs_put(w->disk, paths[i], files[i].length ? (const void *)files[i].data : "",
                  files[i].length);
        repl__buffer_release(&files[i]);
    }
    memfs_set_capacity(w->disk, DISK_BYTES);
    dump_all(w, paths[0]);
    dump_all(w, LOG_DIR);
    repl_verify_options repair = {sizeof repair,
                                  .flags = options & REPAIRED ? REPL_REPAIR_APPLY : 0};
    (void)repl_repair(w->engine, DATA_DIR, &repair, NULL, ERR);
    repl_store *store;
    if (!repl_store_open(w->engine, DATA_DIR, NULL, &store, ERR))
        repl_store_close(store, ERR);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    repl__buffer batch = fuzz_buffer(w);
    sample_batch(w, REPL_CODEC_NONE, 0, &batch);
    const repl__journal_entry entry = {
        .token = TOKEN, .next_offset = 1, .length = (uint32_t)batch.length};
    uint8_t header[REPL__JOURNAL_ENTRY_HEADER_BYTES];
    repl__journal_entry_store(header, &entry);
    for (int kind = 0; kind < 4; kind++) {
        repl__put_i8(&seed, (int8_t)(kind & REPAIRED));
        for (int round = 0; round < 3; round++) {
            repl__put_i8(&seed, (int8_t)(round == 1 ? kind & BROKEN : 0));
            repl__put_i8(&seed, 1);
            repl__put_i16(&seed, (int16_t)(sizeof header + batch.length));
            repl__put(&seed, header, sizeof header);
            repl__put(&seed, batch.data, batch.length);
        }
        fuzz_seed(&seed);
    }
    repl__buffer_release(&batch);
}
