/* What lets a restart skip synced bytes, and tell a torn tail from damage. Safe on job threads.
 *
 * The resume record is replaced durably, which is too slow to do at every sync. The hints fill in:
 * they are written in place and never synced, and losing one is always safe. */
#ifndef REPL_LOG_RESUME_H
#define REPL_LOG_RESUME_H

#include "log/sealed_file.h"

/* librepl had the log open, so each unsynced segment begins where the one before it ends. */
#define REPL__RESUME_OPEN 1
/* Unsynced batches may skip offsets or lower the leader epoch. */
#define REPL__RESUME_IRREGULAR 2
/* A cut was begun. Until it is synced, a power cut can bring the old batches back among new ones.
 */
#define REPL__RESUME_CUTTING 4
/* Repeats repl.tiered, without which a load would raise the start to the first segment. */
#define REPL__RESUME_TIERED 8

typedef struct repl__resume {
    int64_t sequence; /* Rises with each record; 0 for none. */
    uint32_t flags;   /* REPL__RESUME_* */
    repl_uuid topic_id;
    int64_t start_offset;
    /* The greatest end and start that a cut has taken back, or -1. A recovery point or start in
     * Kafka's checkpoints that is not above these may date from before the cut. */
    int64_t retracted_end, retracted_start;
    /* Durable up to here, as are the epochs and every earlier segment's indexes. */
    repl__anchor synced;
    /* The state that a scan would have at `resumed`, which is not past `synced`. A producer
     * snapshot for that place follows the record. */
    bool has_state;
    repl__anchor resumed;
    uint32_t entries[REPL__INDEX_KINDS];
    repl__index_state index_state;
} repl__resume;

#define REPL__RESUME_INIT ((repl__resume){.retracted_end = -1, .retracted_start = -1})

void repl__resume_put(const repl__resume *resume, repl__buffer *out);
/* Leaves the cursor at the producer snapshot. */
bool repl__resume_take(repl__cursor *in, repl__resume *resume);
/* The whole file. producers is NULL without has_state. */
void repl__resume_format(const repl__resume *resume, const repl__producers *producers,
                         repl__buffer *out);

/* For tools: the directory's record, with `synced` raised by the hints, and not checked against the
 * segments. Its sequence is 0 if there is none or it is unreadable as a record. */
int repl__resume_read(const repl__dir *dir, repl__resume *resume, repl_error *err);

typedef struct repl__hints {
    int64_t sequence;    /* Of the record that `synced` extends, or 0. */
    repl__anchor synced; /* The latest sync. */
    int32_t most_epoch;  /* No unsynced batch has a greater one, unless the epoch file has it. */
    bool irregular;
} repl__hints;

/* A hint that is missing or torn reads as none. */
int repl__hints_read(const repl__dir *dir, repl__hints *hints, repl_error *err);
/* The two write different bytes, so a job may do one while the owner thread does the other. */
int repl__hints_write_synced(const repl__dir *dir, int64_t sequence, const repl__anchor *synced,
                             repl_error *err);
int repl__hints_write_tail(const repl__dir *dir, int32_t most_epoch, bool irregular,
                           repl_error *err);

#endif
