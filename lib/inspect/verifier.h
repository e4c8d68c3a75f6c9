/* The state that verify and repair share. An audit reads one partition at a time, reports what it
 * finds, and notes each remedy in a plan; repair then carries that plan out. */
#ifndef REPL_INSPECT_VERIFIER_H
#define REPL_INSPECT_VERIFIER_H

#include <librepl/verify.h>

#include "base/engine.h"
#include "log/epochs.h"
#include "log/recovery/evidence.h"
#include "log/scanner.h"
#include "record/codec.h"
#include "store/directory.h"

#define REPL__INSPECT_READ_BYTES ((size_t)1 << 20)

struct repl__verified_log;

typedef struct repl__verifier {
    repl_engine *engine;
    const repl__env *env;
    repl_verify_options options;
    repl_verify_summary summary;
    repl_progress progress;
    uint64_t reported_bytes;
    int64_t began_ms;
    const char *only_path; /* If set, findings about other files are dropped. */
    /* The data directory, if there is one. */
    bool has_data_dir, clean, marker_removed;
    char data_dir[REPL__PATH_BYTES];
    repl__offset_table tables[REPL__OFFSET_FILE_COUNT];
    uint32_t damaged_tables;
    repl__listing listing; /* Lends its names to the tables. */
    repl__scanner scanner;
    repl__codecs codecs;
    /* Repair's part: called after each partition that has a plan. */
    int (*repair)(struct repl__verifier *verifier, struct repl__verified_log *log, repl_error *err);
} repl__verifier;

typedef struct repl__verified_segment {
    int64_t base_offset;
    uint32_t parts; /* A mask of the repl__segment_part files that exist. */
    uint64_t length;
    bool reindex; /* Planned. */
    bool drop;
} repl__verified_segment;

/* Removes bytes of a segment, or with a patch replaces as many. Edits are in order. */
typedef struct repl__repair_edit {
    size_t segment;
    uint64_t position, length;
    int64_t first_offset, last_offset;
    bool is_patch, is_padding;
    uint8_t patch[8];
} repl__repair_edit;

typedef struct repl__offset_range {
    int64_t first, last;
} repl__offset_range;

typedef struct repl__offset_ranges {
    repl__offset_range *items;
    size_t count, capacity;
} repl__offset_ranges;

/* One partition, or one segment file on its own. */
typedef struct repl__verified_log {
    repl__verifier *verifier;
    const char *dir;
    const char *lone_path; /* Of a segment file outside a partition, or NULL. */
    repl__partition_name name;
    bool named, is_metadata, clean;
    int64_t checkpoints[REPL__OFFSET_FILE_COUNT];
    int64_t synced_offset;  /* Below it data was synced; -1 if nothing says. */
    int64_t trusted_offset; /* Below it a load believes the indexes without a scan. */
    repl__resume resume;    /* Its sequence is 0 unless there is a record that fits the files. */
    repl__listing listing;
    repl__evidence evidence;
    repl_uuid topic_id;
    repl__verified_segment *segments;
    size_t segment_count, segment_capacity;

    /* The scan so far. */
    int64_t next_offset;  /* After the last good batch; -1 before the first segment. */
    int64_t lost_through; /* The last offset that a finding has covered, or -1. */
    int32_t last_epoch;
    bool after_v2, warned_of_codec;
    bool may_lack_records; /* It is compacted, or has a gap. */
    repl__producers producers;
    repl__epochs saved_epochs, seen_epochs;
    bool has_epoch_file, epochs_reported;
    repl__offset_ranges gaps; /* Between segments. */

    /* The plan. */
    repl__repair_edit *edits;
    size_t edit_count, edit_capacity;
    repl__offset_ranges gaps_to_accept;
    repl__offset_ranges bad_snapshots; /* Each is one offset. */
    bool forgets; /* The partition leaves the checkpoints, and gets no folder. */
    bool planned, rewrite_epochs, drop_start_offset;
    bool ended;             /* By a cut: nothing after it is read. */
    int64_t restart_offset; /* Of an empty segment that keeps lost offsets from reuse, or -1. */
    int64_t lost_start;     /* Of an empty segment that keeps the start where it was, or -1. */
} repl__verified_log;

#define REPL__FINDING(level, word, file)                                                           \
    ((repl_finding){.severity = (level),                                                           \
                    .kind = (word),                                                                \
                    .path = (file),                                                                \
                    .position = -1,                                                                \
                    .length_bytes = -1,                                                            \
                    .first_offset = -1,                                                            \
                    .last_offset = -1})

/* audit.c */
/* log may be NULL. */
void repl__verify_report(repl__verifier *verifier, repl__verified_log *log, repl_finding finding,
                         const char *format, ...) REPL__PRINTF(4, 5);
/* Reports a failure to read or parse the file. Returns the code if the audit cannot go on. */
int repl__verify_report_error(repl__verifier *verifier, repl__verified_log *log,
                              repl_finding finding, const repl_error *cause, repl_error *err);
int repl__verify_count_bytes(repl__verifier *verifier, uint64_t bytes, repl_error *err);
/* Offers a file to the host's check. REPL_EEND if that does not know it. */
int repl__verify_foreign_file(repl__verifier *verifier, const char *path, repl_error *err);
int repl__ranges_add(repl__offset_ranges *ranges, const repl_allocator *mem, int64_t first,
                     int64_t last, repl_error *err);

static inline uint32_t repl__verify_severity(const repl__verified_log *log, int64_t offset)
{
    return offset < log->trusted_offset ? REPL_FINDING_DAMAGE : REPL_FINDING_NOTE;
}

/* verify.c */
typedef enum repl__verify_scope {
    REPL__VERIFY_DATA_DIR,
    REPL__VERIFY_PARTITION,
    REPL__VERIFY_PARTITION_FILE,
    REPL__VERIFY_DIRECTORY_FILE,
    REPL__VERIFY_LONE_FILE
} repl__verify_scope;

typedef struct repl__verify_target {
    repl__verify_scope scope;
    char *path;
    char dir[REPL__PATH_BYTES]; /* The partition's, or the one that holds the file. */
} repl__verify_target;

/* Finds out what the path is, and which data directory it is in. Release even after a failure. */
int repl__verify_begin(repl__verifier *verifier, repl__verify_target *target, repl_engine *engine,
                       const char *path, const repl_verify_options *options, repl_error *err);
int repl__verify_run(repl__verifier *verifier, const repl__verify_target *target, repl_error *err);
void repl__verify_release(repl__verifier *verifier, repl__verify_target *target);

/* audit_log.c */
/* dir_name is the last part of dir, and lasts as long as the audit. */
int repl__verify_partition(repl__verifier *verifier, const char *dir, const char *dir_name,
                           repl_error *err);
/* For a partition that has only its line among the recovery points. */
int repl__verify_missing_partition(repl__verifier *verifier, const char *dir,
                                   const repl__offset_entry *entry, repl_error *err);
int repl__verify_lone_segment(repl__verifier *verifier, const char *dir, const char *path,
                              repl_error *err);
int repl__verify_segment_path(char *path, const repl__verified_log *log, size_t index,
                              repl_error *err);

/* verify_losses.c: the records that a partition ought to have and has not. */
/* Gathers the evidence, once the segments are measured, and from it what was synced. */
int repl__verify_weigh_evidence(repl__verified_log *log, repl_error *err);
/* For a folder that is missing or empty. */
int repl__verify_lost_folder(repl__verified_log *log, bool exists, repl_error *err);
/* These follow the reading of the segments. */
int repl__verify_gaps(repl__verified_log *log, repl_error *err);
int repl__verify_end(repl__verified_log *log, repl_error *err);

/* mend.c */
int repl__repair_partition(repl__verifier *verifier, repl__verified_log *log, repl_error *err);
/* Before the first change to a data directory. */
int repl__repair_begin(repl__verifier *verifier, repl_error *err);

/* audit_batches.c */
int repl__verify_batches(repl__verified_log *log, size_t index, repl_error *err);

#endif
