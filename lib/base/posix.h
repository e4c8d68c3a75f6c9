/* The default host services. posix.c is the only file in the library that calls the system. */
#ifndef REPL_BASE_POSIX_H
#define REPL_BASE_POSIX_H

#include <librepl/env.h>
#include <stdbool.h>

const repl_allocator *repl__posix_allocator(void);
int64_t repl__posix_monotonic_ms(void *user);
int64_t repl__posix_wall_ms(void *user);
uint64_t repl__posix_seed(void);
void repl__posix_describe(int os_errno, char *text, size_t capacity);

/* Whether the table's paths are the system's, as they are if it keeps any default hook that takes
 * one. A host that replaces them all may mean anything by a path. */
bool repl__posix_paths(const repl_fs *fs);
/* Whether the table's lock on a file that is open only for reading is known to be a shared one. */
bool repl__posix_locks(const repl_fs *fs);
bool repl__posix_working_dir(char *path, size_t capacity);
bool repl__posix_same_file(const char *path, const char *other_path);
/* The size of the file system that holds the path, and what of it an ordinary user may still fill.
 * A failure leaves both as they are. */
void repl__posix_volume(const char *path, int64_t *total_bytes, int64_t *usable_bytes);

#endif
