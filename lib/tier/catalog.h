/* What is known of one partition's remote segments, and which of them serve a given lineage.
 *
 * Replicas roll at different offsets and elections can be unclean, so segments overlap, repeat and
 * contradict each other. Nothing is read from a segment, or deleted locally because of one, except
 * where its epochs agree with the lineage. */
#ifndef REPL_TIER_CATALOG_H
#define REPL_TIER_CATALOG_H

#include "base/table.h"
#include "log/epochs.h"
#include "tier/keys.h"

typedef struct repl__index_range {
    uint32_t position, length;
    uint32_t crc; /* In librepl's layout. */
} repl__index_range;

typedef struct repl__remote_segment {
    repl__table_node node;
    size_t holders;
    repl__facts facts;
    repl__epochs epochs; /* Those within it, when has_epochs. */
    repl__index_range parts[REPL__TIER_INDEX_KINDS];
    uint32_t description_bytes; /* The size of its commit, or of Aiven's manifest. */
    /* The generation in which each kind of object was last seen; 0 if it is not there. */
    uint64_t seen[REPL__OBJECT_FLOOR];
    bool has_epochs, has_parts;
    bool finished;  /* Its upload ended. */
    bool aborted;   /* An empty object at its commit's key means that it never will. */
    bool uploading; /* This process is copying it. */
    bool unsent;    /* This process gave up on it before sending a commit. */
    bool contested; /* Something that no listing has shown yet is at its commit's key. */
    bool rejected;  /* The current rebuild cannot use it. */
    bool in_use;    /* The route has it. */
    /* What reading it has shown. */
    bool damaged;         /* It is read only where there is no other copy. */
    bool has_gaps;        /* It skips offsets that another segment spans, which is read first. */
    bool differs;         /* It has the local log's offsets and epochs, but other records. */
    int64_t matched_end;  /* It has the same batch as the local log just below this offset. */
    uint64_t compared_in; /* The last round of release.c that did. */
} repl__remote_segment;

typedef struct repl__floor {
    repl__facts facts;
    uint64_t seen;
} repl__floor;

/* The history that segments are judged by. Offsets from local_start on need no tier. */
typedef struct repl__lineage {
    const repl__epochs *epochs;
    int64_t start, local_start, end;
} repl__lineage;

/* Offsets in [start, end) are read from segment. */
typedef struct repl__stretch {
    repl__remote_segment *segment;
    int64_t start, end;
} repl__stretch;

typedef struct repl__catalog {
    const repl_allocator *mem;
    uint64_t hash_seed;
    uint64_t generation; /* Rises when a full listing starts. */
    repl__table by_id;
    repl__remote_segment **segments;
    size_t count, capacity;
    repl__floor *floors;
    size_t floor_count, floor_capacity;
    int32_t newest_writer; /* The greatest writer epoch on any marker, or -1. */

    /* Set by repl__catalog_route. A change to segments or floors empties the route. */
    bool routed;
    size_t finished_count; /* These come first in segments, by start. */
    repl__stretch *route;
    size_t route_count, route_capacity;
    int64_t covered; /* From the local start to here, wholly valid segments leave no gap. */
} repl__catalog;

repl__catalog repl__catalog_on(const repl_allocator *mem, uint64_t hash_seed);
/* Leaves it empty and usable. */
void repl__catalog_release(repl__catalog *catalog);
void repl__catalog_changed(repl__catalog *catalog);

repl__remote_segment *repl__catalog_get(const repl__catalog *catalog, const repl_uuid *id);
/* The segment with that id, entered if it is new. NULL if out of memory. */
repl__remote_segment *repl__catalog_enter(repl__catalog *catalog, const repl__facts *facts);
void repl__catalog_remove(repl__catalog *catalog, repl__remote_segment *segment);
int repl__catalog_add_floor(repl__catalog *catalog, const repl__facts *facts, repl_error *err);
void repl__catalog_remove_floor(repl__catalog *catalog, const repl__facts *facts);
/* After a full listing: drops what was neither listed nor written since it started. */
void repl__catalog_prune(repl__catalog *catalog);

/* Points *holder at segment, which may be NULL, and keeps that alive outside the catalog. */
void repl__segment_hold(const repl_allocator *mem, repl__remote_segment **holder,
                        repl__remote_segment *segment);

/* A floor allows its deletion, which may have begun. */
bool repl__segment_expired(const repl__catalog *catalog, const repl__remote_segment *segment);
/* Finished, described and not expired. */
bool repl__segment_readable(const repl__catalog *catalog, const repl__remote_segment *segment);
bool repl__segment_holds(const repl__remote_segment *segment, int32_t epoch, int64_t offset);
/* The offset below which it agrees with the lineage. It is valid if that is its end. */
int64_t repl__segment_agreement(const repl__remote_segment *segment, const repl__lineage *lineage);

/* Chooses a segment for each offset from the start on: a valid one if there is one, or else the
 * agreeing front of one that straddles a divergence, or else one with gaps, or a damaged one. */
int repl__catalog_route(repl__catalog *catalog, const repl__lineage *lineage, repl_error *err);
/* For a gap at offset: whether another segment may have records there. If so, routes prefer it. */
bool repl__catalog_avoid_gap(repl__catalog *catalog, repl__remote_segment *segment,
                             const repl__lineage *lineage, int64_t offset);
/* The first stretch that ends above offset, which may also start above it; or NULL. */
const repl__stretch *repl__route_from(const repl__catalog *catalog, int64_t offset);
/* The first offset at or above this one that the route lacks. */
int64_t repl__route_reach(const repl__catalog *catalog, int64_t offset);
/* The start offset that the floors call for. Needs the route. */
int64_t repl__catalog_floor(const repl__catalog *catalog, const repl__lineage *lineage);
/* That of the newest leader, or NULL. */
const repl__facts *repl__newest_floor(const repl__catalog *catalog);
/* Lowers *start, but not below least, for as long as a segment leads up to it, and puts those
 * segments' epochs in front of epochs. end is that of the history. 0 or REPL_ENOMEM. */
int repl__catalog_trace_back(const repl__catalog *catalog, repl__epochs *epochs, int64_t *start,
                             int64_t least, int64_t end);

#endif
