/* What became of a batch that this broker stored as leader, when no acknowledgement will say.
 *
 * A new leader that lacks the batch has it cut from this log, but another replica may still hold
 * it, be elected next and commit it. So only what lies below the high watermark decides. */
#ifndef REPL_BROKER_FATE_H
#define REPL_BROKER_FATE_H

#include "log/log.h"

/* An epoch has one leader, which gives out each offset once, so this names one batch. */
typedef struct repl__stored_batch {
    int64_t first_offset, last_offset;
    int32_t leader_epoch;
} repl__stored_batch;

typedef enum repl__fate {
    REPL__FATE_OPEN, /* Ask again when the log has changed. */
    REPL__FATE_COMMITTED,
    REPL__FATE_REPLACED,
    REPL__FATE_UNKNOWABLE /* The log is out of service, or has deleted those offsets. */
} repl__fate;

repl__fate repl__fate_of(repl_log *log, const repl__stored_batch *batch, const repl_allocator *mem);

#endif
