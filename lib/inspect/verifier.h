/* The state that verify and repair share. A verifier reads one partition at a time, reports what it
 * finds, and notes each remedy in a plan; repair then carries that plan out. */
#ifndef REPL_INSPECT_VERIFIER_H
#define REPL_INSPECT_VERIFIER_H

#include <librepl/verify.h>

#include "base/engine.h"
#include "inspect/cluster.h"
#include "inspect/lost_markers.h"
#include "log/epochs.h"
#include "log/journal/replay.h"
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
    bool has_data_dir, has_metadata_log, clean, marker_removed;
    char data_dir[REPL__PATH_BYTES];
    repl__offset_table tables[REPL__OFFSET_FILE_COUNT];
    uint32_t damaged_tables;
    repl__listing listing; /* Lends its names to the tables. */
    repl__cluster cluster;
    char metadata_dir[REPL__PATH_BYTES]; /* Empty if there is none. */
    bool plans;                          /* It is a repair, with or without REPL_REPAIR_APPLY. */
    uint64_t file_remedies;      /* Those that belong to no log's plan, and are applied at once. */
    repl__journal_index journal; /* Read on first need. */
    char journal_dir[REPL__PATH_BYTES];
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
    bool may_hold_marker;
    size_t markers_at, marker_bytes; /* Of the log's new markers, those that go in its place. */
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

    /* What the store's journal has of it. */
    uint64_t token;
    repl__journal_replay replay;
    bool ends_in_journal; /* The scan stops at replay.first_restored. */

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
    repl__loss_choice choice;
    bool loses_records;
    bool refused; /* None of it may be carried out. */
    uint64_t file_remedies_before;
    repl__lost_markers markers;
    /* For a metadata log: the end of its newest good snapshot, or 0, and where that lies in the
     * log. */
    int64_t snapshot_end;
    repl__batch_place snapshot_place;
    bool starts_at_snapshot;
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

/* verifier.c */
/* log may be NULL. */
void repl__verify_report(repl__verifier *verifier, repl__verified_log *log, repl_finding finding,
                         const char *format, ...) REPL__PRINTF(4, 5);
/* Reports a failure to read or parse the file. Returns the code if the check cannot go on. */
int repl__verify_report_error(repl__verifier *verifier, repl__verified_log *log,
                              repl_finding finding, const repl_error *cause, repl_error *err);
int repl__verify_count_bytes(repl__verifier *verifier, uint64_t bytes, repl_error *err);
/* Offers a file to the host's check. REPL_EEND if that does not know it. */
int repl__verify_foreign_file(repl__verifier *verifier, const char *path, repl_error *err);
int repl__ranges_add(repl__offset_ranges *ranges, const repl_allocator *mem, int64_t first,
                     int64_t last, repl_error *err);

/* A plain verify reads on past a loss, whatever a repair would do there. */
static inline bool repl__verify_cuts(const repl__verified_log *log)
{
    return log->choice.policy == REPL__CUT && log->verifier->plans;
}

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
/* Reads what the directory says of its cluster, in place of what was known. */
int repl__verify_load_cluster(repl__verifier *verifier, repl_error *err);
void repl__verify_release(repl__verifier *verifier, repl__verify_target *target);

/* verify_log.c */
/* dir_name is the last part of dir, and lasts as long as the check. */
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

/* verify_journal.c */
/* Reports a damaged journal at the top of the data directory. */
int repl__verify_journal(repl__verifier *verifier, repl_error *err);
/* Before the segments are measured. A repair that applies writes back what they lack. */
int repl__verify_replay_journal(repl__verified_log *log, repl_error *err);
/* After the evidence is weighed. */
void repl__verify_weigh_journal(repl__verified_log *log);
/* After the segments are read. */
void repl__verify_doubt_journal(repl__verified_log *log);
int repl__repair_drop_token(repl__verified_log *log, repl_error *err);
/* Once every partition is mended. */
int repl__repair_journal(repl__verifier *verifier, repl_error *err);

/* repair_log.c */
int repl__repair_partition(repl__verifier *verifier, repl__verified_log *log, repl_error *err);
/* Before the first change to a data directory. */
int repl__repair_begin(repl__verifier *verifier, repl_error *err);

/* repair_files.c: without REPL_REPAIR_APPLY the last two do nothing. */
void repl__repair_announce_kept(repl__verifier *verifier, const char *path);
int repl__repair_set_aside(repl__verifier *verifier, const char *path, repl_error *err);
int repl__repair_rewrite(repl__verifier *verifier, const char *path, const repl__buffer *old_text,
                         const repl__buffer *new_text, repl_error *err);

/* verify_startup.c */
/* Of a fault that stops only Kafka: damage in a directory of Kafka's, else a note. */
uint32_t repl__verify_startup_severity(const repl__verifier *verifier);
/* REPL_ECORRUPT for a checkpoint whose form librepl forgives and Kafka does not. */
int repl__verify_plain_checkpoint(const repl__env *env, const char *path, repl_error *err);
/* Checks partition.metadata, and sets log->topic_id. */
int repl__verify_topic_id(repl__verified_log *log, repl_error *err);
/* Reports a file whose name Kafka cannot parse. */
int repl__verify_stray_name(repl__verifier *verifier, const char *path, repl_error *err);
/* For a deleted or stray partition, which Kafka still loads. */
int repl__verify_unserved(repl__verifier *verifier, const char *dir, repl_error *err);
/* For the -future directory at that index of the listing. */
void repl__verify_single_future(repl__verifier *verifier, size_t index, const char *path);

/* verify_identity.c */
int repl__verify_identity(repl__verifier *verifier, repl_error *err);

/* verify_metadata.c */
int repl__verify_snapshot(repl__verifier *verifier, const char *path, repl_error *err);
/* Sets log->snapshot_end, before the segments are read. */
int repl__verify_find_snapshot(repl__verified_log *log, repl_error *err);
/* With starts_at_snapshot, puts the removal of all before the snapshot in place of the remedies
 * there. */
int repl__verify_plan_new_start(repl__verified_log *log, repl_error *err);
int repl__verify_metadata(repl__verifier *verifier, const char *dir, repl_error *err);

/* verify_batches.c */
int repl__verify_batches(repl__verified_log *log, size_t index, repl_error *err);

#endif
