/* A compacted log on an in-memory disk, written and read as short text. */
#ifndef TEST_UNIT_COMPACTION_FIXTURE_H
#define TEST_UNIT_COMPACTION_FIXTURE_H

#include <librepl/repl.h>

#include "support/test.h"
#include "support/world.h"

#define LOG_DIR "/data/topic-0"
#define DAY_MS 86400000
#define MOST_PRODUCERS 8

typedef struct fixture {
    world *world;
    repl_log *log;
    int codec;
    int32_t sequences[MOST_PRODUCERS];
    char text[8192];
} fixture;

/* Any dirty byte makes a round due, and no timer starts one. */
fixture *fixture_new(uint64_t seed, uint32_t env_flags);
void fixture_free(fixture *f);
/* Configures a new engine and opens the log. */
void open_log(fixture *f);
void close_log(fixture *f);

/* Appends the steps, which are separated by spaces:
 *   a=1,b=2,c    one batch; c is a tombstone
 *   3:a=1        from idempotent producer 3
 *   3(a=1        in a transaction of producer 3
 *   3)  3!       its commit marker, and its abort marker
 *   |            a new segment */
void write_steps(fixture *f, const char *steps);
void compact(fixture *f);
/* With host jobs. False if none was ready. */
bool run_one_job(fixture *f);
/* The stored batches. A record is "OFFSET:key=value" or "OFFSET:key", a marker "OFFSET)" or
 * "OFFSET!", and an empty batch "OFFSET:-". A batch with a delete horizon ends in "*". */
const char *stored(fixture *f);
/* The records that a read_committed reader gets, in the same form. */
const char *committed(fixture *f);
/* Verifying finds no damage, and no file of an unfinished compaction is left. */
void expect_sound(fixture *f);

#endif
