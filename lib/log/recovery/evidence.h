/* Tells records that were lost from records that were deleted, compacted or cut on purpose, by
 * librepl or by a Kafka broker that had the log in between. A load and a verify both ask here, so
 * whatever takes a log offline can be repaired. It changes no file. Safe on job threads. */
#ifndef REPL_LOG_RECOVERY_EVIDENCE_H
#define REPL_LOG_RECOVERY_EVIDENCE_H

#include "log/epochs.h"
#include "log/resume.h"
#include "log/segment_list.h"

/* "repl.removed.FIRST-LAST.N" keeps what a repair removed, and accepts that gap. */
#define REPL__KEPT_PREFIX "repl.removed."

/* Only a segment whose offsets would overflow begins this far past the one before it. */
#define REPL__OVERFLOW_GAP (INT32_MAX / 2)

typedef struct repl__evidence {
    /* The caller fills these, and zeroes the rest. */
    repl__dir dir;
    const repl__listing *listing; /* It must outlast the evidence. */
    bool clean;                   /* The data directory has a clean marker. */
    bool staged;                  /* A compaction was under way. */
    /* From Kafka's checkpoints; -1 where there is no entry. */
    int64_t recovery_point, checkpointed_start, cleaned_offset;

    /* What gathering finds. An offset of -1 is unknown. */
    bool record_holds;     /* Nobody has cut or replaced the log since the resume record. */
    int64_t start_offset;  /* The start that was recorded or checkpointed. */
    int64_t floor;         /* Segments below it were deleted on purpose. */
    int64_t synced_offset; /* The log has reached it durably. */
    int64_t start_mark, inferred_mark;
    bool tiered;
    bool appended_here, compacted_here; /* By librepl. */

    /* Private. */
    repl__segment_list list;
    bool was_open, has_deleted, floor_is_exact;
    int64_t recorded_base;
    bool sought_signs, found_signs;
} repl__evidence;

/* Offsets that ought to be there. cause is NULL if there are none. */
typedef struct repl__loss {
    int64_t first, last;
    const char *cause;
} repl__loss;

/* resume is as repl__resume_read gives it, and the rest as the log's files have them. */
int repl__evidence_gather(repl__evidence *evidence, const repl__resume *resume,
                          const repl__epochs *epochs, const repl_uuid *topic_id, repl_error *err);
void repl__evidence_release(repl__evidence *evidence);

/* What is lost below the first segment. */
repl__loss repl__evidence_judge_start(const repl__evidence *evidence, int64_t first_base);
/* Whether a closed segment and the base after it are as librepl left them. */
bool repl__evidence_vouches(const repl__evidence *evidence, int64_t base_offset, uint64_t size,
                            int64_t next_base);
/* Judges the offsets from loss->first to loss->last, which lie between the last batch of that
 * segment and the next segment. It may read every batch header of the log, once. */
int repl__evidence_judge_gap(repl__evidence *evidence, int64_t base_offset, uint64_t size,
                             repl__loss *loss, repl_error *err);
/* Whether repairs have accepted the loss of all these offsets. */
bool repl__evidence_accepts(const repl__evidence *evidence, int64_t first, int64_t last);
/* Whether the segment list is absent or ends at this base. */
bool repl__evidence_lists_no_more(const repl__evidence *evidence, int64_t last_base);

#endif
