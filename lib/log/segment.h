/* One segment's description, and the work on its files that needs no log. Apart from the file
 * field, which is the owner thread's, all of it is safe on job threads. */
#ifndef REPL_LOG_SEGMENT_H
#define REPL_LOG_SEGMENT_H

#include "base/files.h"
#include "log/index.h"

typedef struct repl__segment {
    int64_t base_offset;
    int64_t max_timestamp; /* Known once it is checked. */
    int64_t modified_ms;
    repl__file *file; /* NULL until it is first needed. */
    uint32_t size;
    uint32_t entries[REPL__INDEX_KINDS]; /* In the index files. */
    uint32_t shared_bytes; /* Below this position, bytes may be on their way to a peer. */
    /* The offsets of the batches between these positions are known to rise. UINT32_MAX takes in
     * all that this process appends. */
    uint32_t ordered_from, ordered_to;
    uint8_t parts;          /* The files that exist, as a bit for each repl__segment_part. */
    uint8_t unsynced_parts; /* Likewise; the .log's own state is in file. */
    uint8_t work;           /* The loader's. */
    bool checked;           /* Its indexes agree with its .log. */
} repl__segment;

#define REPL__PART_BIT(part) ((uint8_t)(1U << (part)))

static inline bool repl__segment_has(const repl__segment *segment, repl__segment_part part)
{
    return segment->parts & REPL__PART_BIT(part);
}

static inline uint64_t repl__segment_index_bytes(const repl__segment *segment)
{
    return (uint64_t)segment->entries[REPL__OFFSET_INDEX] * REPL__OFFSET_ENTRY_BYTES +
           (uint64_t)segment->entries[REPL__TIME_INDEX] * REPL__TIME_ENTRY_BYTES +
           (uint64_t)segment->entries[REPL__ABORT_INDEX] * REPL__ABORT_ENTRY_BYTES;
}

/* Ordered by base offset. Zeroed is empty. */
typedef struct repl__segments {
    repl__segment *items;
    size_t count, capacity;
} repl__segments;

/* The last segment whose base is at most offset, or 0. */
size_t repl__segments_at(const repl__segments *segments, int64_t offset);
/* NULL unless one has exactly that base. */
repl__segment *repl__segments_find(const repl__segments *segments, int64_t base_offset);
/* The next segment's base, or INT64_MAX for the last. */
int64_t repl__segments_limit(const repl__segments *segments, size_t index);

/* A place between two batches, named by the batch before it so that it can be recognized later. */
typedef struct repl__anchor {
    int64_t base_offset; /* Of the segment. */
    int64_t next_offset;
    uint32_t position;
    uint32_t batch_bytes; /* 0 at the start of a segment. */
    uint32_t batch_crc;
    int32_t batch_epoch;
} repl__anchor;

static inline repl__anchor repl__anchor_at_base(int64_t base_offset)
{
    return (repl__anchor){base_offset, base_offset, 0, 0, 0, -1};
}

static inline void repl__anchor_pass(repl__anchor *anchor, const uint8_t *batch)
{
    anchor->next_offset = repl__batch_next_offset(batch);
    anchor->batch_bytes = (uint32_t)repl__batch_size(batch);
    anchor->batch_crc = repl__batch_crc(batch);
    anchor->batch_epoch = repl__batch_leader_epoch(batch);
    anchor->position += anchor->batch_bytes;
}

static inline bool repl__anchor_before(const repl__anchor *a, const repl__anchor *b)
{
    return a->base_offset != b->base_offset ? a->base_offset < b->base_offset
                                            : a->position < b->position;
}

/* A partition directory. */
typedef struct repl__dir {
    const repl__env *env;
    const char *path;
} repl__dir;

/* Opens a live file. path holds REPL__PATH_BYTES, and must outlast fd. */
int repl__part_open(const repl__dir *dir, int64_t base_offset, repl__segment_part part,
                    uint32_t flags, repl__fd *fd, char *path, repl_error *err);
/* Writes at a position, without syncing. With length 0 it only opens the file. */
int repl__part_write(const repl__dir *dir, int64_t base_offset, repl__segment_part part,
                     uint32_t flags, uint64_t position, const repl__buffer *data, repl_error *err);
int repl__part_remove(const repl__dir *dir, int64_t base_offset, repl__segment_part part,
                      repl__segment_stage stage, repl_error *err);
/* Syncs the live files in a mask of parts. */
int repl__parts_sync(const repl__dir *dir, int64_t base_offset, uint8_t parts, repl_error *err);
/* Removes the live files in a mask of parts. */
int repl__parts_remove(const repl__dir *dir, int64_t base_offset, uint8_t parts, repl_error *err);
/* Fills size and modified_ms. */
int repl__segment_stat(const repl__dir *dir, repl__segment *segment, repl_error *err);
/* Fills entries from the lengths of the index files, before any check. */
int repl__segment_count_entries(const repl__dir *dir, repl__segment *segment, repl_error *err);
/* Creates both empty indexes. */
int repl__segment_create_indexes(const repl__dir *dir, repl__segment *segment, repl_error *err);
/* Appends the pending entries to the index files. Those that were written are cleared. */
int repl__segment_flush(const repl__dir *dir, repl__segment *segment, repl__indexer *indexer,
                        repl_error *err);

/* A segment that is open for searching. REPL_ECORRUPT from any call below means that the indexes
 * and the .log disagree, and a scan must find which is at fault. */
typedef struct repl__view {
    repl__dir dir;
    const repl__segment *segment;
    const repl__fd *fd;
    const repl__indexer *indexer; /* Its unwritten entries, or NULL. */
} repl__view;

void repl__view_index(const repl__view *view, repl__index_kind kind, repl__index *index);
/* Moves a place in this segment to the batch of an offset index entry. Its next_offset is then the
 * entry's offset, until a batch has been passed. */
int repl__view_go_to_entry(const repl__view *view, const uint8_t *entry, repl__anchor *place,
                           repl_error *err);
/* Finds the place before the first batch whose last offset is at least offset, or the end. */
int repl__view_seek(const repl__view *view, int64_t offset, repl__anchor *found, repl_error *err);
/* Moves the place on over the batches that end at or before limit. */
int repl__view_advance(const repl__view *view, uint64_t limit, repl__anchor *place,
                       repl_error *err);
/* Checks that offsets rise from begin to the batch at end_position, and stay below limit. No CRC
 * covers a batch's offset, so a reader would take a damaged one for a gap, and skip records. */
int repl__view_check_order(const repl__view *view, const repl__anchor *begin, uint32_t end_position,
                           int64_t limit, repl_error *err);
/* Reads the header of the batch at a position, into REPL__BATCH_HEADER_BYTES. */
int repl__view_header(const repl__view *view, uint32_t position, uint8_t *header, repl_error *err);

/* Checks the ends of a segment's indexes against its .log, and fills entries and max_timestamp.
 * Its offsets must lie below limit. With check_crc the batches after the last entry are checked. */
typedef struct repl__inspection {
    int64_t limit;
    uint32_t interval_bytes;
    bool check_crc;
    /* Results. */
    repl__index_state state;
    repl__anchor end;
} repl__inspection;

int repl__segment_inspect(const repl__dir *dir, repl__segment *segment, const repl__fd *fd,
                          repl__inspection *inspection, repl_error *err);

#endif
