/* Record batches of every magic. What a leader admits, and what compaction leaves, must read back.
 * Input: a byte of options, then batches. */
#include "fuzz/samples.h"
#include "log/cleaner/rules.h"
#include "record/admit.h"
#include "record/control.h"
#include "record/decode.h"
#include "support/legacy_messages.h"

static bool reads_back(repl__codecs *codecs, const repl__buffer *batch)
{
    size_t size;
    if (repl__batch_check(batch->data, batch->length, &size) != REPL__BATCH_GOOD)
        return false;
    repl__walk walk;
    repl__record record;
    int rc = repl__walk_start(&walk, codecs, batch->data, ERR);
    while (!rc)
        rc = repl__walk_next(&walk, &record, ERR);
    return (rc == REPL_EEND || rc == REPL_ELIMIT) && size == batch->length;
}

static void read_records(const world *w, const uint8_t *data, size_t length)
{
    repl_records *records;
    repl_record record = {.size = sizeof record};
    repl__buffer touched = fuzz_buffer(w);
    REQUIRE(!repl_records_new(w->engine, REPL_RECORDS_CONTROL, &records, ERR));
    REQUIRE(!repl_records_load(records, data, length, 1, ERR));
    while (!repl_records_next(records, &record, ERR)) {
        repl__buffer_clear(&touched);
        repl__put(&touched, record.key, record.key_length);
        repl__put(&touched, record.value, record.value_length);
        for (size_t i = 0; i < record.header_count; i++) {
            REQUIRE(record.headers[i].key);
            repl__put(&touched, record.headers[i].key, record.headers[i].key_length);
            repl__put(&touched, record.headers[i].value, record.headers[i].value_length);
        }
    }
    repl__buffer_release(&touched);
    repl_records_free(records);
}

static void admit(const world *w, uint8_t options, const uint8_t *data, size_t length)
{
    repl__admit_rules rules = {.now_ms = w->wall_ms,
                               .before_max_ms = INT64_MAX,
                               .after_max_ms = 1000,
                               .most_batch_bytes = 4096,
                               .most_record_bytes = 4096,
                               .codec = (options & 7) % 6 - 1,
                               .log_append_time = options & 8,
                               .needs_keys = options & 16,
                               .trusted = options & 32};
    repl__codecs *codecs = repl__engine_codecs(w->engine);
    repl__buffer out = fuzz_buffer(w);
    int rc = repl__batch_admit(codecs, &rules, data, length, &out, ERR);
    REQUIRE(rc ? rc == REPL_EREJECTED && !out.length : reads_back(codecs, &out));
    repl__buffer_release(&out);
}

static void inspect(const world *w, const uint8_t *batch)
{
    int type;
    int64_t offset;
    int64_t time;
    if (repl__batch_is_control(batch))
        repl__marker_read(batch, &type, NULL, ERR);
    if (!repl__batch_find_time(repl__engine_codecs(w->engine), batch, 5, 1, &offset, &time, ERR))
        REQUIRE(offset >= 1 && time >= 5);
    if (!repl__batch_is_v2(batch))
        return;
    const uint8_t *first = batch + REPL__BATCH_HEADER_BYTES;
    repl__cursor in = {first, batch + repl__batch_size(batch), false};
    repl__record quick;
    repl__record general;
    if (repl__decode_usual_record(&in, &quick))
        REQUIRE(repl__decode_any_record(first, in.end, &general) == in.at &&
                general.key == quick.key && general.value == quick.value &&
                general.timestamp == quick.timestamp && general.offset == quick.offset);
}

static void compact(const world *w, const uint8_t *data, size_t length)
{
    const repl_allocator *mem = &w->engine->env.mem;
    repl__clean_rules rules = {.mem = mem,
                               .now_ms = w->wall_ms,
                               .horizon_ms = w->wall_ms + 1,
                               .keys = repl__key_map_on(mem, (repl__key_hash){0}, 1024),
                               .codecs = repl__codecs_on(mem),
                               .verdicts = fuzz_buffer(w)};
    rules.codecs.most_bytes = 65536;
    int rc = 0;
    for (size_t at = 0; at < length && !rc && !rules.map_is_full; at += repl__batch_size(data + at))
        rc = repl__clean_note(&rules, data + at, ERR);
    repl__clean_end_noting(&rules);
    repl__buffer out = fuzz_buffer(w);
    for (size_t at = 0; at < length && !rc; at += repl__batch_size(data + at)) {
        repl__clean_result result;
        repl__buffer_clear(&out);
        rc = repl__clean_filter(&rules, data + at, &out, &result, ERR);
        if (!rc && result.changed && out.length)
            REQUIRE(reads_back(&rules.codecs, &out) &&
                    repl__batch_last_offset(out.data) == repl__batch_last_offset(data + at));
    }
    repl__buffer_release(&out);
    repl__clean_rules_release(&rules);
}

void fuzz_input(world *w, repl__cursor in)
{
    uint8_t options = (uint8_t)repl__take_i8(&in);
    size_t length = repl__cursor_left(&in);
    uint8_t *data = fuzz_copy(w, in);
    fuzz_seal_batches(data, length);
    read_records(w, data, length);
    admit(w, options, data, length);
    size_t sound = 0;
    for (size_t size; repl__batch_check(data + sound, length - sound, &size) == REPL__BATCH_GOOD;
         sound += size)
        inspect(w, data + sound);
    compact(w, data, sound);
    fuzz_free(w, data);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    for (int codec = 0; codec <= REPL_CODEC_ZSTD; codec++) {
        repl__put_i8(&seed, (int8_t)codec);
        sample_batch(w, codec, 7, &seed);
        uint8_t *marker = repl__buffer_extend(&seed, REPL__MARKER_BYTES);
        repl__marker_write(marker, 7, 0, true, 0, w->wall_ms);
        repl__batch_stamp(marker, 3, 0);
        fuzz_seed(&seed);
    }
    for (int magic = 0; magic < 2; magic++) {
        repl__buffer inner = fuzz_buffer(w);
        legacy_put(&inner, (legacy_message){magic, 0, 1, 9, "k", "v"});
        legacy_put(&inner, (legacy_message){magic, 0, 2, 9, "k", NULL});
        repl__put_i8(&seed, 0);
        legacy_put(&seed, (legacy_message){magic, 0, 0, 9, "j", "v"});
        legacy_wrap(&seed, (legacy_message){magic, REPL_CODEC_LZ4, 2, 9, NULL, NULL}, &inner);
        repl__buffer_release(&inner);
        fuzz_seed(&seed);
    }
}
