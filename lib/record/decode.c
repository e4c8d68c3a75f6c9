#include "record/decode.h"

REPL__HOT int32_t take_int(repl__cursor *in)
{
    if (REPL__USUALLY(in->at < in->end && *in->at < 0x80))
        return (int32_t)repl__unzigzag(*in->at++);
    return repl__take_varint(in);
}

/* Any negative length is a null. */
REPL__HOT const uint8_t *take_nullable(repl__cursor *in, size_t *length)
{
    int32_t declared = take_int(in);
    *length = declared < 0 ? 0 : (size_t)declared;
    return declared < 0 ? NULL : repl__take(in, *length);
}

const uint8_t *repl__decode_any_record(const uint8_t *at, const uint8_t *end, repl__record *record)
{
    repl__cursor in = {at, end, false};
    int32_t length = take_int(&in);
    if (length <= 0 || (size_t)length > repl__cursor_left(&in))
        return NULL;
    /* The first byte holds attributes, of which none is defined. */
    in = (repl__cursor){in.at + 1, in.at + length, false};
    record->timestamp = repl__take_varlong(&in);
    record->offset = take_int(&in);
    record->key = take_nullable(&in, &record->key_length);
    record->value = take_nullable(&in, &record->value_length);
    int32_t header_count = take_int(&in);
    record->header_count = (size_t)header_count;
    record->headers = in.at;
    record->headers_length = repl__cursor_left(&in);
    for (; header_count > 0; header_count--) {
        size_t skipped;
        if (!take_nullable(&in, &skipped) || in.failed)
            return NULL;
        take_nullable(&in, &skipped);
    }
    return header_count == 0 && !in.failed && in.at == in.end ? in.end : NULL;
}

void repl__header_take(repl__cursor *in, repl_header *header)
{
    header->key = take_nullable(in, &header->key_length);
    header->value = take_nullable(in, &header->value_length);
}
