/* The walk over a shard's groups that removes expired offsets, empty groups, and the offsets of
 * deleted topics. It goes on in a later turn whenever one is spent. */
#ifndef REPL_COORDINATOR_GROUP_SWEEP_H
#define REPL_COORDINATOR_GROUP_SWEEP_H

#include "coordinator/group/group.h"

void repl__sweep_init(repl__groups *groups);
/* The shard has loaded. */
void repl__sweep_start(repl__groups *groups);
void repl__sweep_stop(repl__groups *groups);
/* Makes sure of an expiry pass. A shard with no groups needs none. */
void repl__sweep_schedule(repl__groups *groups);
/* A loaded shard holds up DeleteTopics until the removal has committed, or has been refused. */
void repl__sweep_topic_deleted(repl__groups *groups, repl__span name, const repl_uuid *id);

/* Which topics a group's members subscribe to. Their offsets neither expire nor may be deleted. */
typedef struct repl__subscribed {
    const repl__group *group;
    bool is_unknown; /* Any topic may be. */
    repl__table classic_topics;
} repl__subscribed;

repl__subscribed repl__subscribed_of(const repl__group *group);
bool repl__subscribed_has(const repl__subscribed *subscribed, repl__span topic);
void repl__subscribed_release(repl__subscribed *subscribed);

#endif
