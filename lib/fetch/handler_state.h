/* The handler's mirror of the server's session. An entry that differs from the server's copy is on
 * the dirty list, and an incremental request is built from that list alone. The mirror changes
 * when a request is built, so any doubt about delivery leads to a full request.
 *
 * A cross-check takes two rounds, neither of which waits. The probe is a full fetch outside the
 * session; whatever it shows that the session has not told is a suspect. The incremental round
 * after it must report every suspect, and one that it leaves out has drifted. Comparing in one
 * round would count each append that fell between two requests. */
#ifndef REPL_FETCH_HANDLER_STATE_H
#define REPL_FETCH_HANDLER_STATE_H

#include "base/engine.h"
#include "base/table.h"
#include "fetch/handler.h"

typedef enum repl__round_kind {
    REPL__ROUND_NONE,
    REPL__ROUND_FULL,
    REPL__ROUND_INCREMENTAL,
    REPL__ROUND_PROBE,
    REPL__ROUND_CLOSE
} repl__round_kind;

typedef struct repl__handler_entry {
    repl__table_node name_node, id_node;
    repl__link order, dirty, suspect, owed;
    void *user;
    repl_uuid topic_id;
    int64_t fetch_offset, log_start_offset;
    int64_t sent_offset;
    int64_t seen_high_watermark, seen_stable_offset, seen_log_start;
    uint64_t seen_round;
    int32_t partition, current_leader_epoch, last_fetched_epoch, max_bytes;
    bool wanted, in_session, stale, wanted_again;
    bool has_name_node, has_id_node;
    bool only_records_suspect; /* Which a spent byte budget would excuse. */
    char topic[];
} repl__handler_entry;

struct repl_fetch_handler {
    repl_engine *engine;
    repl__table by_name, by_id;
    repl__link order, dirty, suspects;
    /* Removed and set again between two requests. The server, which never saw them go, will not
     * repeat their offsets, so the handler does. */
    repl__link owed;
    size_t without_id_count;
    repl_fetch_handler_stats stats; /* Also holds the session's id and next epoch. */
    repl__round_kind in_flight;
    int16_t version;
    int32_t correlation_id;
    uint64_t round, sent_count;
    int64_t rounds_since_full;
    bool uses_ids, set_changed, must_restart, confirming, awaits_commits;
    repl__arena arena;
    repl__buffer frame;
    repl__fetch_response response;
    size_t next_topic, next_partition;
};

repl__handler_entry *repl__handler_find_name(const repl_fetch_handler *handler, repl__span topic,
                                             int32_t partition);
repl__handler_entry *repl__handler_find_id(const repl_fetch_handler *handler, const repl_uuid *id,
                                           int32_t partition);
void repl__handler_clear_results(repl_fetch_handler *handler);
void repl__handler_drop(repl_fetch_handler *handler, repl__handler_entry *item);

#endif
