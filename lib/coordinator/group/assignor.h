/* The assignors of the consumer protocol. Clients accept any valid result, so these keep to what
 * Kafka's promise, and not to the very partitions that those choose. */
#ifndef REPL_COORDINATOR_GROUP_ASSIGNOR_H
#define REPL_COORDINATOR_GROUP_ASSIGNOR_H

#include "coordinator/group/group.h"

typedef enum repl__assignor {
    /* Evens out the members' counts over all topics, and moves as few partitions as it can. */
    REPL__ASSIGNOR_UNIFORM,
    /* Cuts each topic into runs, so that topics of one size line up. */
    REPL__ASSIGNOR_RANGE
} repl__assignor;

const char *repl__assignor_name(repl__assignor assignor);
bool repl__assignor_is_offered(const repl_engine *engine, repl__span name);
/* The one that most members name. */
repl__assignor repl__assignor_of(const repl__group *group);

typedef struct repl__member_share {
    repl__group_member *member;
    repl__partition_set partitions;
} repl__member_share;

/* One share for each member, in the arena; or NULL if that refuses. */
repl__member_share *repl__assign(const repl__group *group, repl__arena *arena);

#endif
