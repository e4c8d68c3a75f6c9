/* Classic members in a consumer group, and the conversion of a group from one type to the other.
 * They let an application change protocols one process at a time. */
#ifndef REPL_COORDINATOR_GROUP_MIXED_H
#define REPL_COORDINATOR_GROUP_MIXED_H

#include "coordinator/group/group.h"

/* Each answers the request unless it returns an error. With needs_id, a dynamic member that has no
 * id is only given one. */
int16_t repl__mixed_join(repl__request *request, repl__group *group,
                         const repl__member_value *offered, bool needs_id);
int16_t repl__mixed_sync(repl__request *request, repl__group_member *member);
int16_t repl__mixed_heartbeat(repl__group_member *member);

/* Makes a classic group a consumer group. *obstacle is set if the group does not allow that. */
int16_t repl__mixed_upgrade(repl__group *group, const char **obstacle);
/* Makes it a classic group without those marked is_leaving, if only classic members would stay. */
bool repl__mixed_try_downgrade(repl__group *group);

#endif
