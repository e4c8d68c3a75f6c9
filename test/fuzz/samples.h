/* Well-formed data for seeds, made by the library's own writers. */
#ifndef TEST_FUZZ_SAMPLES_H
#define TEST_FUZZ_SAMPLES_H

#include "fuzz/harness.h"
#include "protocol/frame.h"

#define SAMPLE_TOPIC "t"

/* Appends a batch of three records, one with a header and one a tombstone. With a producer id of
 * 0 or more it is that producer's first in a transaction. */
void sample_batch(const world *w, int codec, int64_t producer_id, repl__buffer *out);

/* A standalone node in /data that leads two partitions of SAMPLE_TOPIC. */
repl_node *sample_leader(const world *w);

/* Every API that the library can read. */
extern const repl__api *const sample_apis[];
extern const size_t sample_api_count;

/* A message in which each array has one item, each name is SAMPLE_TOPIC, each record set is
 * `records`, and each number has its default. */
void *sample_message(const repl__layout *layout, repl__arena *arena, const repl__buffer *records);

#endif
