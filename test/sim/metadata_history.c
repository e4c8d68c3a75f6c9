/* The one history of a cluster's metadata log. The first put of an entry's name decides it, and
 * each node's copy may hold nothing else. */
#include <stdlib.h>
#include <string.h>

#include "base/engine.h"
#include "quorum/cluster/format.h"
#include "record/batch.h"
#include "sim/sim.h"

#define MOST_OFFSETS 8192
#define LOG_PREFIX "cluster/log/"
#define COPY_FOLDER "/data/__cluster_metadata-0"

static struct {
    struct {
        uint32_t crc;
        int32_t epoch; /* 0 if no batch starts at this offset. */
    } batches[MOST_OFFSETS];
    int64_t end_offset, floor;
    int32_t author;
} all;

void metadata_history_open(void)
{
    memset(&all, 0, sizeof all);
}

static uint32_t crc_of(const uint8_t *batch)
{
    return (uint32_t)repl__load_i32(batch + REPL__BATCH_CRC_AT);
}

static void add_entry(sim *s, const repl__cluster_entry *entry)
{
    ck_assert_int_le(entry->end_offset, MOST_OFFSETS);
    if (!all.end_offset || entry->author.node_id != all.author)
        sim_trace(s, "node %d is the controller", entry->author.node_id);
    if (all.end_offset && entry->author.node_id != all.author)
        sim_count(PATH_NEW_CONTROLLER);
    all.author = entry->author.node_id;
    all.end_offset = entry->end_offset;
    for (size_t at = 0; at < entry->batches.length;) {
        const uint8_t *batch = entry->batches.data + at;
        all.batches[repl__batch_base_offset(batch)].crc = crc_of(batch);
        all.batches[repl__batch_base_offset(batch)].epoch = entry->epoch;
        at += repl__batch_size(batch);
    }
}

void metadata_history_put(sim *s, const char *key, uint8_t *bytes, size_t length)
{
    if (strncmp(key, LOG_PREFIX, strlen(LOG_PREFIX)) != 0 || strstr(key, ".checkpoint"))
        return;
    int64_t offset = strtoll(key + strlen(LOG_PREFIX), NULL, 10);
    if (strstr(key, ".floor")) {
        sim_count(PATH_CLEAN_UP);
        all.floor = REPL__MAX(all.floor, offset);
    } else if (offset < all.floor) {
        sim_trace(s, "the removed entry %lld is created again", (long long)offset);
        sim_count(PATH_ENTRY_RECREATED);
    } else if (offset == all.end_offset) {
        repl__cluster_entry entry;
        OK(repl__cluster_entry_parse(&(repl__buffer){.data = bytes, .length = length}, CLUSTER_ID,
                                     offset, &entry, ERR));
        add_entry(s, &entry);
    } else {
        sim_fail(s, "one metadata log", "an entry starts at %lld, and the log ends at %lld",
                 (long long)offset, (long long)all.end_offset);
    }
}

static void check_segment(void *context, const char *path, const uint8_t *bytes, size_t length)
{
    const node *n = context;
    size_t size = 0;
    if (strcmp(path + strlen(path) - strlen(".log"), ".log") != 0)
        return;
    for (size_t at = 0; repl__batch_check(bytes + at, length - at, &size) == REPL__BATCH_GOOD;
         at += size) {
        int64_t offset = repl__batch_base_offset(bytes + at);
        if (offset >= all.end_offset || all.batches[offset].crc != crc_of(bytes + at) ||
            all.batches[offset].epoch != repl__batch_leader_epoch(bytes + at))
            sim_fail(n->sim, "one metadata log", "node %d has another batch at offset %lld", n->id,
                     (long long)offset);
    }
}

void metadata_history_check(node *n)
{
    memfs_each_file(n->w->disk, COPY_FOLDER, check_segment, n);
}
