/* Big-endian integers and varints, and a bounds-checked cursor over untrusted bytes. */
#ifndef REPL_BASE_BYTES_H
#define REPL_BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REPL__VARINT_MAX_BYTES 10

static inline uint16_t repl__load_u16(const uint8_t *p)
{
    return (uint16_t)(p[0] << 8 | p[1]);
}

static inline uint32_t repl__load_u32(const uint8_t *p)
{
    return (uint32_t)p[0] << 24 | (uint32_t)p[1] << 16 | (uint32_t)p[2] << 8 | p[3];
}

static inline int16_t repl__load_i16(const uint8_t *p)
{
    return (int16_t)repl__load_u16(p);
}

static inline int32_t repl__load_i32(const uint8_t *p)
{
    return (int32_t)repl__load_u32(p);
}

static inline int64_t repl__load_i64(const uint8_t *p)
{
    return (int64_t)((uint64_t)repl__load_u32(p) << 32 | repl__load_u32(p + 4));
}

static inline void repl__store_i16(uint8_t *p, int16_t value)
{
    p[0] = (uint8_t)((uint16_t)value >> 8);
    p[1] = (uint8_t)value;
}

static inline void repl__store_u32(uint8_t *p, uint32_t value)
{
    p[0] = (uint8_t)(value >> 24);
    p[1] = (uint8_t)(value >> 16);
    p[2] = (uint8_t)(value >> 8);
    p[3] = (uint8_t)value;
}

static inline void repl__store_i32(uint8_t *p, int32_t value)
{
    repl__store_u32(p, (uint32_t)value);
}

static inline void repl__store_i64(uint8_t *p, int64_t value)
{
    repl__store_u32(p, (uint32_t)((uint64_t)value >> 32));
    repl__store_u32(p + 4, (uint32_t)value);
}

static inline uint64_t repl__zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline int64_t repl__unzigzag(uint64_t value)
{
    return (int64_t)(value >> 1 ^ (0 - (value & 1)));
}

static inline size_t repl__uvarint_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

/* Returns the bytes written. */
static inline size_t repl__store_uvarint(uint8_t *p, uint64_t value)
{
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        p[length++] = (uint8_t)(value | 0x80);
    p[length++] = (uint8_t)value;
    return length;
}

/* A read past the end yields 0 or NULL and sets failed for good, so callers check once. */
typedef struct repl__cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
} repl__cursor;

static inline repl__cursor repl__cursor_over(const void *data, size_t length)
{
    const uint8_t *start = data ? data : (const void *)"";
    return (repl__cursor){start, start + (data ? length : 0), false};
}

static inline size_t repl__cursor_left(const repl__cursor *in)
{
    return (size_t)(in->end - in->at);
}

static inline void repl__cursor_fail(repl__cursor *in)
{
    in->failed = true;
    in->at = in->end;
}

static inline const uint8_t *repl__take(repl__cursor *in, size_t length)
{
    if (length > repl__cursor_left(in)) {
        repl__cursor_fail(in);
        return NULL;
    }
    in->at += length;
    return in->at - length;
}

static inline int8_t repl__take_i8(repl__cursor *in)
{
    const uint8_t *p = repl__take(in, 1);
    return (int8_t)(p ? *p : 0);
}

static inline int16_t repl__take_i16(repl__cursor *in)
{
    const uint8_t *p = repl__take(in, 2);
    return (int16_t)(p ? repl__load_i16(p) : 0);
}

static inline int32_t repl__take_i32(repl__cursor *in)
{
    const uint8_t *p = repl__take(in, 4);
    return p ? repl__load_i32(p) : 0;
}

static inline int64_t repl__take_i64(repl__cursor *in)
{
    const uint8_t *p = repl__take(in, 8);
    return p ? repl__load_i64(p) : 0;
}

static inline uint64_t repl__take_leb128(repl__cursor *in, unsigned most_bytes)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 7 * most_bytes && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    repl__cursor_fail(in);
    return 0;
}

static inline uint32_t repl__take_uvarint(repl__cursor *in)
{
    return (uint32_t)repl__take_leb128(in, 5);
}

static inline int32_t repl__take_varint(repl__cursor *in)
{
    return (int32_t)repl__unzigzag(repl__take_uvarint(in));
}

static inline int64_t repl__take_varlong(repl__cursor *in)
{
    return repl__unzigzag(repl__take_leb128(in, REPL__VARINT_MAX_BYTES));
}

#endif
