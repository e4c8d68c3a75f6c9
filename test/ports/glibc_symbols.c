/* Debian builds Check and zlib against glibc. These are the few private symbols of glibc that they
 * then need, so that they link with musl. librepl itself is compiled against musl's headers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wformat-nonliteral"

#define FORWARD_ARGUMENTS(call)                                                                    \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    int length = call;                                                                             \
    va_end(args);                                                                                  \
    return length

int __vfprintf_chk(FILE *stream, int flag, const char *format, va_list args)
{
    (void)flag;
    return vfprintf(stream, format, args);
}

int __vsnprintf_chk(char *text, size_t size, int flag, size_t room, const char *format,
                    va_list args)
{
    (void)flag;
    (void)room;
    return vsnprintf(text, size, format, args);
}

int __fprintf_chk(FILE *stream, int flag, const char *format, ...)
{
    FORWARD_ARGUMENTS(__vfprintf_chk(stream, flag, format, args));
}

int __printf_chk(int flag, const char *format, ...)
{
    FORWARD_ARGUMENTS(__vfprintf_chk(stdout, flag, format, args));
}

int __snprintf_chk(char *text, size_t size, int flag, size_t room, const char *format, ...)
{
    FORWARD_ARGUMENTS(__vsnprintf_chk(text, size, flag, room, format, args));
}

void __longjmp_chk(jmp_buf target, int value)
{
    longjmp(target, value);
}

/* Check registers a clean-up for the cancellation of a thread, which no test causes. */
void __pthread_register_cancel(void *frame)
{
    (void)frame;
}

void __pthread_unregister_cancel(void *frame)
{
    (void)frame;
}

void __pthread_unwind_next(void *frame)
{
    (void)frame;
    abort();
}
