/* Shared by the tests of lib/record. */
#ifndef TEST_UNIT_RECORD_FIXTURE_H
#define TEST_UNIT_RECORD_FIXTURE_H

#include "record/build.h"
#include "support/test.h"
#include "support/world.h"

#define CODEC_COUNT (REPL_CODEC_ZSTD + 1)
#define SOME_TIME 1700000000000

typedef struct fixture {
    world *world;
    repl__codecs codecs;
    repl__buffer bytes, out;
} fixture;

fixture fixture_new(void);
/* Fails the test if memory is left. */
void fixture_free(fixture *f);
/* Appends to f->bytes a batch whose record i has key "k<i>", value "value <i>" and time
 * SOME_TIME + i, and returns it. */
uint8_t *add_batch(fixture *f, int codec, int64_t base_offset, int count);
void expect_bytes(const uint8_t *data, size_t length, const char *text);
/* Walks to the end, and returns 0 or the failure. */
int walk_all(fixture *f, const uint8_t *batch);

#endif
