/* Ending a transaction whose own marker will never come to this copy of a log. */
#ifndef REPL_LOG_ABORT_MARKER_H
#define REPL_LOG_ABORT_MARKER_H

#include "log/epochs.h"
#include "log/log.h"
#include "log/producers.h"
#include "record/control.h"

/* Fills REPL__MARKER_BYTES with a batch to replicate at that offset. */
static inline void repl__log_draft_abort(const repl_log *log, const repl__producer *producer,
                                         int64_t offset, uint8_t *marker)
{
    repl__marker_write(marker, producer->id, producer->epoch, false,
                       REPL__MAX(producer->coordinator_epoch, 0), producer->last_timestamp);
    repl__batch_stamp(marker, offset, repl__epochs_newest(repl__log_epochs(log)));
}

#endif
