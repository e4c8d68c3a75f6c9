/* The restore of a whole tier. It runs outside the engine's bracket, so the disk's calls block, and
 * only those of the store give REPL_EAGAIN.
 *
 *   restore.c       the public calls, and the order of the steps
 *   choice.c        which partitions, and the description of their cluster
 *   generations.c   when a topic was made again, if the mirror was not there to see it
 *   segments.c      reads the segments; and the mirror's disk
 *   pieces.c        reads the tail objects
 *   ledger.c        holds what was read against what the mirror says it uploaded
 *   sink.c          what becomes of batches, wherever they come from
 *   transactions.c  those that are undecided at the restore point
 *   undecided.c     which those are, where only times can tell
 *   ending.c        all that is added to the records, and how a later run takes it back
 *   cluster.c       groups' offsets, settings and ACLs
 *   log.c           the segments of one partition, which is also a public call */
#ifndef REPL_INSPECT_RESTORE_STATE_H
#define REPL_INSPECT_RESTORE_STATE_H

#include <librepl/restore.h>
#include <librepl/store.h>

#include "tier/cluster_notes.h"
#include "tier/salvage.h"
#include "tier/state.h"

#define REPL__RESTORE_LANES 8
#define REPL__RESTORE_MOST_PASSES 20
#define REPL__OFFSETS_TOPIC "__consumer_offsets"

typedef struct repl__restored_part {
    repl_tier_partition name;
    repl_tier_log_info info;
    repl_log *log;          /* NULL if nothing is written. */
    repl_tier_log *remote;  /* While its segments are read. */
    repl_error *fault;      /* The first. */
    int64_t next;           /* All below it has been taken. */
    int64_t floor;          /* Records below it were deleted on purpose. */
    int64_t segments_end;   /* From there on the segments are of a history that lost. */
    int64_t tiered_end;     /* Where the segments end. */
    int64_t skipped;        /* Offsets past the segments that have no record. */
    int64_t limit;          /* It takes nothing from there on. */
    int32_t segments_epoch; /* Their last. */
    uint64_t bytes_taken;
    repl__buffer last_records; /* Those of the batch at the restore point that precede it. */
    repl__buffer reversals;    /* The int64_t offsets of commit markers that become aborts. */
    bool has_segments, has_start;
    bool is_cut;    /* It has reached the restore point. */
    bool has_ended; /* By a failure. */
    bool is_due;    /* This pass reads it. */
} repl__restored_part;

/* Where a log stopped being a true copy, and where it ended then. */
typedef struct repl__restored_end {
    repl__span topic;
    int32_t partition;
    int64_t true_end, final_end; /* final_end is -1 until the restore has finished. */
} repl__restored_end;

typedef struct repl__piece_step {
    repl__tail_piece *piece;
    repl__restored_part *part;
    int64_t time_ms; /* Never less than that of the partition's step before. */
    int64_t end;     /* A later leader's records begin here. */
    size_t serial;
} repl__piece_step;

/* One download, for the steps from first to end. */
typedef struct repl__piece_lane {
    repl__tier_call call;
    size_t first, end;
    uint32_t position, length;
} repl__piece_lane;

struct repl_restore {
    repl_tier *tier;
    repl_engine *engine;
    const repl_allocator *mem;
    repl_restore_options options;
    int64_t until_ms; /* INT64_MAX for the newest. */
    int step;
    unsigned passes;
    bool must_repeat; /* An object has gone or is damaged, and another may have its records. */
    repl_restore_info info;
    repl_error failure;
    repl__arena arena;
    repl__tier_call call;
    repl_store *store;

    repl__tail_set tails;
    /* The latest description, the one at the restore point, and the offsets. */
    repl__buffer latest_bytes, then_bytes, offsets_bytes;
    repl__cluster_note latest, then;
    int64_t offsets_until_ms;
    repl__ledger ledger;
    bool has_ledger, has_looked_again;
    bool is_formatted; /* The directory is a node's. */

    size_t dated_topics;
    int32_t dated_partitions; /* Of the next of those. */

    repl__restored_part *parts;
    size_t part_count, part_capacity;
    size_t next_part;
    repl__restored_part *reading[REPL__RESTORE_LANES];

    repl__piece_step *steps;
    size_t step_count, step_capacity, next_step;
    repl__piece_lane lanes[REPL__RESTORE_LANES];
    size_t first_lane, lane_count;
    bool lists_again, has_cluster, has_chosen, has_plan, has_judged, has_older_offsets;

    REPL__ARRAY_OF(repl__restored_end) ends;
    size_t end_capacity;
};

/* choice.c */
int repl__restore_list_tails(repl_restore *work, repl_error *err);
int repl__restore_get_piece(repl_restore *work, const repl__tail_piece *piece,
                            repl__buffer *content, repl_error *err);
/* Downloads the latest sound note from no later than that, or else the first, if there is one. */
int repl__restore_fetch_note(repl_restore *work, repl__piece_kind kind, int64_t until_ms,
                             repl__buffer *content, repl_error *err);
int repl__restore_read_cluster(repl_restore *work, repl_error *err);
int repl__restore_choose(repl_restore *work, repl_error *err);
/* With the settings that it had at the restore point. False if the tier does not describe it. */
bool repl__restore_topic(const repl_restore *work, const repl_uuid *id, repl__noted_topic *topic);
bool repl__noted_compaction(const repl__noted_topic *topic);

/* generations.c. It lowers first_seen_ms in the latest description. */
int repl__restore_date_generations(repl_restore *work, repl_error *err);

/* segments.c */
int repl__restore_segments(repl_restore *work, repl_error *err);
void repl__restore_stop_segments(repl_restore *work);
int repl__restore_from_mirror(repl_restore *work, repl_error *err);

/* pieces.c */
int repl__restore_pieces(repl_restore *work, repl_error *err);
void repl__restore_stop_pieces(repl_restore *work);
const repl__tail_series *repl__restore_series(const repl_restore *work,
                                              const repl__restored_part *part);

/* ledger.c */
/* Before the notes and the catalogs are read, so that they are at least as new. */
int repl__restore_read_ledger(repl_restore *work, repl_error *err);
/* After a whole pass. It may set must_repeat. */
int repl__restore_check_ledger(repl_restore *work, repl_error *err);

/* sink.c */
static inline bool repl__part_wants_more(const repl__restored_part *part)
{
    return part->is_due && !part->is_cut && !part->has_ended;
}

/* Takes the whole batches that lie between what it has and end_offset. */
int repl__part_take(repl_restore *work, repl__restored_part *part, const uint8_t *data,
                    size_t length, int64_t end_offset, repl_error *err);
/* The next batches begin at offset. Unless the log is given up below that, they follow a loss. */
int repl__part_skip_to(repl_restore *work, repl__restored_part *part, int64_t offset,
                       int64_t log_start, repl_error *err);
/* Keeps the first fault. Anything but damage ends the partition. */
int repl__part_fail(repl_restore *work, repl__restored_part *part, const repl_error *cause,
                    repl_error *err);

/* transactions.c */
/* Fills the reversals. */
int repl__restore_judge_transactions(repl_restore *work, repl_error *err);
int repl__restore_abort_open(repl_restore *work, repl__restored_part *part, repl_error *err);

/* ending.c */
int repl__restore_open_directory(repl_restore *work, repl_error *err);
int repl__restore_mark_end(repl_restore *work, const char *topic, int32_t partition,
                           int64_t true_end, repl_error *err);
int repl__restore_save_ends(repl_restore *work, repl_error *err);
int repl__restore_end_logs(repl_restore *work, repl_error *err);
int repl__restore_close_directory(repl_restore *work, repl_error *err);

/* cluster.c */
int repl__restore_offsets(repl_restore *work, repl_error *err);
int repl__restore_write_cluster(repl_restore *work, repl_error *err);

/* log.c. The first is called inside the bracket. */
int repl__restore_begin_log(repl_tier_log *remote, const repl__tier_contents *source,
                            repl_log *target, repl_error *err);
int repl__restore_replace_markers(const repl__salvaged *loss, repl_log *target, repl_error *err);
int repl__restore_note_hole(repl_log *target, int64_t first_lost, repl_error *err);
/* REPL_ECORRUPT if this or an earlier restore has noted one. */
int repl__restore_check_holes(const repl_log *target, repl_error *err);

#endif
