/* The default host services. posix.c is the only file in the library that calls the system. */
#ifndef REPL_BASE_POSIX_H
#define REPL_BASE_POSIX_H

#include <librepl/env.h>

const repl_allocator *repl__posix_allocator(void);
int64_t repl__posix_monotonic_ms(void *user);
int64_t repl__posix_wall_ms(void *user);
uint64_t repl__posix_seed(void);
void repl__posix_describe(int os_errno, char *text, size_t capacity);

#endif
