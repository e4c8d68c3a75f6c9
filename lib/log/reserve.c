/* Room on the disk for closing a tiered log's active segment. A tier takes only closed segments,
 * and nothing is deleted before the tier has it, so a full disk would otherwise stay full. */
#include "log/state.h"

#define BLOCK_BYTES 4096
#define STEP_BYTES ((uint64_t)4 * BLOCK_BYTES)
#define RESERVE_BYTES (4 * STEP_BYTES)
/* A shorter segment would free too little to be worth a reserve. */
#define LEAST_SEGMENT_BYTES (4 * RESERVE_BYTES)

static int open_reserve(const repl_log *log, uint32_t flags, char *path, repl__fd *fd,
                        uint64_t *length)
{
    int rc = repl__path(path, log->dir.path, NULL, REPL__LOG_RESERVE_FILE);
    if (!rc)
        rc = repl__fd_open(fd, log->dir.env, path, REPL_OPEN_WRITE | flags, NULL);
    return rc ? rc : repl__fd_length(fd, length, NULL);
}

/* Tried once in each segment, so that room which was just spent is not taken back. Under
 * repl.disk.max.bytes the cap is met first, and it refuses no roll. */
void repl__log_fill_reserve(repl_log *log)
{
    if (!log->retention.tiered || log->active.tip.position < LEAST_SEGMENT_BYTES ||
        log->retention.has_reserved || repl__setting(log->engine, REPL__DISK_MAX_BYTES) >= 0)
        return;
    log->retention.has_reserved = true;
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    uint64_t length = 0;
    int rc = open_reserve(log, REPL_OPEN_CREATE, path, &fd, &length);
    for (; !rc && length < RESERVE_BYTES; length += BLOCK_BYTES) {
        /* Zeros take no room on a file system that compresses. */
        uint64_t noise[BLOCK_BYTES / sizeof(uint64_t)];
        for (size_t i = 0; i < REPL__COUNT(noise); i++)
            noise[i] = repl__random(log->engine);
        rc = repl__fd_write(&fd, length, noise, sizeof noise, NULL);
    }
    repl__fd_close(&fd);
}

/* A step at a time, since appends may take what is freed. */
bool repl__log_spend_reserve(repl_log *log)
{
    if (!log->retention.tiered)
        return false;
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    uint64_t length = 0;
    bool freed = !open_reserve(log, 0, path, &fd, &length) && length &&
                 !repl__fd_truncate(&fd, length - REPL__MIN(length, STEP_BYTES), NULL);
    repl__fd_close(&fd);
    return freed;
}
