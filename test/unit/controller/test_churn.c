/* Seeded runs. support/churn.c has the invariants. */
#include <stdlib.h>

#include "support/churn.h"

static uint64_t seed_count(uint64_t usual)
{
    const char *full = getenv("FULL");
    return full && *full ? 20 * usual : usual;
}

TEST_LOOP(invariants_hold_and_no_clean_election_loses_a_committed_record, 4)
{
    churn_counts counts = {0};
    for (uint64_t seed = (uint64_t)_i; seed < seed_count(60); seed += 4) {
        rig *r = churn_rig(seed);
        churn(r, seed, 400, &counts);
        rig_free(r);
    }
    ck_assert_uint_gt(counts.commits, 100);
    ck_assert_uint_gt(counts.elr_elections, 5);
    ck_assert_uint_gt(counts.unclean_elections, 5);
    ck_assert_uint_gt(counts.finished_moves, 5);
    ck_assert_uint_gt(counts.shutdowns, 5);
}

TEST_LOOP(an_operation_that_runs_out_of_memory_changes_nothing, 5)
{
    churn_counts counts = {0};
    rig *r = churn_rig((uint64_t)_i);
    r->fails_allocations = true;
    churn(r, (uint64_t)_i, 300, &counts);
    ck_assert_uint_gt(r->failed_allocations, 500);
    rig_free(r);
}
