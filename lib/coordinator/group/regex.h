/* The patterns that a consumer group's members subscribe with, and the topics that they match.
 * Matching may take many turns. Its result is written at a heartbeat of a member with the pattern,
 * and has only the topics which that member may describe. */
#ifndef REPL_COORDINATOR_GROUP_REGEX_H
#define REPL_COORDINATOR_GROUP_REGEX_H

#include "coordinator/group/group.h"

typedef struct repl__regex {
    repl__named text;
    repl__group *group;
    repl__regex_value *value;          /* As written, with its topics sorted; or NULL. */
    struct repl__regex_search *search; /* NULL unless one is running or has a result. */
    uint64_t topics_version;           /* The node's, when the last search began. */
    int64_t searched_ms;
} repl__regex;

/* Empty until the pattern is resolved. */
repl__span_array repl__regex_topics(const repl__group *group, repl__span text);
/* False without memory. */
bool repl__regex_replay(repl__group *group, repl__span text, const repl__regex_value *value);
void repl__regex_free(repl__regex *regex);
/* Puts a tombstone for each pattern that no member has. */
void repl__regex_put_unused(repl__group *group);
/* Searches if that is due, and writes a result that is ready. If it differs from the last, the
 * group's epoch rises, unless it has since `epoch_before`. */
int16_t repl__regex_refresh(repl__group *group, repl__span text, const repl__request *request,
                            int32_t epoch_before);

#endif
