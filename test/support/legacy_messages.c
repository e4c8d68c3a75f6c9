#include "support/legacy_messages.h"

#include <stdlib.h>

#include "record/batch.h"

static void put_bytes(repl__buffer *out, const void *data, size_t length)
{
    repl__put_i32(out, data ? (int32_t)length : -1);
    if (data)
        repl__put(out, data, length);
}

static void put_message(repl__buffer *out, legacy_message message, const void *value, size_t length)
{
    size_t start = out->length;
    repl__put_i64(out, message.offset);
    repl__put_i64(out, 0); /* Length and CRC. */
    repl__put_i8(out, (int8_t)message.magic);
    repl__put_i8(out, (int8_t)message.attributes);
    if (message.magic == 1)
        repl__put_i64(out, message.timestamp);
    put_bytes(out, message.key, message.key ? strlen(message.key) : 0);
    put_bytes(out, value, length);
    if (out->failed)
        abort();
    repl__store_i32(out->data + start + REPL__BATCH_LENGTH_AT,
                    (int32_t)(out->length - start - REPL__BATCH_PREFIX_BYTES));
    repl__batch_seal(out->data + start);
}

void legacy_put(repl__buffer *out, legacy_message message)
{
    put_message(out, message, message.value, message.value ? strlen(message.value) : 0);
}

void legacy_wrap(repl__buffer *out, legacy_message wrapper, const repl__buffer *inner)
{
    repl__codecs codecs = repl__codecs_on(out->mem);
    repl__buffer packed = repl__buffer_on(out->mem);
    if (repl__compress(&codecs, wrapper.attributes & REPL__BATCH_CODEC_MASK, REPL__LEVEL_DEFAULT,
                       inner->data, inner->length, &packed, NULL))
        abort();
    put_message(out, wrapper, packed.data, packed.length);
    repl__buffer_release(&packed);
    repl__codecs_release(&codecs);
}
