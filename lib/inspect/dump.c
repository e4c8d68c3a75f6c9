/* Chooses among the batches of the files. Transactions are decided from their markers, because an
 * index of aborts may be missing or stale. */
#include <inttypes.h>
#include <librepl/dump.h>

#include "base/engine.h"
#include "inspect/dump_files.h"
#include "log/producers.h"
#include "record/aborted.h"
#include "record/walk.h"

struct repl_dump {
    repl_engine *engine;
    repl_dump_options options;
    repl__dump_files files;
    repl__codecs codecs;
    repl__buffer headers;
    const uint8_t *batch; /* NULL unless it has records left. */
    repl__walk walk;
    bool walking, ended;
    /* With REPL_DUMP_COMMITTED. */
    repl__aborted aborted;
    int64_t stable_offset;
    bool has_open_txn;
    repl_error damage; /* What ended the search for markers early. */
};

static int locate(const repl_dump *dump, int rc, repl_error *err)
{
    if (rc && rc != REPL_EEND && rc != REPL_ENOMEM)
        repl__error_locate(err, dump->files.path, (int64_t)dump->files.position, -1);
    return rc;
}

static int replay(repl_dump *dump, repl__producers *producers, const uint8_t *batch,
                  repl_error *err)
{
    repl__abort aborted = {.producer_id = -1};
    int rc = repl__batch_is_transactional(batch)
                 ? repl__producers_replay(producers, batch, &aborted, err)
                 : 0;
    if (rc)
        return locate(dump, rc, err);
    dump->stable_offset = repl__batch_next_offset(batch);
    repl__producers_settle(producers, dump->stable_offset);
    if (aborted.producer_id >= 0 && aborted.marker_offset >= dump->options.first_offset &&
        repl__aborted_add(&dump->aborted, aborted.producer_id, aborted.first_offset))
        return repl__fail_memory(err);
    return 0;
}

static int decide_transactions(repl_dump *dump, repl_error *err)
{
    repl__producers producers = repl__producers_on(&dump->engine->env.mem, dump->engine->hash_seed);
    repl_error cause = REPL__ERROR_INIT;
    const uint8_t *batch;
    int rc = 0;
    while (!rc && !(rc = repl__dump_files_next(&dump->files, &batch, &cause)))
        rc = replay(dump, &producers, batch, &cause);
    dump->files.quiet = true;
    int64_t first_open = repl__producers_first_unstable(&producers);
    repl__producers_release(&producers);
    dump->has_open_txn = first_open >= 0;
    if (dump->has_open_txn)
        dump->stable_offset = first_open;
    if (rc == REPL_ECORRUPT)
        dump->damage = cause;
    return rc == REPL_EEND || rc == REPL_ECORRUPT ? 0 : repl__error_copy(err, &cause);
}

static int check_options(repl_dump_options *options, const repl_dump_options *given,
                         repl_error *err)
{
    int rc =
        repl__struct_in(options, sizeof *options, given, sizeof *options, "repl_dump_options", err);
    if (rc)
        return rc;
    if (options->flags & ~(uint32_t)REPL_DUMP_COMMITTED)
        return repl__fail(err, REPL_EINVAL, "unknown flags for repl_dump_open");
    if (options->first_offset < 0 || options->first_timestamp < 0)
        return repl__fail(err, REPL_EINVAL, "the first offset and time must not be negative");
    return 0;
}

int repl_dump_open(repl_engine *engine, const char *path, const repl_dump_options *options,
                   repl_dump **out, repl_error *err)
{
    if (out)
        *out = NULL;
    if (!engine || !path || !out)
        return repl__fail(err, REPL_EINVAL, "engine, path and out must not be NULL");
    const repl_allocator *mem = &engine->env.mem;
    repl_dump *dump = repl__handle_new(engine, sizeof *dump);
    if (!dump)
        return repl__fail_memory(err);
    dump->engine = engine;
    dump->codecs = repl__codecs_on(mem);
    dump->codecs.most_bytes = (size_t)repl__setting(engine, REPL__MAX_DECOMPRESSED_BYTES);
    dump->headers = repl__buffer_on(mem);
    dump->aborted = repl__aborted_on(mem, engine->hash_seed);
    int rc = repl__dump_files_open(&dump->files, engine, path, err);
    if (!rc)
        rc = check_options(&dump->options, options, err);
    if (!rc && dump->options.flags & REPL_DUMP_COMMITTED && dump->files.is_journal)
        rc = repl__fail(err, REPL_EINVAL, "%s is a journal, which does not tell what was committed",
                        path);
    if (!rc && dump->options.flags & REPL_DUMP_COMMITTED)
        rc = decide_transactions(dump, err);
    if (rc) {
        repl_dump_close(dump);
        return rc;
    }
    repl__dump_files_seek(&dump->files, dump->options.first_offset);
    *out = dump;
    return 0;
}

void repl_dump_close(repl_dump *dump)
{
    if (!dump)
        return;
    repl__dump_files_release(&dump->files);
    repl__codecs_release(&dump->codecs);
    repl__buffer_release(&dump->headers);
    repl__aborted_release(&dump->aborted);
    repl__handle_free(dump->engine, dump);
}

static int end_committed(repl_dump *dump, repl_error *err)
{
    dump->ended = true;
    if (dump->damage.code)
        return repl__error_copy(err, &dump->damage);
    if (dump->has_open_txn)
        repl__say(dump->engine, REPL_LEVEL_WARNING,
                  "stopping at offset %" PRId64 ", where a transaction is undecided",
                  dump->stable_offset);
    return REPL_EEND;
}

/* Turns the first time into a first offset, once a batch has a record that is late enough. */
static int seek_time(repl_dump *dump, const uint8_t *batch, repl_error *err)
{
    repl_dump_options *options = &dump->options;
    int64_t timestamp;
    int rc =
        repl__batch_is_control(batch)
            ? REPL_EEND
            : repl__batch_find_time(&dump->codecs, batch, options->first_timestamp,
                                    options->first_offset, &options->first_offset, &timestamp, err);
    if (!rc)
        options->first_timestamp = 0;
    return rc == REPL_EEND ? 0 : locate(dump, rc, err);
}

/* Leaves dump->batch NULL for one that is not wanted. */
static int take_batch(repl_dump *dump, repl_error *err)
{
    const uint8_t *batch;
    bool is_aborted = false;
    int rc = repl__dump_files_next(&dump->files, &batch, err);
    if (dump->options.flags & REPL_DUMP_COMMITTED) {
        if (rc == REPL_EEND || (rc == REPL_ECORRUPT && dump->damage.code) ||
            (!rc && repl__batch_last_offset(batch) >= dump->stable_offset))
            return end_committed(dump, err);
        if (!rc)
            rc = locate(dump, repl__aborted_check(&dump->aborted, batch, &is_aborted, err), err);
    }
    if (!rc && dump->options.first_timestamp)
        rc = seek_time(dump, batch, err);
    if (!rc && !is_aborted && !dump->options.first_timestamp)
        dump->batch = batch;
    return rc;
}

int repl_dump_next_batch(repl_dump *dump, repl_batch_info *info, repl_error *err)
{
    if (!dump || !info)
        return repl__fail(err, REPL_EINVAL, "dump and info must not be NULL");
    if (repl__struct_check(info, err))
        return REPL_EINVAL;
    dump->batch = NULL;
    dump->walking = false;
    int rc = dump->ended ? REPL_EEND : 0;
    while (!rc && !dump->batch)
        rc = take_batch(dump, err);
    if (rc)
        return rc == REPL_EEND ? repl__fail(err, REPL_EEND, "no batch is left") : rc;
    repl_batch_info local;
    repl__batch_describe(dump->batch, &local);
    return repl__struct_out(info, &local, sizeof local, err);
}

int repl_dump_next_record(repl_dump *dump, repl_record *record, repl_error *err)
{
    if (!dump || !record)
        return repl__fail(err, REPL_EINVAL, "dump and record must not be NULL");
    if (repl__struct_check(record, err))
        return REPL_EINVAL;
    int rc = dump->batch ? 0 : REPL_EEND;
    if (!rc && !dump->walking)
        rc = repl__walk_start(&dump->walk, &dump->codecs, dump->batch, err);
    dump->walking = true;
    repl__record found = {.offset = -1};
    while (!rc && found.offset < dump->options.first_offset)
        rc = repl__walk_next(&dump->walk, &found, err);
    if (!rc)
        rc = repl__record_export(&found, repl__batch_flags(dump->batch), &dump->headers, record,
                                 err);
    if (rc)
        dump->batch = NULL;
    return rc == REPL_EEND ? repl__fail(err, REPL_EEND, "no record is left")
                           : locate(dump, rc, err);
}

const char *repl_dump_path(const repl_dump *dump)
{
    return dump ? dump->files.path : "";
}

uint64_t repl_dump_position(const repl_dump *dump)
{
    return dump ? dump->files.position : 0;
}
