/* The inside of a read-only log. */
#ifndef REPL_LOG_READ_ONLY_STATE_H
#define REPL_LOG_READ_ONLY_STATE_H

#include "log/data_dir.h"
#include "log/read_only/read_only.h"
#include "log/recovery/evidence.h"

/* What is known of a segment, beside the repl__segment with the same index. */
typedef struct repl__seen_segment {
    repl__segment_stage stage; /* LIVE, or SWAP while a compaction is being put in place. */
    uint32_t file_bytes;       /* Above the segment's size by a torn tail or padding. */
    repl__indexer *indexer;    /* Built by a scan, or NULL. */
    int64_t end_offset;        /* Valid with an indexer. */
    int64_t judged_base;       /* The next base, if nothing is lost before it; else 0. */
    bool needs_scan;           /* Its index files cannot be used. */
} repl__seen_segment;

/* How far a scan has come. */
typedef struct repl__replay {
    repl__anchor tip;
    repl__producers producers;
    repl__epochs epochs;
    bool
        librepl_writes; /* Then a gap or an overflowing offset past the last sync is a torn tail. */
} repl__replay;

/* This partition's entry in one of the data directory's checkpoints, which can be long. */
typedef struct repl__cached_offset {
    int64_t offset;
    repl_file_info file;
    bool is_settled; /* Any later change to the file will show in its time. */
} repl__cached_offset;

typedef struct repl__read_only {
    const repl__read_only_ops *ops;
    repl__seen_segment *seen;
    repl__replay replay; /* Of the last segment, if has_replay. */
    bool has_replay;
    bool is_stale; /* Nothing may be read before a refresh has succeeded. */
    bool has_new_doubt;
    repl__cached_offset checkpoints[REPL__OFFSET_FILE_COUNT];
    /* How far the store's journal had made the log durable when it was opened, or -1. It counts for
     * as long as the directory has that token. */
    int64_t journaled_offset;
    uint64_t journal_token;
    bool has_read_journal;
    repl__read_trail trail; /* Of repl_log_read. */
} repl__read_only;

/* facts.c: what the files other than segments say at one moment. */

typedef struct repl__log_facts {
    repl__listing listing;
    repl__resume resume;
    repl__epochs epochs;
    repl__buffer cursors;
    repl_uuid topic_id;
    repl__evidence evidence;
    bool is_resetting;  /* resume is then the new log's, and no segment counts. */
    bool is_replicated; /* The watermark is the checkpoint's, and does not follow the end. */
    int64_t watermark;
    bool librepl_writes; /* librepl, and not Kafka, wrote what is not synced. */
} repl__log_facts;

/* Release them also after a failure. */
int repl__log_facts_read(repl_log *log, repl__log_facts *facts, repl_error *err);
void repl__log_facts_release(repl_log *log, repl__log_facts *facts);
bool repl__log_facts_list(const repl__log_facts *facts, const char *name);

/* segments.c */

/* Makes the log's segments those of the listing, keeping what is known of the unchanged ones. */
int repl__seen_update(repl_log *log, const repl__log_facts *facts, repl_error *err);
/* Forgets the segment's file and indexes. */
void repl__seen_reset(repl_log *log, size_t index);
/* Leaves the first count segments. */
void repl__seen_keep(repl_log *log, size_t count);
/* Leaves out the segments that a scanned .swap takes the place of. */
void repl__seen_drop_replaced(repl_log *log, size_t index);
int repl__seen_path(const repl_log *log, size_t index, char *path, repl_error *err);
/* Whether the file still holds what was seen in it. */
int repl__seen_check(const repl_log *log, size_t index, bool *holds, repl_error *err);
/* The first segment that the writer has not sealed, whose index files may be behind. */
size_t repl__first_unsealed(const repl__segments *segments, const repl__log_facts *facts);

/* scan.c */

void repl__replay_release(repl__replay *replay, const repl_allocator *mem);
/* Whether the file at path has the batch that the anchor names. */
int repl__anchor_holds(const repl__env *env, const char *path, const repl__anchor *anchor,
                       bool *holds, repl_error *err);
/* Scans on to the last whole batch, and leaves out any segments after a torn tail. */
int repl__scan_tail(repl_log *log, const repl__log_facts *facts, repl_error *err);
/* Builds a sealed segment's indexes in memory. */
int repl__scan_sealed(repl_log *log, size_t index, repl_error *err);

/* refresh.c */

int repl__refresh_once(repl_log *log, repl_error *err);

#endif
