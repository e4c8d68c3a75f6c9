/* Preloaded into repld, it makes a tier in a directory hang as a lost network file system does:
 * opening a file that is to become an object never returns. */
#include <linux/fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* glibc's name for open(2) with 64-bit offsets. */
int open64(const char *path, int flags, ...);

int open64(const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    unsigned mode = flags & O_CREAT ? va_arg(args, unsigned) : 0;
    va_end(args);
    if (strstr(path, "/hung-tier/") && strstr(path, ".log.tmp")) {
        (void)fputs("a put hangs\n", stderr);
        for (;;)
            pause();
    }
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_LARGEFILE, mode);
}
