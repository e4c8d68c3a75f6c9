/* The objects of a metadata log that lives in a store; see librepl-cluster(7).
 *
 * An entry holds batches, and is named for its first offset, so exactly one writer can continue the
 * log. A floor is an empty object that says that the snapshot of its name has replaced all entries
 * below it. Floors are never removed, so a listing cannot miss one that was there when it began. */
#ifndef REPL_QUORUM_CLUSTER_FORMAT_H
#define REPL_QUORUM_CLUSTER_FORMAT_H

#include "meta/snapshot_files.h"
#include "net/address.h"
#include "protocol/fetch.h"
#include "tier/transfer.h"

#define REPL__CLUSTER_IDENTITY_KEY "cluster/identity"
#define REPL__CLUSTER_KEY_BYTES 64
/* An entry takes batches up to this size, or else one batch. */
#define REPL__ENTRY_BATCH_BYTES ((size_t)1 << 20)
#define REPL__MOST_ENTRY_BYTES ((size_t)16 << 20)
/* Two entries with the same first bytes are the same put. */
#define REPL__ENTRY_MARK_BYTES 14

typedef enum repl__cluster_object_kind {
    REPL__CLUSTER_ENTRY,
    REPL__CLUSTER_SNAPSHOT,
    REPL__CLUSTER_FLOOR
} repl__cluster_object_kind;

typedef struct repl__cluster_object {
    repl__cluster_object_kind kind;
    repl__snapshot_id id; /* An entry has its first offset here, and no epoch. */
    uint64_t length;
} repl__cluster_object;

void repl__cluster_key(char key[REPL__CLUSTER_KEY_BYTES], repl__cluster_object_kind kind,
                       repl__snapshot_id id);

/* Zero it, and set mem. */
typedef struct repl__cluster_listing {
    const repl_allocator *mem;
    repl__snapshot_id floor;       /* The highest, or zeros. */
    repl__cluster_object *objects; /* Entries and snapshots, by offset. */
    size_t count, capacity;
} repl__cluster_listing;

/* A step, as in tier/transfer.h. It lists at least all from that offset on. */
int repl__cluster_list(repl__tier_call *call, int64_t offset, repl__cluster_listing *listing,
                       repl_error *err);
/* The last of that kind whose offset is at most this one, or NULL. */
const repl__cluster_object *repl__cluster_last_listed(const repl__cluster_listing *listing,
                                                      repl__cluster_object_kind kind,
                                                      int64_t most_offset);
/* The one at exactly this offset, or NULL. */
const repl__cluster_object *repl__cluster_listed(const repl__cluster_listing *listing,
                                                 repl__cluster_object_kind kind, int64_t offset);
void repl__cluster_listing_release(repl__cluster_listing *listing);

/* The controller that wrote an entry. */
typedef struct repl__entry_author {
    int32_t node_id;
    repl_uuid directory_id;
    repl__address address;
} repl__entry_author;

typedef struct repl__cluster_entry {
    repl__entry_author author;
    repl__bytes batches;
    /* These follow from the batches, and are only read. */
    int32_t epoch;
    int64_t end_offset;
} repl__cluster_entry;

/* salt tells this put from any other. */
void repl__cluster_entry_format(const repl__cluster_entry *entry, const char *cluster_id,
                                uint64_t salt, repl__buffer *out);
/* REPL_ECORRUPT unless it is whole, is that cluster's, and starts at that offset. */
int repl__cluster_entry_parse(const repl__buffer *object, const char *cluster_id, int64_t offset,
                              repl__cluster_entry *entry, repl_error *err);

#endif
