/* Preloaded into repld, it makes a tier in a directory hang as a lost network file system does:
 * opening a file that is to become an object never returns. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int open(const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    mode_t mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
    va_end(args);
    if (strstr(path, "/hung-tier/") && strstr(path, ".log.tmp")) {
        (void)fputs("a put hangs\n", stderr);
        for (;;)
            pause();
    }
    return openat(AT_FDCWD, path, flags, mode);
}
