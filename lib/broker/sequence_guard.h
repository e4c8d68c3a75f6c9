/* A log takes any sequence from a producer that it does not know. If that producer's first batch is
 * turned away, the next one in flight would be stored ahead of the retry. So a node remembers each
 * first batch until one is stored, and refuses later sequences meanwhile, as the log would. */
#ifndef REPL_BROKER_SEQUENCE_GUARD_H
#define REPL_BROKER_SEQUENCE_GUARD_H

#include "base/engine.h"
#include "base/table.h"
#include "protocol/codec.h"

typedef struct repl__sequence_guard {
    repl_engine *engine;
    repl__table table;
    repl__link oldest_first;
} repl__sequence_guard;

/* A partition as a request names it, since the node may not know it yet. */
typedef struct repl__batch_target {
    repl__bytes topic; /* The name or the id. */
    int32_t index;
} repl__batch_target;

void repl__sequence_guard_init(repl__sequence_guard *self, repl_engine *engine);
void repl__sequence_guard_release(repl__sequence_guard *self);
/* For a batch whose producer the log does not know. REPL_EREJECTED if it would overtake an earlier
 * one, or REPL_ENOMEM. */
int repl__sequence_guard_admit(repl__sequence_guard *self, repl__batch_target target,
                               const uint8_t *batch);
/* The batch is stored, so the log checks its producer's sequences from now on. */
void repl__sequence_guard_forget(repl__sequence_guard *self, repl__batch_target target,
                                 const uint8_t *batch);

#endif
