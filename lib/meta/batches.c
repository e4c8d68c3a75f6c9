#include "meta/batches.h"

int repl__meta_batch_check(const uint8_t *data, size_t length, size_t *size, repl_error *err)
{
    repl__batch_state state = repl__batch_check(data, length, size);
    int64_t offset = length < sizeof offset ? -1 : repl__batch_base_offset(data);
    if (state != REPL__BATCH_GOOD)
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, offset, "%s",
                             repl__batch_state_text(state));
    if (!repl__batch_is_v2(data))
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, offset,
                             "a batch of magic %d cannot hold metadata", repl__batch_magic(data));
    if (repl__batch_count(data) - 1 != repl__batch_last_delta(data))
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, offset,
                             "the batch's %d records do not match its offsets",
                             repl__batch_count(data));
    return 0;
}

void repl__meta_decoder_init(repl__meta_decoder *decoder, const repl_allocator *mem)
{
    decoder->codecs = repl__codecs_on(mem);
    decoder->codecs.most_bytes = REPL__META_BATCH_MOST_BYTES;
    decoder->arena = repl__arena_on(mem);
    decoder->record.body = &decoder->body;
}

void repl__meta_decoder_release(repl__meta_decoder *decoder)
{
    repl__codecs_release(&decoder->codecs);
    repl__arena_release(&decoder->arena);
}

int repl__meta_decoder_take(repl__meta_decoder *decoder, const repl__record *record,
                            repl_error *err)
{
    if (record->key)
        return repl__fail(err, REPL_ECORRUPT, "a metadata record cannot have a key");
    repl__arena_reset(&decoder->arena);
    return repl__meta_decode(record->value, record->value_length, &decoder->arena, &decoder->record,
                             err);
}
