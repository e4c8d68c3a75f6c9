/* Reading partitions of a Kafka cluster, or of librepl nodes, in offset order. It needs no log, and
 * dials through repl_conn events. See repl_reader(3). */
#ifndef LIBREPL_READER_H
#define LIBREPL_READER_H

#include <librepl/conn.h>
#include <librepl/record.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Call repl_reader_next until it gives REPL_EAGAIN. Subject: the reader. */
#define REPL_EVENT_READER_READY 310

typedef struct repl_reader repl_reader;

/* Deliver no record of an aborted or undecided transaction. */
#define REPL_READER_COMMITTED 1
/* Where to go from an offset that the partition lacks. With either, a truncation moves the
 * position back to where the logs diverge. With neither, both are errors. */
#define REPL_READER_RESET_EARLIEST 2
#define REPL_READER_RESET_LATEST 4

/* servers is a comma-separated list of HOST:PORT. */
int repl_reader_open(repl_engine *engine, const char *servers, uint32_t flags, repl_reader **out,
                     repl_error *err);
int repl_reader_close(repl_reader *reader, repl_error *err); /* Accepts NULL. */

/* As offsets. */
#define REPL_READER_LATEST -1
#define REPL_READER_EARLIEST -2

/* REPL_EEXIST if the partition is assigned already. The others give REPL_ENOTFOUND if it is not.
 * After any of these calls, no reply that was asked for before it delivers to that partition. */
int repl_reader_assign(repl_reader *reader, const char *topic, int32_t partition, int64_t offset,
                       repl_error *err);
int repl_reader_unassign(repl_reader *reader, const char *topic, int32_t partition,
                         repl_error *err);
int repl_reader_seek(repl_reader *reader, const char *topic, int32_t partition, int64_t offset,
                     repl_error *err);
int repl_reader_pause(repl_reader *reader, const char *topic, int32_t partition, repl_error *err);
int repl_reader_resume(repl_reader *reader, const char *topic, int32_t partition, repl_error *err);

/* Offsets that are not known yet are -1. */
typedef struct repl_reader_partition {
    uint32_t size;
    int32_t partition;
    const char *topic; /* Lent until the partition is unassigned. */
    void *reserved;
    int64_t position; /* Nothing below it is delivered any more. */
    /* As the server last told them. The end is the high watermark, or with REPL_READER_COMMITTED
     * the last stable offset. */
    int64_t start_offset;
    int64_t end_offset;
} repl_reader_partition;

/* Gives the next record, lent until the next call on the reader,
 * and its partition; source may be NULL. REPL_EAGAIN if there is none now. Any other error is
 * about source, and comes again at its turn until that is sought, paused or unassigned. */
int repl_reader_next(repl_reader *reader, repl_record *record, repl_reader_partition *source,
                     repl_error *err);
/* Fills state. The result is 0; or REPL_EAGAIN, with the cause, while the partition cannot be
 * fetched and the reader keeps trying; or the error that repl_reader_next gives for it. */
int repl_reader_status(const repl_reader *reader, const char *topic, int32_t partition,
                       repl_reader_partition *state, repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
