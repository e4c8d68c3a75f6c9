/* Segments whose offsets run more than 2^31-1 past their name, which no index can express. Kafka's
 * cleaner and followers wrote them before 2.0, and a load splits them. Safe on job threads. */
#ifndef REPL_LOG_RECOVERY_SPLIT_H
#define REPL_LOG_RECOVERY_SPLIT_H

#include "log/sealed_file.h"

typedef struct repl__overflow {
    const repl__fd *fd;
    int64_t base_offset;
    uint64_t position, length; /* Of the batch in question, and of the file. */
    int64_t least_offset;      /* That this batch may hold. */
    int64_t limit;             /* The next segment's base, or INT64_MAX. */
    int64_t synced_offset;     /* -1 if it is unknown. */
    bool appended_here; /* librepl has appended to the log, and it never lets offsets overflow. */
} repl__overflow;

/* Sets *is_real if the batch overflows and fits with those after it. Otherwise its offset, which no
 * CRC covers, is just wrong. */
int repl__overflow_check(const repl__overflow *overflow, bool *is_real, repl_error *err);

#endif
