/* Runs a scenario once for each of its file calls, with a fault at that call:
 *
 *     for (sweep run = {.kind = _i}; sweep_next(&run);) {
 *         ... sweep_arm(&run, w); the scenario; sweep_mend(&run); the checks ...
 *     }
 *
 * The last run is the one that the fault does not reach. */
#ifndef TEST_SUPPORT_SWEEP_H
#define TEST_SUPPORT_SWEEP_H

#include "support/world.h"

/* On a full disk, a write stores half before it fails. */
enum {
    SWEEP_EIO_ONCE,
    SWEEP_EIO_LASTING,
    SWEEP_FULL_ONCE,
    SWEEP_FULL_LASTING,
    SWEEP_FAILURES,              /* How many kinds leave the machine running. */
    SWEEP_STOP = SWEEP_FAILURES, /* As memfs_stop_at. */
    SWEEP_KINDS
};

typedef struct sweep {
    int kind;
    uint64_t nth;
    world *w;
    bool fired; /* Set by sweep_mend. */
} sweep;

/* Fails the test if the scenario had next to no file calls. */
bool sweep_next(sweep *run);
/* Also forgets the world's messages. */
void sweep_arm(sweep *run, world *w);
void sweep_mend(sweep *run);
/* Alternates between the two kinds of loss. */
memfs_loss sweep_loss(const sweep *run);

/* Fails the test, and says in which run. */
#define SWEEP_CHECK(run, condition)                                                                \
    ((condition) ? (void)0 : sweep_abort(run, #condition, __FILE__, __LINE__))
void sweep_abort(const sweep *run, const char *condition, const char *file, int line);

/* Whether the fault has fired, and the text gives its cause. */
bool sweep_explains(const sweep *run, const char *text);
/* The same of test_error, which must also name a path and have rc, the fault's code. */
bool sweep_caused(const sweep *run, int rc);
/* The same of the world's messages. */
bool sweep_reported(const sweep *run);

#endif
