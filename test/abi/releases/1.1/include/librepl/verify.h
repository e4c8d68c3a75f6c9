/* Finding and mending damage in Kafka's files. Both calls block until they are done, also with
 * host jobs. */
#ifndef LIBREPL_VERIFY_H
#define LIBREPL_VERIFY_H

#include <librepl/store.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define REPL_FINDING_NOTE 1       /* Ordinary after a crash, or in a copy of a live directory. */
#define REPL_FINDING_DAMAGE 2     /* Records are lost, or readers would get wrong answers. */
#define REPL_FINDING_UNREADABLE 3 /* A file call failed, so nothing is known. */

/* Its texts are lent for the callback. A number that does not apply, or is unknown, is -1. */
typedef struct repl_finding {
    uint32_t size;
    uint32_t severity; /* REPL_FINDING_* */
    int64_t position;
    int64_t length_bytes;
    int64_t first_offset; /* The offsets that are affected. */
    int64_t last_offset;
    const char *path;
    const char *kind;    /* A fixed word for programs, such as "bad-batch". */
    const char *message; /* For people. */
    const char *remedy;  /* What repl_repair does about it, or NULL if nothing. */
} repl_finding;

#define REPL_REPAIR_APPLY 1   /* Without it nothing changes, and the remedies are the plan. */
#define REPL_REPAIR_CUT 2     /* End a log at its first bad batch, and salvage nothing after it. */
#define REPL_REPAIR_SALVAGE 4 /* Keep the batches after a loss, though other replicas exist. */
#define REPL_REPAIR_NODE_ID 8 /* The options have a node_id. */

/* Each callback may be NULL, and none may call into this engine. */
typedef struct repl_verify_options {
    uint32_t size;
    uint32_t flags; /* REPL_REPAIR_*, for repl_repair alone. */
    void *user;
    void (*finding)(void *user, const repl_finding *finding);
    /* A result other than 0 cancels. It counts logs and bytes, and has no workers. */
    int (*progress)(void *user, const repl_progress *progress);
    /* Gets each file that is not part of a log, such as a metadata snapshot. Returns REPL_EEND for
     * one that it does not know either; any other failure becomes a finding. */
    int (*check_file)(void *user, const char *path, repl_error *err);
    /* Told of each file in which repl_repair has kept bytes that it removed or replaced. */
    void (*kept)(void *user, const char *path);
    /* The node's metadata log, if that is in another of its directories; else NULL. */
    const char *metadata_path;
    /* For a meta.properties that has lost them. cluster_id may be NULL. */
    const char *cluster_id;
    int32_t node_id;
    uint32_t reserved;
} repl_verify_options;

typedef struct repl_verify_summary {
    uint32_t size;
    uint32_t reserved;
    uint64_t partitions;
    uint64_t segments;
    uint64_t batches; /* Good ones. */
    uint64_t records;
    uint64_t length_bytes;
    uint64_t notes; /* Findings, by severity. */
    uint64_t damaged;
    uint64_t unreadable;
    uint64_t remedies;    /* Findings that have one. */
    uint64_t damage_left; /* Damage that has none. */
} repl_verify_summary;

/* Reads all of a data directory, partition directory or file, and changes nothing. Damage is not a
 * failure of the call: see the summary. options and summary may be NULL. */
int repl_verify(repl_engine *engine, const char *path, const repl_verify_options *options,
                repl_verify_summary *summary, repl_error *err);
/* The same, and with REPL_REPAIR_APPLY it locks the data directory and applies each remedy. That
 * needs an engine without host jobs. */
int repl_repair(repl_engine *engine, const char *path, const repl_verify_options *options,
                repl_verify_summary *summary, repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
