/* What a backup holds of its cluster beside the records, as two notes: one that seldom changes, and
 * the groups' offsets. A third, the ledger, tells what the backup should hold. The format is in
 * librepl-bucket(5). */
#ifndef REPL_TIER_CLUSTER_NOTES_H
#define REPL_TIER_CLUSTER_NOTES_H

#include "base/fs.h"
#include "protocol/acls.h"

/* A restore leaves the cluster's note in this file, whose name the pattern that moves partitions'
 * directories also matches. The second file is there until the restore has finished. */
#define REPL__RESTORED_FILE "repl.restored-1"
#define REPL__RESTORING_FILE "repl.restoring-1"

typedef struct repl__noted_config {
    repl__span name, value;
} repl__noted_config;
typedef REPL__ARRAY_OF(repl__noted_config) repl__noted_configs;

/* One generation of a topic. */
typedef struct repl__noted_topic {
    repl__span name;
    repl_uuid id;
    repl_uuid source_id; /* Another than id if the source had none at first; zero if it has none. */
    int32_t partition_count;
    int32_t leader_epoch; /* The greatest that any of its partitions has had. */
    int64_t first_seen_ms;
    bool is_gone;       /* From the source, or from what the mirror copies. */
    bool is_unreadable; /* The source refuses its records. */
    bool has_configs;
    repl__noted_configs configs;
} repl__noted_topic;

typedef REPL__ARRAY_OF(repl__acl_binding) repl__noted_acls;

typedef struct repl__cluster_note {
    repl__span cluster_id;
    REPL__ARRAY_OF(repl__noted_topic) topics; /* By id. */
    bool has_acls;
    repl__noted_acls acls;
} repl__cluster_note;

typedef struct repl__noted_offset {
    repl__span group;
    repl_uuid topic_id;
    int32_t partition;
    int64_t offset;
    repl__span metadata;
    int64_t missing_since_ms; /* When the source stopped giving it, or 0. */
} repl__noted_offset;

typedef struct repl__offsets_note {
    REPL__ARRAY_OF(repl__noted_offset) offsets; /* By group, topic id and partition. */
} repl__offsets_note;

typedef struct repl__ledger_entry {
    repl_uuid topic_id;
    int32_t partition;
    int64_t start, end;
} repl__ledger_entry;

/* What a mirror has uploaded. Without it, a lost object would show only by records that follow. */
typedef struct repl__ledger {
    int64_t cluster_ms, offsets_ms;             /* The times of the latest notes, or -1. */
    REPL__ARRAY_OF(repl__ledger_entry) entries; /* By topic id and partition. */
} repl__ledger;

/* These replace the content. */
int repl__ledger_encode(const repl__ledger *ledger, repl__buffer *content, repl_error *err);
int repl__cluster_note_encode(const repl__cluster_note *note, repl__buffer *content,
                              repl_error *err);
int repl__offsets_note_encode(const repl__offsets_note *note, repl__buffer *content,
                              repl_error *err);
/* The note points into content and the arena. Empty content is an empty note. */
int repl__cluster_note_decode(const repl__buffer *content, repl__arena *arena,
                              repl__cluster_note *note, repl_error *err);
int repl__offsets_note_decode(const repl__buffer *content, repl__arena *arena,
                              repl__offsets_note *note, repl_error *err);
int repl__ledger_decode(const repl__buffer *content, repl__arena *arena, repl__ledger *ledger,
                        repl_error *err);

/* An arena with room for a large cluster's notes. */
repl__arena repl__notes_arena(const repl_allocator *mem);
/* NULL if there is none. */
repl__noted_topic *repl__noted_topic_find(const repl__cluster_note *note, const repl_uuid *id);
/* For repl__sort. */
int repl__ledger_entry_order(const void *a, const void *b);
int repl__noted_topic_order(const void *a, const void *b);
int repl__noted_offset_order(const void *a, const void *b);
int repl__noted_config_order(const void *a, const void *b);
int repl__noted_acl_order(const void *a, const void *b);

/* Reads a data directory's REPL__RESTORED_FILE into the arena; with none, the note is empty.
 * REPL_EEXIST if a restore there has not finished. */
int repl__restored_note_read(const repl__env *env, const char *dir, repl__arena *arena,
                             repl__cluster_note *note, repl_error *err);

#endif
