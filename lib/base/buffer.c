#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

#define LEAST_CAPACITY 64

void repl__buffer_release(repl__buffer *buffer)
{
    repl__free(buffer->mem, buffer->data);
    *buffer = repl__buffer_on(buffer->mem);
}

bool repl__buffer_reserve(repl__buffer *buffer, size_t extra)
{
    if (buffer->failed || extra > SIZE_MAX - buffer->length ||
        repl__grow(buffer->mem, &buffer->data, &buffer->capacity,
                   REPL__MAX(buffer->length + extra, LEAST_CAPACITY), 1))
        buffer->failed = true;
    return !buffer->failed;
}

void repl__buffer_drop(repl__buffer *buffer, size_t length)
{
    buffer->length -= length;
    if (length && buffer->length)
        memmove(buffer->data, buffer->data + length, buffer->length);
}

void repl__put_format(repl__buffer *buffer, const char *format, ...)
{
    size_t needed = 1;
    while (repl__buffer_reserve(buffer, needed)) {
        size_t room = buffer->capacity - buffer->length;
        va_list args;
        va_start(args, format);
        int length = vsnprintf((char *)buffer->data + buffer->length, room, format, args);
        va_end(args);
        if (length < 0) {
            buffer->failed = true;
        } else if ((size_t)length < room) {
            buffer->length += (size_t)length;
            return;
        }
        needed = (size_t)length + 1;
    }
}
