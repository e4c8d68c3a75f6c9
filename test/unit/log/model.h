/* Runs seeded operations on a log and on a plain list of what it should hold. */
#ifndef TEST_UNIT_LOG_MODEL_H
#define TEST_UNIT_LOG_MODEL_H

#include "fixture.h"

#define MODEL_BATCHES 1024

typedef struct model_batch {
    batch_spec spec;
    bool is_marker, commits;
} model_batch;

typedef struct model_state {
    model_batch batches[MODEL_BATCHES]; /* Deleted ones too, for their producers. */
    size_t count;
    int64_t first_offset; /* Where the last reset left the log. */
    int64_t start, cursor;
} model_state;

typedef struct model {
    fixture f;
    uint64_t random;
    /* After a failed operation the log may be in either state. */
    model_state now, intended;
    int64_t durable, durable_start;
    int64_t next_tag;
    int32_t epoch;
    repl_job *held; /* It has run, and is not handed back yet. */
    bool cut_is_open;
    bool may_have_lost; /* The power went, and the model has not caught up with the log. */
} model;

model *model_new(uint64_t seed, int mode);
void model_free(model *m);
/* Opens the log. Like model_step, it passes on the library's error. */
int model_open(model *m);
int model_step(model *m);
/* A step that is sure to be an append. */
int model_append(model *m);
int model_close(model *m);
/* Compares every record, transaction, epoch and time with the model. */
void model_check(model *m);
/* Kills the process or cuts the power, opens the log again, and checks that it holds a prefix of
 * what was written and all that was promised. */
void model_crash(model *m, bool loses_power);

#endif
