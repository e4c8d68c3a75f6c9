/* Metadata files for the tests that drive programs.
 *
 *     meta_driver log FILE SCRIPT   writes a segment: something of every kind, then the script
 *     meta_driver reencode FILE     prints how many records encode to the bytes that they came from
 */
#include <librepl/repl.h>
#include <stdio.h>

#include "base/engine.h"
#include "support/meta_script.h"

static int write_log(repl_engine *engine, const char *path, const char *script, repl_error *err)
{
    repl__buffer batches = repl__buffer_on(&engine->env.mem);
    script_log log = {.epoch = 1};
    script_batches(engine, &log, script_everything, &batches);
    script_batches(engine, &log, script, &batches);
    int rc = repl__fs_write_file(&engine->env, path, batches.data, batches.length, err);
    repl__buffer_release(&batches);
    return rc;
}

static int reencode_record(repl_engine *engine, const repl_record *stored, repl_error *err)
{
    repl_meta_record *record;
    const uint8_t *data;
    size_t length;
    int rc = repl_meta_record_decode(engine, stored->value, stored->value_length, &record, err);
    if (!rc && !(rc = repl_meta_record_encode(record, &data, &length, err)) &&
        (length != stored->value_length || memcmp(data, stored->value, length) != 0))
        rc = repl__fail_at(err, REPL_ECORRUPT, NULL, -1, stored->offset, "the bytes differ");
    repl_meta_record_free(record);
    return rc;
}

static int reencode(repl_engine *engine, const char *path, repl_error *err)
{
    repl__buffer content = repl__buffer_on(&engine->env.mem);
    repl_records *records = NULL;
    repl_record stored = {.size = sizeof stored};
    size_t count = 0;
    int rc = repl__fs_read_file(&engine->env, path, (size_t)1 << 30, &content, err);
    if (!rc && !(rc = repl_records_new(engine, 0, &records, err)))
        rc = repl_records_load(records, content.data, content.length, 0, err);
    while (!rc && !(rc = repl_records_next(records, &stored, err)) &&
           !(rc = reencode_record(engine, &stored, err)))
        count++;
    printf("%zu\n", count);
    repl_records_free(records);
    repl__buffer_release(&content);
    return rc == REPL_EEND ? 0 : rc;
}

int main(int argc, char **argv)
{
    repl_error err = REPL__ERROR_INIT;
    repl_engine *engine = NULL;
    int rc = repl_engine_new(NULL, &engine, &err);
    if (!rc && argc == 4 && strcmp(argv[1], "log") == 0)
        rc = write_log(engine, argv[2], argv[3], &err);
    else if (!rc && argc == 3 && strcmp(argv[1], "reencode") == 0)
        rc = reencode(engine, argv[2], &err);
    else if (!rc)
        rc = repl__fail(&err, REPL_EINVAL, "usage: meta_driver log FILE SCRIPT | reencode FILE");
    if (rc)
        fprintf(stderr, "meta_driver: %s\n", err.message);
    repl_engine_free(engine);
    return rc ? 1 : 0;
}
