#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/posix.h"

/* A long path loses its start, so that the cause after it always fits. */
#define SHOWN_PATH_BYTES 256

/* A zeroed repl_error counts as one of release 1.0, since refusing it could not be reported. */
_Static_assert(sizeof(repl_error) == 544, "a zeroed repl_error has room for release 1.0's fields");

int repl__error_is_wanted(repl_error *err)
{
    if (err && !err->size)
        err->size = sizeof *err;
    return err && err->size >= sizeof *err;
}

static void reset(repl_error *err, int code)
{
    err->code = code;
    err->os_errno = 0;
    err->kafka_code = 0;
    err->offset = -1;
    err->position = -1;
}

static void fill(repl_error *err, int code, const char *format, va_list args) REPL__PRINTF(3, 0);

static void fill(repl_error *err, int code, const char *format, va_list args)
{
    /* The arguments may point into err->message. */
    char message[sizeof err->message];
    (void)vsnprintf(message, sizeof message, format, args);
    reset(err, code);
    memcpy(err->message, message, strlen(message) + 1);
}

static const char *shown_path(const char *path, const char **ellipsis)
{
    size_t length = strlen(path);
    *ellipsis = length > SHOWN_PATH_BYTES ? "..." : "";
    if (length <= SHOWN_PATH_BYTES)
        return path;
    path += length - SHOWN_PATH_BYTES;
    while ((*path & 0xc0) == 0x80)
        path++;
    return path;
}

void repl__error_set(repl_error *err, int code, const char *format, ...)
{
    if (!repl__error_is_wanted(err))
        return;
    va_list args;
    va_start(args, format);
    fill(err, code, format, args);
    va_end(args);
}

void repl__error_set_at(repl_error *err, int code, const char *path, int64_t position,
                        int64_t offset, const char *format, ...)
{
    if (!repl__error_is_wanted(err))
        return;
    va_list args;
    va_start(args, format);
    fill(err, code, format, args);
    va_end(args);
    repl__error_locate(err, path, position, offset);
}

void repl__error_set_kafka(repl_error *err, int kafka_code, const char *format, ...)
{
    if (!repl__error_is_wanted(err))
        return;
    va_list args;
    va_start(args, format);
    fill(err, REPL_EREJECTED, format, args);
    va_end(args);
    err->kafka_code = kafka_code;
}

int repl__code_of_errno(int os_errno)
{
    switch (os_errno) {
    case ENOENT:
        return REPL_ENOTFOUND;
    case ENOSPC:
    case EDQUOT:
        return REPL_ENOSPC;
    case EEXIST:
        return REPL_EEXIST;
    case ENOMEM:
        return REPL_ENOMEM;
    default:
        return REPL_EIO;
    }
}

void repl__error_set_os(repl_error *err, int os_errno, const char *action, const char *path)
{
    if (!repl__error_is_wanted(err))
        return;
    char reason[128];
    const char *ellipsis = NULL;
    const char *shown = shown_path(path, &ellipsis);
    repl__posix_describe(os_errno, reason, sizeof reason);
    repl__error_set(err, repl__code_of_errno(os_errno), "cannot %s %s%s: %s", action, ellipsis,
                    shown, reason);
    err->os_errno = os_errno;
}

void repl__error_prefix(repl_error *err, const char *format, ...)
{
    if (!repl__error_is_wanted(err))
        return;
    char prefix[sizeof err->message - 128];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(prefix, sizeof prefix, format, args);
    va_end(args);

    size_t shift = strlen(prefix) + 2;
    size_t kept = REPL__MIN(strlen(err->message), sizeof err->message - 1 - shift);
    memmove(err->message + shift, err->message, kept);
    memcpy(err->message, prefix, shift - 2);
    err->message[shift - 2] = ':';
    err->message[shift - 1] = ' ';
    err->message[shift + kept] = '\0';
}

void repl__error_locate(repl_error *err, const char *path, int64_t position, int64_t offset)
{
    if (!repl__error_is_wanted(err))
        return;
    char at_position[40] = "";
    char at_offset[40] = "";
    if (position >= 0) {
        err->position = position;
        (void)snprintf(at_position, sizeof at_position, "%sposition %lld", path ? ", " : "",
                       (long long)position);
    }
    if (offset >= 0) {
        err->offset = offset;
        (void)snprintf(at_offset, sizeof at_offset, "%soffset %lld",
                       path || position >= 0 ? ", " : "", (long long)offset);
    }
    if (!path && position < 0 && offset < 0)
        return;
    const char *ellipsis = NULL;
    const char *shown = shown_path(path ? path : "", &ellipsis);
    repl__error_prefix(err, "%s%s%s%s", ellipsis, shown, at_position, at_offset);
}

int repl__error_copy(repl_error *err, const repl_error *source)
{
    if (repl__error_is_wanted(err) && err != source) {
        uint32_t size = err->size;
        *err = *source;
        err->size = size;
    }
    return source->code;
}

int repl__struct_in(void *local, size_t local_size, const void *given, size_t least_size,
                    const char *name, repl_error *err)
{
    memset(local, 0, local_size);
    if (!given)
        return 0;
    uint32_t size = 0;
    memcpy(&size, given, sizeof size);
    if (size < least_size)
        return repl__fail(err, REPL_EINVAL, "%s.size is %u; set it to sizeof(%s)", name, size,
                          name);
    for (size_t i = local_size; i < size; i++)
        if (((const uint8_t *)given)[i])
            return repl__fail(err, REPL_EUNSUPPORTED, "%s sets a field that librepl %s lacks", name,
                              repl_version());
    memcpy(local, given, REPL__MIN(size, local_size));
    return 0;
}

int repl__struct_check(const void *given, repl_error *err)
{
    uint32_t size = 0;
    if (given)
        memcpy(&size, given, sizeof size);
    if (size <= sizeof size)
        return repl__fail(err, REPL_EINVAL, "the result struct is NULL or its size is not set");
    return 0;
}

int repl__struct_out(void *given, const void *local, size_t local_size, repl_error *err)
{
    if (!given || repl__struct_check(given, NULL))
        return repl__struct_check(given, err);
    uint32_t size;
    memcpy(&size, given, sizeof size);
    size = (uint32_t)REPL__MIN(size, local_size);
    memcpy(given, local, size);
    memcpy(given, &size, sizeof size);
    return 0;
}

const char *repl_strerror(int code)
{
    static const char *const texts[] = {
        [0] = "success",
        [-REPL_EINVAL] = "invalid argument",
        [-REPL_ENOMEM] = "out of memory",
        [-REPL_EIO] = "input or output failed",
        [-REPL_ENOSPC] = "no space left",
        [-REPL_ECORRUPT] = "damaged data",
        [-REPL_ENOTFOUND] = "not found",
        [-REPL_EEXIST] = "exists already",
        [-REPL_ELOCKED] = "directory is locked",
        [-REPL_EAGAIN] = "try again",
        [-REPL_ERANGE] = "offset out of range",
        [-REPL_ELIMIT] = "limit exceeded",
        [-REPL_EUNSUPPORTED] = "not supported",
        [-REPL_EMISUSE] = "call not allowed now",
        [-REPL_ECANCELED] = "canceled",
        [-REPL_EOFFLINE] = "partition is offline",
        [-REPL_EPROTOCOL] = "protocol violation",
        [-REPL_EREJECTED] = "rejected",
        [-REPL_ETIMEDOUT] = "timed out",
        [-REPL_EEND] = "no more items",
    };
    return code <= 0 && code > -(int)REPL__COUNT(texts) ? texts[-code] : "unknown error";
}
