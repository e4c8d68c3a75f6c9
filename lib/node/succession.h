/* What a follower concludes when it loses a leader, and when it meets the next. */
#ifndef REPL_NODE_SUCCESSION_H
#define REPL_NODE_SUCCESSION_H

#include "broker/broker.h"
#include "node/leader_image.h"
#include "quorum/observer.h"

typedef enum repl__succession {
    REPL__LEADER_CONTINUES,   /* Its log leads through the image that the follower has. */
    REPL__LEADER_IS_BEHIND,   /* It has forgotten something. */
    REPL__LEADER_IS_UNRELATED /* It was promoted, or nothing can be proved. */
} repl__succession;

/* The observer has read the leader's whole log, with the known image as its landmark. A leader that
 * was refused before must prove itself. */
repl__succession repl__judge_leader(const repl__leader_image *known, int32_t node_id,
                                    const repl_observer *observer, bool was_refused);

/* Deals with the logs that the image lacks, while none is placed. A topic that only `before` has
 * was deleted, so give that only if the image continues it. The others are kept. */
int repl__settle_leftovers(repl__broker *broker, const repl_meta_image *before,
                           const repl_meta_image *image, repl_error *err);

/* Before the image is applied: sets aside the kept logs whose name it gives to a new topic. Clears
 * *has_more if no other is kept. */
int repl__make_way_for_topics(repl__broker *broker, const repl_meta_image *image, bool *has_more,
                              repl_error *err);

/* By the broker's image, and under this session's registration. An earlier one says nothing, since
 * registering takes the broker out of the ISRs. */
bool repl__is_in_every_isr(const repl__broker *broker);

/* For an observer that has just stopped: whether the leader went away, and until then counted on
 * this broker for every commit. */
bool repl__was_in_sync_to_the_end(repl__broker *broker, const repl_observer *observer);

#endif
