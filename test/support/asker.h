/* A Fetch client for tests, which sends exactly what it is told to a repl_fetch_channel. Its own
 * memory is not the world's.
 *
 * A topic is given as a label. Its id is made from the whole label and its name ends at any '#',
 * so "t#2" is topic "t" created again. */
#ifndef TEST_SUPPORT_ASKER_H
#define TEST_SUPPORT_ASKER_H

#include <librepl/fetch.h>

#include "protocol/fetch.h"
#include "support/world.h"

typedef struct asker {
    /* These go into each request. The session id and epoch follow the responses. */
    int16_t version;
    int32_t replica_id, throttle_ms;
    repl__fetch_request request;
    repl__fetch_response response; /* The latest. */
    repl_fetch_channel *channel;
    repl_output *output;
    /* Private. */
    repl_engine *own_engine;
    repl__arena request_arena, response_arena;
    repl__buffer request_frame, response_frame, summary;
    repl__fetch_request_partition *partitions;
    size_t capacity;
} asker;

repl_uuid asker_topic_id(const char *label);

/* It starts at version 18, opening a session, with no wait and large limits. One with a replica id
 * is a peer. */
asker *asker_new(world *w, repl_fetch_cache *cache, int32_t replica_id);
void asker_free(asker *a);

/* For the next request. The result may be changed until another partition is wanted. */
repl__fetch_request_partition *asker_want(asker *a, const char *label, int32_t index,
                                          int64_t offset);
void asker_forget(asker *a, const char *label, int32_t index);
/* The next request's frame, for a test that sends it itself. */
const repl__buffer *asker_frame(asker *a);
/* Both return whether the response has come, and then read it. */
bool asker_send(asker *a);
bool asker_poll(asker *a);
/* Sends, and returns the summary of the response, or "waiting". */
const char *asker_fetch(asker *a);
/* The same for a request that was waiting. */
const char *asker_outcome(asker *a);

#define FETCHES(a, expected) ck_assert_str_eq(asker_fetch(a), expected)
#define RECEIVES(a, expected) ck_assert_str_eq(asker_outcome(a), expected)

/* The response's partitions in order, each as "t-0" followed by "[4,7)" for the offsets of its
 * records, "!6" for an error, "~2@10" for a diverging epoch and end, or ">3" for a preferred
 * replica. A top-level error is "!70" alone. */
const char *asker_summary(asker *a);
/* Fails the test if the response lacks it. */
const repl__fetch_response_partition *asker_result(const asker *a, const char *label,
                                                   int32_t index);

#endif
