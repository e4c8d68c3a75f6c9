/* A growable byte buffer. Running out of memory sets failed until the next clear, and later puts
 * do nothing, so a writer checks once at its end. */
#ifndef REPL_BASE_BUFFER_H
#define REPL_BASE_BUFFER_H

#include <string.h>

#include "base/bytes.h"
#include "base/error.h"

typedef struct repl__buffer {
    const repl_allocator *mem;
    uint8_t *data;
    size_t length;
    size_t capacity;
    bool failed;
} repl__buffer;

static inline repl__buffer repl__buffer_on(const repl_allocator *mem)
{
    return (repl__buffer){.mem = mem};
}

/* Frees the storage and leaves an empty, usable buffer. */
void repl__buffer_release(repl__buffer *buffer);
/* Makes room for `extra` more bytes. */
bool repl__buffer_reserve(repl__buffer *buffer, size_t extra);
/* Removes bytes from the front. */
void repl__buffer_drop(repl__buffer *buffer, size_t length);
/* The text is followed by a NUL that length does not count. */
void repl__put_format(repl__buffer *buffer, const char *format, ...) REPL__PRINTF(2, 3);

static inline void repl__buffer_clear(repl__buffer *buffer)
{
    buffer->length = 0;
    buffer->failed = false;
}

/* Appends `length` unset bytes and returns them, or NULL. */
static inline uint8_t *repl__buffer_extend(repl__buffer *buffer, size_t length)
{
    bool fits = buffer->data && !buffer->failed && length <= buffer->capacity - buffer->length;
    if (!fits && !repl__buffer_reserve(buffer, length))
        return NULL;
    buffer->length += length;
    return buffer->data + buffer->length - length;
}

static inline void repl__put(repl__buffer *buffer, const void *data, size_t length)
{
    uint8_t *p = length ? repl__buffer_extend(buffer, length) : NULL;
    if (p)
        memcpy(p, data, length);
}

static inline void repl__put_i8(repl__buffer *buffer, int8_t value)
{
    repl__put(buffer, &value, 1);
}

static inline void repl__put_i16(repl__buffer *buffer, int16_t value)
{
    uint8_t *p = repl__buffer_extend(buffer, 2);
    if (p)
        repl__store_i16(p, value);
}

static inline void repl__put_i32(repl__buffer *buffer, int32_t value)
{
    uint8_t *p = repl__buffer_extend(buffer, 4);
    if (p)
        repl__store_i32(p, value);
}

static inline void repl__put_i64(repl__buffer *buffer, int64_t value)
{
    uint8_t *p = repl__buffer_extend(buffer, 8);
    if (p)
        repl__store_i64(p, value);
}

static inline void repl__put_uvarint(repl__buffer *buffer, uint64_t value)
{
    uint8_t *p = repl__buffer_extend(buffer, repl__uvarint_size(value));
    if (p)
        repl__store_uvarint(p, value);
}

#endif
