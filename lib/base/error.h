/* Filling a caller's repl_error. Nothing here allocates, and every function accepts a NULL err. */
#ifndef REPL_BASE_ERROR_H
#define REPL_BASE_ERROR_H

#include <librepl/env.h>

#define REPL__PRINTF(text, first) __attribute__((format(printf, text, first)))
#define REPL__ERROR_INIT ((repl_error){.size = sizeof(repl_error)})

/* Whether err is there to be filled. */
int repl__error_is_wanted(repl_error *err);
void repl__error_set(repl_error *err, int code, const char *format, ...) REPL__PRINTF(3, 4);
void repl__error_set_at(repl_error *err, int code, const char *path, int64_t position,
                        int64_t offset, const char *format, ...) REPL__PRINTF(6, 7);
void repl__error_set_kafka(repl_error *err, int kafka_code, const char *format, ...)
    REPL__PRINTF(3, 4);
void repl__error_set_os(repl_error *err, int os_errno, const char *action, const char *path);
int repl__code_of_errno(int os_errno);

/* Each of these fills err and yields the code, for `return repl__fail(...)`. They are macros so
 * that analyzers can see that the result is not 0; code is evaluated twice. */
#define repl__fail(err, code, ...) (repl__error_set(err, code, __VA_ARGS__), (code))
#define repl__fail_memory(err) repl__fail(err, REPL_ENOMEM, "out of memory")
/* "PATH, position P, offset O: cause". A NULL path or a negative number is left out. */
#define repl__fail_at(err, code, path, position, offset, ...)                                      \
    (repl__error_set_at(err, code, path, position, offset, __VA_ARGS__), (code))
/* REPL_EREJECTED, with one of the wire errors in base/kafka_errors.h. */
#define repl__reject(err, kafka_code, ...)                                                         \
    (repl__error_set_kafka(err, kafka_code, __VA_ARGS__), REPL_EREJECTED)

/* "cannot ACTION PATH: reason". */
static inline int repl__fail_os(repl_error *err, int os_errno, const char *action, const char *path)
{
    repl__error_set_os(err, os_errno, action, path);
    int code = repl__code_of_errno(os_errno);
    return code < 0 ? code : REPL_EIO;
}

/* Puts "context: " before the message. */
void repl__error_prefix(repl_error *err, const char *format, ...) REPL__PRINTF(2, 3);
/* Adds a place to an error from code that saw only bytes. */
void repl__error_locate(repl_error *err, const char *path, int64_t position, int64_t offset);
/* Returns source->code. */
int repl__error_copy(repl_error *err, const repl_error *source);

/* Growable public structs. In: copies the known prefix into the zeroed local, and refuses a size
 * below least_size or unknown bytes that are not zero. A NULL given leaves local zeroed. */
int repl__struct_in(void *local, size_t local_size, const void *given, size_t least_size,
                    const char *name, repl_error *err);
/* Out: writes the smaller of the two sizes and stores that number in the size field. */
int repl__struct_out(void *given, const void *local, size_t local_size, repl_error *err);
/* Whether repl__struct_out would take it. Ask before doing what a repeated call would not redo. */
int repl__struct_check(const void *given, repl_error *err);

#endif
