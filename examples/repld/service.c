#include "service.h"

#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#define SEND_TIMEOUT_SECONDS 5

/* The variable is inherited by processes whose output goes elsewhere, so it names the stream. */
bool service_has_journal(void)
{
    const char *named = getenv("JOURNAL_STREAM");
    struct stat stream;
    char own[48];
    if (!named || fstat(STDERR_FILENO, &stream))
        return false;
    (void)snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
    return strcmp(named, own) == 0;
}

int service_notify(bool may_drop, const char *format, ...)
{
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || !path[0])
        return 0;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t path_bytes = strlen(path);
    if (path[0] != '/' && path[0] != '@')
        return EAFNOSUPPORT;
    if (path_bytes >= sizeof address.sun_path)
        return ENAMETOOLONG;
    memcpy(address.sun_path, path, path_bytes);
    if (path[0] == '@')
        address.sun_path[0] = '\0';

    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    struct timeval patience = {.tv_sec = SEND_TIMEOUT_SECONDS};
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    ssize_t sent = sendto(fd, text, strlen(text), may_drop ? MSG_DONTWAIT : 0,
                          (const struct sockaddr *)&address,
                          (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path_bytes));
    int os_errno = sent < 0 ? errno : 0;
    close(fd);
    return os_errno;
}
