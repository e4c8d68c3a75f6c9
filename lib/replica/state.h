/* The structures that the files of lib/replica share.
 *
 * A replica reacts to its log, its tier and its timer in one place, repl__replica_review, which
 * runs from a task and is safe to run at any time. */
#ifndef REPL_REPLICA_STATE_H
#define REPL_REPLICA_STATE_H

#include "base/kafka_errors.h"
#include "base/pacing.h"
#include "base/table.h"
#include "fetch/cache.h"
#include "fetch/handler.h"
#include "log/epochs.h"
#include "log/log.h"
#include "log/producers.h"
#include "net/address.h"
#include "net/client.h"
#include "net/offset_lookup.h"
#include "replica/replica.h"
#include "tier/replicated.h"

/* A time that no allowance reaches back to, and that is safe to subtract. */
#define REPL__LONG_AGO_MS (INT64_MIN / 4)
#define REPL__FIRST_BACKOFF_MS 50
#define REPL__DEBUGGING_REPLICA_ID (-2)
/* A follower gives this as its log start while it fetches only to compare. A librepl leader then
 * does not take the fetch offset for records that the two have in common. */
#define REPL__COMPARING_LOG_START (-2)

/* A leader tells its followers of a start that nobody decided as a number below -1, to which no
 * follower raises its own. This converts both ways. */
static inline int64_t repl__flip_inferred_start(int64_t offset)
{
    return -1 - offset;
}
/* Its answer to such a fetch, if the offset is in range but no batch lies at or after it. */
#define REPL__NO_BATCH_TO_COMPARE KAFKA_POSITION_OUT_OF_RANGE
#define REPL__MIRROR_ADVICE "Nothing was cut. To copy the source as it is, start another mirror"

typedef struct repl__fetcher repl__fetcher;

typedef struct repl__peer {
    repl__table_node node;
    int32_t id;
    repl__address address; /* A port of 0 means unknown. */
    char rack[256];
    int64_t broker_epoch;
    bool described, fenced, shutting_down;
    repl__fetcher *follower_fetcher, *mirror_fetcher;
} repl__peer;

struct repl__replicas {
    repl_engine *engine;
    const repl__node_settings *settings; /* May be NULL. */
    bool is_standalone, accepts_loss;
    bool durable_by_default;
    repl__replica_hooks hooks;
    repl_fetch_cache *cache;
    repl_tier *tier;
    repl__link replicas;
    repl__table peers;
    int64_t broker_epoch;
    repl__rate leader_rate, follower_rate;
    repl__task doubt;
    repl__timer summary; /* Armed while notes are being left out. */
    int64_t burst_start_ms;
    uint64_t notes_in_burst;
    repl_fetch_aborted *aborted; /* Of the read in progress. */
    size_t aborted_count, aborted_capacity;
    repl__replica_counters counters;
};

/* One of a partition's replicas. All but id and in_isr is a leader's knowledge of a follower. */
typedef struct repl__assigned_replica {
    int32_t id;
    bool in_isr;
    bool proposed; /* In the ISR that is being proposed. */
    int64_t end_offset, start_offset, broker_epoch;
    int64_t fetched_ms, caught_up_ms;
    int64_t leader_end_at_fetch;
} repl__assigned_replica;

typedef enum repl__proposal_state {
    REPL__PROPOSAL_NONE,
    REPL__PROPOSAL_DUE,  /* To be announced, at not_before_ms. */
    REPL__PROPOSAL_SENT, /* It awaits its verdict. */
    REPL__PROPOSAL_STUCK /* Only new metadata can tell what became of it. */
} repl__proposal_state;

typedef struct repl__leading {
    int64_t epoch_start_offset; /* -1 until the log has taken the epoch. */
    int64_t not_before_ms;
    repl__isr_member *proposal; /* Room for every member. */
    size_t proposal_count;
    repl__proposal_state proposal_state;
    uint32_t failures;
} repl__leading;

typedef enum repl__follow_phase {
    REPL__FOLLOW_IDLE,
    REPL__FOLLOW_FETCHING,
    REPL__FOLLOW_COMPARING,     /* Fetching a batch that it has, which should come at once. */
    REPL__FOLLOW_SYNCING,       /* Its fetcher's next request waits for the sync. */
    REPL__FOLLOW_AWAITING_SYNC, /* The other partitions are fetched meanwhile. */
    REPL__FOLLOW_AWAITING_LOG,
    REPL__FOLLOW_BACKING_OFF,
    /* The steps that find where to go on from: see out_of_range.c. */
    REPL__FOLLOW_CHECKING_END,
    REPL__FOLLOW_ASKING_END,
    REPL__FOLLOW_ASKING_START,
    REPL__FOLLOW_ASKING_LOCAL_START,
    REPL__FOLLOW_ASKING_FIRST_PENDING,
    REPL__FOLLOW_ASKING_EPOCHS,
    REPL__FOLLOW_DOWNLOADING,
    REPL__FOLLOW_ASKING_EPOCH_END,
    REPL__FOLLOW_REBUILDING
} repl__follow_phase;

/* See proof.c. */
typedef struct repl__proof {
    bool done;  /* The source has the log's last batch, or nothing to compare it with. */
    bool waits; /* The source has answered without the batch. */
    int64_t waiting_since_ms;
    /* A search has [low, differs_at) left to examine. differs_at is -1 if there is no search. */
    int64_t low, differs_at;
    int64_t same_below; /* The end of the last batch that it found the same, or -1. */
} repl__proof;

/* See marker_search.c. */
typedef struct repl__marker_search {
    repl__buffer held; /* Fetched records that wait for the outcome. */
    int64_t held_offset, held_watermark;
    repl__producer *doubted; /* Copies of those whose transactions the source has yet to show. */
    size_t doubted_count, doubted_capacity;
    int64_t offset; /* What to fetch next. */
    bool is_done;   /* The held records are being stored. */
} repl__marker_search;

typedef struct repl__following {
    repl__fetcher *fetcher;
    repl__link queue; /* In one of the fetcher's lists. */
    repl__follow_phase phase;
    uint32_t failures;
    int refusal; /* Of the last fetch. */
    repl__proof proof;
    /* From the assignment. */
    /* The leader's, as last reported; -1 if never. */
    int64_t leader_watermark, leader_start_offset;
    bool leader_start_is_inferred;
    bool offsets_unapplied; /* Those two came with a result that could not be used. */
    int64_t committed;      /* A watermark that the leader has reached on this connection, or 0. */
    bool sent_to_tier;
    bool has_matched; /* In this term, the leader has accepted the log's end. */
    /* An offset inside the leader's first batch, or 0. The empty log has gone back to where that
     * batch begins, which the leader would call out of range, so this is asked for instead. A
     * mirror crosses a gap in the same way. */
    int64_t straddled_offset;
    int64_t resume_offset;
    repl__offset_question question;
    repl__epochs leader_epochs; /* Those that ASKING_EPOCHS has learned so far. */
    int64_t oldest_epoch_start; /* Of the last one that it asked about. */
    repl__tier_plan plan;
    /* A mirror's. */
    bool has_asked_tier, has_resumed; /* For what the tier has past the log's end. */
    bool omits_epoch;                 /* The source has forgotten the log's last one. */
    int64_t recorded_gap_end;
    repl__marker_search marker_search;
} repl__following;

struct repl__replica {
    repl__replicas *set;
    repl__link link;
    repl_log *log;
    const repl__log_offsets *offsets;
    repl_tier_log *tier;
    repl_fetch_partition *served;
    const char *topic;
    repl_uuid topic_id;
    int32_t index;
    void *user;

    repl__role role;
    int32_t leader_id, leader_epoch, partition_epoch;
    bool leader_throttled, follower_throttled, fetches_by_name;
    repl__assigned_replica *members;
    size_t member_count;
    repl__leading lead;
    repl__following follow;

    repl__link acks;  /* Operations that wait for the watermark, lowest target first. */
    repl__link waits; /* All other operations. */
    repl__log_watcher watcher;
    repl__task review;
    repl__timer timer;
    int64_t sync_asked_end; /* The log's end when it was last asked to sync. */
    bool offline, read_pending;
    /* It was up to date when its last term ended, and has not yet taken its new leader's start. */
    bool knows_start;
    bool has_begun;          /* Its source has had it, so what expires there now is missed. */
    int64_t counted_gap_end; /* A mirror's missed offsets below it are in the counter. */
    bool log_was_ready;      /* The log has said READY since it last said REPL_EAGAIN. */
    bool stopped, stop_unreported;
    char *fault;
    int64_t complained_ms;
};

/* The connection to one leader. */
struct repl__fetcher {
    repl__replicas *set;
    repl__peer *peer;
    bool mirrors;
    repl__client *client; /* NULL while the peer has no address. */
    repl_fetch_handler *handler;
    size_t replica_count;
    size_t returning_count; /* Replicas that will be wanted again in a moment. */
    int64_t brief_until_ms; /* See repl__fetcher_expect_news. */
    repl__retry retry;
    uint32_t connection;    /* The one that the replicas' proofs are about. */
    bool round_had_records; /* For any partition. */
    repl__call fetch;
    repl__offset_lookup list_offsets, epoch_end;
    repl__task start;
    repl__timer pause;
    repl__link syncing; /* Replicas that the next request waits for, until patience fires. */
    repl__timer patience;
    /* Records that are stored in the next turn, once the request for those after them has left. Its
     * user is NULL if there are none. */
    repl_fetch_handler_result deferred;
    repl__task store_deferred;
    repl__link unconfirmed, confirming; /* See repl__follower_take_result. */
    repl_fetch_handler_stats counted;
};

static inline repl_engine *repl__replica_engine(const repl__replica *replica)
{
    return replica->set->engine;
}

static inline int32_t repl__own_id(const repl__replicas *set)
{
    return (int32_t)repl__node_setting(set->engine, set->settings, REPL__NODE_ID);
}

static inline bool repl__commits_durably(const repl__replicas *set)
{
    return repl__setting(set->engine, REPL__COMMIT_SYNC) &&
           (set->durable_by_default || repl__setting_was_set(set->engine, REPL__COMMIT_SYNC));
}

/* The end of the records that this replica may vouch for. */
static inline int64_t repl__replica_vouched_end(const repl__replica *replica)
{
    return repl__commits_durably(replica->set) ? replica->offsets->durable : replica->offsets->end;
}

static inline repl__replica *repl__queued_replica(repl__link *link)
{
    return REPL__OWNER(link, repl__replica, follow.queue);
}

/* set.c */

/* Whether to print one partition's routine note. A failover would bring one from each. */
bool repl__replicas_admit_note(repl__replicas *set);
repl__peer *repl__peer_find(const repl__replicas *set, int32_t id);
/* Makes it if need be; NULL if memory ran out. */
repl__peer *repl__peer_take(repl__replicas *set, int32_t id);

/* replica.c */

void repl__replica_review_soon(repl__replica *replica);
/* Starts a sync, if one is needed before the replica may vouch for its whole log. */
int repl__replica_sync(repl__replica *replica, repl_error *err);
/* A message that starts with the partition's name. */
void repl__replica_say(const repl__replica *replica, int level, const char *format, ...)
    REPL__PRINTF(3, 4);
/* Whether to report a fault that may recur on every try. True at most once a minute. */
bool repl__replica_may_complain(repl__replica *replica);
/* The wire error for a request that names this leader epoch (or -1), or NONE. */
int16_t repl__replica_refusal(const repl__replica *replica, int32_t leader_epoch,
                              bool follower_may_answer);

/* leader.c */

repl__assigned_replica *repl__assigned_replica_find(const repl__replica *replica, int32_t id);
repl__assigned_replica repl__assigned_replica_unknown(int32_t id);
size_t repl__leader_isr_count(const repl__replica *replica, bool with_proposed);
size_t repl__leader_min_isr(const repl__replica *replica);
/* Counts and logs how the ISR of the next members differs. An assignment may bring the change
 * before the verdict does, and the controller also makes changes of its own. */
void repl__leader_report_moves(repl__replica *replica, const repl__assigned_replica *next,
                               size_t count);
/* Gives the log the leader epoch, unless it has it. */
int repl__leader_open_epoch(repl__replica *replica, repl_error *err);
void repl__leader_note_fetch(repl__replica *replica, repl__assigned_replica *member,
                             const repl_fetch_query *query);
void repl__leader_note_current(repl__replica *replica, int32_t id, int64_t time_ms);
void repl__leader_raise_watermark(repl__replica *replica);
int64_t repl__leader_low_watermark(const repl__replica *replica);
void repl__leader_review(repl__replica *replica);

/* serve.c */

repl__fetch_source repl__replicas_fetch_source(repl__replicas *set);

/* ops.c and offsets.c */

enum {
    REPL__OP_ACKS,
    REPL__OP_AGAIN,
    REPL__OP_DELETE,
    REPL__OP_LOOKUP
};

void repl__op_begin(repl__replica_op *op);
/* Both return what the call that started the operation should. */
bool repl__op_complete(repl__replica_op *op, int16_t kafka_code);
bool repl__op_wait(repl__replica *replica, repl__replica_op *op, int kind);
/* Completes the operations that need wait no longer. */
void repl__ops_review(repl__replica *replica);
void repl__ops_fail(repl__replica *replica, int16_t kafka_code);
/* False if it must go on waiting. */
bool repl__offsets_look_up(repl__replica *replica, repl__replica_op *op);

/* fetcher.c */

/* Returns a reference to the fetcher for this leader and role. */
int repl__fetcher_take(repl__replicas *set, int32_t leader_id, bool mirrors, repl__fetcher **out,
                       repl_error *err);
void repl__fetcher_drop(repl__fetcher *fetcher);
/* The peer's address has changed. Accepts NULL. */
void repl__fetcher_redial(repl__fetcher *fetcher);
/* There may be something new to fetch or to ask. */
void repl__fetcher_wake(repl__fetcher *fetcher);
/* A sync is about to give it something to report, which a long poll would hold back. */
void repl__fetcher_expect_news(repl__fetcher *fetcher);

/* A new leader's watermark may be below one that its predecessor has shown to consumers. */
static inline bool repl__replica_is_unsettled(const repl__replica *replica)
{
    return replica->role == REPL__ROLE_LEADER &&
           replica->offsets->watermark < replica->lead.epoch_start_offset;
}

/* follower.c */

/* Takes over the reference to fetcher, and starts afresh. Both may be NULL. */
void repl__follower_restart(repl__replica *replica, repl__fetcher *fetcher);
/* The source may be another process than before. */
void repl__follower_reconnected(repl__replica *replica);
void repl__follower_enter(repl__replica *replica, repl__follow_phase phase);
void repl__follower_review(repl__replica *replica);
void repl__follower_take_result(repl__replica *replica, const repl_fetch_handler_result *result);
/* If the replica is far behind, asks for what follows these records and returns true. The result
 * must then be taken before the next response. */
bool repl__follower_ask_ahead(repl__replica *replica, const repl_fetch_handler_result *result);
/* Stores what follows the log's end, now that the two are known to match. */
void repl__follower_take_records(repl__replica *replica, const repl_fetch_handler_result *result);
/* A response has left the partition out, so the offsets that were set aside still hold. */
void repl__follower_take_silence(repl__replica *replica);
void repl__follower_back_off(repl__replica *replica);
/* Backs off from an error that the leader gave. */
void repl__follower_refused(repl__replica *replica, int kafka_code);
/* Goes on after a call that changes the log: fetches, waits, backs off or stops. */
void repl__follower_proceed(repl__replica *replica, int rc, const repl_error *cause);
int32_t repl__follower_last_epoch(const repl__replica *replica);
int64_t repl__follower_lag(const repl__replica *replica);

/* mirror.c */

/* Returns whether it began to ask the tier what an empty log had. */
bool repl__mirror_resume_empty(repl__replica *replica);
/* The phase is DOWNLOADING, and there may be news. */
void repl__mirror_resume(repl__replica *replica);
/* The source starts above the log's end. False if the log is new, and should just begin there. */
bool repl__mirror_cross_gap(repl__replica *replica, int64_t source_start);
/* Counts the offsets from the log's end to gap_end as missed, each once. */
void repl__mirror_count_gap(repl__replica *replica, int64_t gap_end);
/* Call it before the first records after a gap are stored. */
int repl__mirror_close_gap(repl__replica *replica, const repl_fetch_handler_result *result,
                           repl_error *err);
void repl__mirror_diverge(repl__replica *replica, int32_t source_epoch, int64_t source_end);

/* marker_search.c */

/* Call it before a mirror stores records. If the search then runs, it has taken them, and passes
 * them to repl__follower_take_records when it ends. */
int repl__marker_search_begin(repl__replica *replica, const repl_fetch_handler_result *result,
                              repl_error *err);
void repl__marker_search_take_result(repl__replica *replica,
                                     const repl_fetch_handler_result *result);
/* Call it when the source may be another, whose log says nothing about the held records. */
void repl__marker_search_drop(repl__replica *replica);

static inline bool repl__marker_search_runs(const repl__replica *replica)
{
    return replica->follow.marker_search.held.length > 0;
}

/* proof.c */

void repl__proof_reset(repl__replica *replica);
/* Call it before a fetch: a log with no local record needs no proof. */
void repl__proof_begin(repl__replica *replica);
/* What to fetch until the proof is done, and the last fetched epoch to name. */
int64_t repl__proof_offset(const repl__replica *replica);
int32_t repl__proof_epoch(const repl__replica *replica);
void repl__proof_take_records(repl__replica *replica, const repl_fetch_handler_result *result);
/* The source's answer had no batch. */
void repl__proof_take_silence(repl__replica *replica);
/* Whether the wire error says that the source has no batch there to compare. */
bool repl__proof_is_spared_by(const repl__replica *replica, int kafka_code);
/* Goes on without that batch. */
void repl__proof_waive(repl__replica *replica);

/* cut.c */

/* Cuts the log and goes on, or stops because the leader is the damaged one. */
void repl__follower_cut(repl__replica *replica, int64_t offset);
/* Makes the cuts that a leader could not ask for. Returns whether there was one. */
bool repl__cut_before_fetching(repl__replica *replica);
/* The leader has another batch of the same epoch there. Returns whether the follower stopped. */
bool repl__cut_refuse_reused_epoch(repl__replica *replica, int64_t offset);
/* Call it before the log gives up what lies below the leader's start. REPL_EAGAIN while those
 * records are being kept. */
int repl__cut_check_start(repl__replica *replica, repl_error *err);
/* Before a change of role: from where on a cut in the next term need keep nothing. */
int64_t repl__cut_first_uncommitted(const repl__replica *replica, const repl__assignment *next);

/* out_of_range.c */

/* The leader has answered OFFSET_OUT_OF_RANGE, or with sent_to_tier that the offset has moved. */
void repl__out_of_range_start(repl__replica *replica, bool sent_to_tier);
/* Asks whether the source ends before the log does. */
void repl__out_of_range_check_end(repl__replica *replica);
/* Readies the fetcher's two kinds of question. */
void repl__out_of_range_init(repl__fetcher *fetcher);
/* Returns whether it began again, because the leader cannot vouch for the log. */
bool repl__out_of_range_unproven(repl__replica *replica);
void repl__out_of_range_review(repl__replica *replica);

#endif
