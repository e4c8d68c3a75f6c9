/* Files in a node's data directory, one for each deleted topic that the tier may still hold. They
 * carry the decision over a restart while the store cannot be reached. */
#ifndef REPL_TIER_PURGE_NOTES_H
#define REPL_TIER_PURGE_NOTES_H

#include <librepl/tier.h>

#include "base/engine.h"

typedef enum repl__note_action {
    REPL__NOTE_PUT,
    REPL__NOTE_REMOVE,
    REPL__NOTES_READ
} repl__note_action;

typedef struct repl__note_job repl__note_job;

/* Starts the job if *job is NULL, and gives REPL_EAGAIN until waiter has been posted; with any
 * other result *job is NULL again. To read, topic is NULL, and found is given a repl_tier_partition
 * for each note. */
int repl__notes_run(repl__note_job **job, repl_engine *engine, const char *directory,
                    repl__note_action action, const repl_tier_partition *topic, repl__buffer *found,
                    repl__task *waiter, repl_error *err);
/* The job still runs to its end. */
void repl__notes_stop(repl__note_job **job);

#endif
