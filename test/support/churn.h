/* A seeded run of everything that can happen to a controller, with its invariants checked after
 * each step. It also follows which replica has which records, to see that no clean election loses
 * one that was committed. */
#ifndef TEST_SUPPORT_CHURN_H
#define TEST_SUPPORT_CHURN_H

#include "support/rig.h"

typedef struct churn_counts {
    uint64_t commits, elr_elections, unclean_elections, finished_moves, shutdowns;
} churn_counts;

/* The seed picks the policy. */
rig *churn_rig(uint64_t seed);
/* Bootstraps the rig, at a level that the seed picks. Adds to the counts. */
void churn(rig *r, uint64_t seed, int steps, churn_counts *counts);

#endif
