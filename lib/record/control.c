#include "record/control.h"

#define CONTROL_KEY_BYTES 4
#define MARKER_VALUE_BYTES 6

int repl__control_type(const repl__record *record, int *type, repl_error *err)
{
    if (record->key_length < CONTROL_KEY_BYTES || repl__load_i16(record->key) < 0)
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, record->offset,
                             "a control record's key is malformed");
    *type = repl__load_u16(record->key + 2);
    return 0;
}

void repl__build_add_control(repl__build *build, int type, int64_t timestamp, const void *value,
                             size_t value_length)
{
    uint8_t key[CONTROL_KEY_BYTES] = {0};
    repl__store_i16(key + 2, (int16_t)type);
    build->flags |= REPL_BATCH_CONTROL;
    repl__build_add(build, timestamp, key, sizeof key, value, value_length);
}

int repl__marker_read(const uint8_t *batch, int *type, int32_t *coordinator_epoch, repl_error *err)
{
    *type = REPL__CONTROL_NONE;
    if (coordinator_epoch)
        *coordinator_epoch = -1;
    if (repl__batch_count(batch) == 0)
        return 0;
    if (repl__batch_codec(batch) != REPL_CODEC_NONE)
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, repl__batch_base_offset(batch),
                             "a control batch is compressed");
    repl__walk walk;
    repl__record record;
    int rc = repl__walk_start(&walk, NULL, batch, err);
    if (!rc)
        rc = repl__walk_next(&walk, &record, err);
    if (!rc)
        rc = repl__control_type(&record, type, err);
    if (rc || (*type != REPL__CONTROL_ABORT && *type != REPL__CONTROL_COMMIT))
        return rc;
    if (record.value_length < MARKER_VALUE_BYTES || repl__load_i16(record.value) < 0)
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, record.offset,
                             "a transaction marker's value is malformed");
    if (coordinator_epoch)
        *coordinator_epoch = repl__load_i32(record.value + 2);
    return 0;
}

void repl__marker_write(uint8_t *batch, int64_t producer_id, int16_t producer_epoch, bool commit,
                        int32_t coordinator_epoch, int64_t timestamp)
{
    /* A marker's size is fixed, so this buffer never grows and the build cannot fail. */
    repl__buffer out = {.capacity = REPL__MARKER_BYTES};
    out.data = batch;
    uint8_t value[MARKER_VALUE_BYTES] = {0};
    repl__store_i32(value + 2, coordinator_epoch);
    repl__build build = repl__build_on(&out);
    build.producer_id = producer_id;
    build.producer_epoch = producer_epoch;
    build.flags = REPL_BATCH_TRANSACTIONAL;
    repl__build_add_control(&build, commit ? REPL__CONTROL_COMMIT : REPL__CONTROL_ABORT, timestamp,
                            value, sizeof value);
    (void)repl__build_finish(&build, NULL, NULL);
}
