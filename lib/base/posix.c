/* Open file description locks and preadv2 are Linux extensions. */
#define _GNU_SOURCE
#include "base/posix.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static int status_of(int result)
{
    return result < 0 ? errno : 0;
}

static int open_retrying(const char *path, int flags, mode_t mode)
{
    int fd = -1;
    do
        fd = open(path, flags | O_CLOEXEC, mode);
    while (fd < 0 && errno == EINTR);
    return fd;
}

static int open_file(void *user, const char *path, uint32_t flags, int64_t *file)
{
    (void)user;
    /* O_NONBLOCK keeps a FIFO with a segment's name from hanging the open. */
    int mode = (flags & REPL_OPEN_WRITE ? O_RDWR : O_RDONLY) | O_NONBLOCK;
    mode |= flags & REPL_OPEN_CREATE ? O_CREAT : 0;
    mode |= flags & REPL_OPEN_TRUNCATE ? O_TRUNC : 0;
    mode |= flags & REPL_OPEN_EXCLUSIVE ? O_EXCL : 0;
    mode_t permissions = flags & REPL_OPEN_PRIVATE ? 0600 : 0666;
    int fd = open_retrying(path, mode, permissions);
    /* A file server holds a lease on it, and has now been told to let go. */
    if (fd < 0 && errno == EWOULDBLOCK)
        fd = open_retrying(path, mode & ~O_NONBLOCK, permissions);
#ifdef O_NOATIME
    /* A read after each write would update the inode each time, which costs more than the read.
     * Only the file's owner may ask this. */
    if (fd >= 0 && flags & REPL_OPEN_WRITE)
        (void)fcntl(fd, F_SETFL, O_NONBLOCK | O_NOATIME);
#endif
    *file = fd;
    return status_of(fd);
}

static int close_file(void *user, int64_t file)
{
    (void)user;
    return status_of(close((int)file));
}

static int read_at(void *user, int64_t file, uint64_t position, void *data, size_t length,
                   size_t *done)
{
    (void)user;
    ssize_t count = 0;
    do
        count = pread((int)file, data, length, (off_t)position);
    while (count < 0 && errno == EINTR);
    *done = count < 0 ? 0 : (size_t)count;
    return count < 0 ? errno : 0;
}

static int write_at(void *user, int64_t file, uint64_t position, const void *data, size_t length,
                    size_t *done)
{
    (void)user;
    ssize_t count = 0;
    do
        count = pwrite((int)file, data, length, (off_t)position);
    while (count < 0 && errno == EINTR);
    *done = count < 0 ? 0 : (size_t)count;
    return count < 0 ? errno : 0;
}

static int file_length(void *user, int64_t file, uint64_t *length_bytes)
{
    (void)user;
    struct stat status;
    if (fstat((int)file, &status) < 0)
        return errno;
    *length_bytes = (uint64_t)status.st_size;
    return 0;
}

static int truncate_file(void *user, int64_t file, uint64_t length_bytes)
{
    (void)user;
    int error = 0;
    do
        error = status_of(ftruncate((int)file, (off_t)length_bytes));
    while (error == EINTR);
    return error;
}

static int sync_file(void *user, int64_t file)
{
    (void)user;
    return status_of(fdatasync((int)file));
}

static int lock_file(void *user, int64_t file)
{
    (void)user;
    /* This kind conflicts with the JVM's lock, and also with a second engine in this process. */
#ifdef F_OFD_SETLK
    int command = F_OFD_SETLK;
#else
    int command = F_SETLK;
#endif
    bool reads_only = (fcntl((int)file, F_GETFL) & O_ACCMODE) == O_RDONLY;
    struct flock lock = {.l_type = reads_only ? F_RDLCK : F_WRLCK, .l_whence = SEEK_SET};
    int error = status_of(fcntl((int)file, command, &lock));
    return error == EACCES ? EAGAIN : error;
}

static uint32_t kind_of(mode_t mode)
{
    if (S_ISREG(mode))
        return REPL_FILE_REGULAR;
    return S_ISDIR(mode) ? REPL_FILE_DIRECTORY : REPL_FILE_OTHER;
}

static int64_t milliseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static int stat_path(void *user, const char *path, repl_file_info *info)
{
    (void)user;
    struct stat status;
    if (stat(path, &status) < 0)
        return errno;
    info->kind = kind_of(status.st_mode);
    info->length_bytes = (uint64_t)status.st_size;
    info->modified_ms = milliseconds(status.st_mtim);
    return 0;
}

static int set_modified(void *user, const char *path, int64_t modified_ms)
{
    (void)user;
    int64_t ms = modified_ms < 0 ? 0 : modified_ms;
    struct timespec times[2] = {
        {.tv_nsec = UTIME_OMIT},
        {.tv_sec = (time_t)(ms / 1000), .tv_nsec = (long)(ms % 1000) * 1000000},
    };
    return status_of(utimensat(AT_FDCWD, path, times, 0));
}

static int rename_path(void *user, const char *old_path, const char *new_path)
{
    (void)user;
    return status_of(rename(old_path, new_path));
}

static int remove_path(void *user, const char *path)
{
    (void)user;
    return status_of(remove(path));
}

static int make_dir(void *user, const char *path)
{
    (void)user;
    return status_of(mkdir(path, 0777));
}

static uint32_t entry_kind(DIR *dir, const struct dirent *entry)
{
    if (entry->d_type == DT_REG)
        return REPL_FILE_REGULAR;
    if (entry->d_type == DT_DIR)
        return REPL_FILE_DIRECTORY;
    struct stat status;
    if (fstatat(dirfd(dir), entry->d_name, &status, 0) < 0)
        return REPL_FILE_OTHER;
    return kind_of(status.st_mode);
}

static int list_dir(void *user, const char *path, repl_list_fn visit, void *context)
{
    (void)user;
    DIR *dir = opendir(path);
    if (!dir)
        return errno;
    int error = 0;
    while (!error) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) {
            error = errno;
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            error = visit(context, entry->d_name, entry_kind(dir, entry));
    }
    (void)closedir(dir);
    return error;
}

static int sync_dir(void *user, const char *path)
{
    (void)user;
    int fd = open_retrying(path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return errno;
    int error = status_of(fsync(fd));
    (void)close(fd);
    return error;
}

static int32_t descriptor(void *user, int64_t file)
{
    (void)user;
    return (int32_t)file;
}

static int is_cached(void *user, int64_t file, uint64_t position)
{
    (void)user;
#if defined(RWF_NOWAIT) && defined(__GLIBC__)
    char byte = 0;
    struct iovec probe = {&byte, 1};
    return preadv2((int)file, &probe, 1, (off_t)position, RWF_NOWAIT) >= 0 || errno != EAGAIN;
#else
    (void)file;
    (void)position;
    return 1;
#endif
}

static uint32_t open_limit(void *user)
{
    (void)user;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return 0;
    return limit.rlim_cur > INT32_MAX ? INT32_MAX : (uint32_t)limit.rlim_cur;
}

/* Hosts copy this table, size and all, into a struct of the release that they were built for. So
 * repl_fs can never grow. */
const repl_fs *repl_fs_posix(void)
{
    static const repl_fs hooks = {
        .size = sizeof hooks,
        .open_file = open_file,
        .close_file = close_file,
        .read_at = read_at,
        .write_at = write_at,
        .file_length = file_length,
        .truncate_file = truncate_file,
        .sync_file = sync_file,
        .lock_file = lock_file,
        .stat_path = stat_path,
        .set_modified = set_modified,
        .rename_path = rename_path,
        .remove_path = remove_path,
        .make_dir = make_dir,
        .list_dir = list_dir,
        .sync_dir = sync_dir,
        .descriptor = descriptor,
        .is_cached = is_cached,
        .open_limit = open_limit,
    };
    return &hooks;
}

bool repl__posix_paths(const repl_fs *fs)
{
    return fs->open_file == open_file || fs->stat_path == stat_path ||
           fs->set_modified == set_modified || fs->rename_path == rename_path ||
           fs->remove_path == remove_path || fs->make_dir == make_dir || fs->list_dir == list_dir ||
           fs->sync_dir == sync_dir;
}

bool repl__posix_locks(const repl_fs *fs)
{
    return fs->lock_file == lock_file;
}

bool repl__posix_working_dir(char *path, size_t capacity)
{
    return getcwd(path, capacity) != NULL;
}

bool repl__posix_same_file(const char *path, const char *other_path)
{
    struct stat one;
    struct stat other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

void repl__posix_volume(const char *path, int64_t *total_bytes, int64_t *usable_bytes)
{
    struct statvfs volume;
    if (statvfs(path, &volume) != 0)
        return;
    /* Some network file systems claim more than an int64_t holds. */
    uint64_t most_blocks = INT64_MAX / (volume.f_frsize ? volume.f_frsize : 1);
    *total_bytes =
        volume.f_blocks > most_blocks ? INT64_MAX : (int64_t)(volume.f_blocks * volume.f_frsize);
    *usable_bytes =
        volume.f_bavail > most_blocks ? INT64_MAX : (int64_t)(volume.f_bavail * volume.f_frsize);
}

static void *resize(void *user, void *ptr, size_t bytes)
{
    (void)user;
    return ptr ? realloc(ptr, bytes) : malloc(bytes);
}

static void release(void *user, void *ptr)
{
    (void)user;
    free(ptr);
}

const repl_allocator *repl__posix_allocator(void)
{
    static const repl_allocator hooks = {
        .size = sizeof hooks, .resize = resize, .release = release};
    return &hooks;
}

static struct timespec read_clock(clockid_t clock)
{
    struct timespec time = {0};
    (void)clock_gettime(clock, &time);
    return time;
}

int64_t repl__posix_monotonic_ms(void *user)
{
    (void)user;
    return milliseconds(read_clock(CLOCK_MONOTONIC));
}

int64_t repl__posix_wall_ms(void *user)
{
    (void)user;
    return milliseconds(read_clock(CLOCK_REALTIME));
}

uint64_t repl__posix_seed(void)
{
    uint64_t seed = 0;
    if (getentropy(&seed, sizeof seed) == 0)
        return seed;
    struct timespec time = read_clock(CLOCK_REALTIME);
    return ((uint64_t)time.tv_sec << 30 | (uint64_t)time.tv_nsec) ^ (uint64_t)getpid() << 40;
}

void repl__posix_describe(int os_errno, char *text, size_t capacity)
{
#ifdef __GLIBC__
    char scratch[128];
    (void)snprintf(text, capacity, "%s", strerror_r(os_errno, scratch, sizeof scratch));
#else
    if (strerror_r(os_errno, text, capacity) != 0)
        (void)snprintf(text, capacity, "error %d", os_errno);
#endif
}
