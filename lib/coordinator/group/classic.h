/* A classic group, whose leader, a client, makes the assignment. A rebalance collects every
 * member's JoinGroup, answers them all, and hands out what the leader's SyncGroup brings. */
#ifndef REPL_COORDINATOR_GROUP_CLASSIC_H
#define REPL_COORDINATOR_GROUP_CLASSIC_H

#include "coordinator/group/group.h"

#define REPL__CONSUMER_PROTOCOL "consumer" /* The protocol type whose bytes have a known form. */

/* Its data is NULL if the member does not offer the protocol. */
repl__bytes repl__classic_metadata(const repl__group_member *member, repl__span protocol);
/* Whether every member with the classic protocol offers one of these. */
bool repl__classic_supports(const repl__group *group, repl__group_protocol_array protocols);
/* The one that most of them prefer, among those that all offer. Null without memory. */
repl__span repl__classic_choose_protocol(const repl__group *group);
/* What a group's record says of a member. */
repl__classic_member_value repl__classic_stored_member(const repl__group_member *member,
                                                       repl__span protocol);

int repl__classic_replay(repl__group *group, const repl__classic_group_value *value,
                         repl_error *err);
/* For a group that was just replayed. */
void repl__classic_start(repl__group *group);
/* Writes the group as it is, but for a member that is about to be replaced, which may be NULL. */
int16_t repl__classic_write(const repl__group *group, const repl__group_member *replaced);

void repl__classic_renew_session(repl__group_member *member);
/* For a pending member, which has that long to join. */
void repl__classic_await_join(repl__group_member *member, int32_t session_timeout_ms);
/* Parks the request until the rebalance ends, which must have begun or be about to. */
void repl__classic_park_join(repl__group_member *member, repl__request *request);
/* Begins a rebalance, or ends the wait for joins if nobody is missing. */
void repl__classic_rebalance(repl__group *group);
/* The same after members have gone. A pending one never causes a rebalance. */
void repl__classic_members_left(repl__group *group, bool only_pending);
/* Fills in the present generation. */
void repl__classic_answer_join(const repl__group_member *member, repl__request *request,
                               bool lists_members);
/* For a member of the present generation, while no joins are being collected. */
void repl__classic_sync(repl__group_member *member, repl__request *request);

#endif
