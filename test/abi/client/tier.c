/* A log whose oldest records have expired, whose next are only in a tier, and whose last are local.
 */
#include <string.h>

#include "client.h"

enum {
    END = 45
};

static repl_tier *open_tier(uint32_t flags)
{
    repl_tier_options options = {
        .size = sizeof options, .flags = flags, .directory = "tier", .owner = "fixture"};
    repl_tier *tier;
    OK(repl_tier_open(engine, &options, &tier, &err));
    OK(repl_tier_check(tier, &err));
    return tier;
}

void write_tier(void)
{
    repl_tier *tier = open_tier(REPL_TIER_CREATE);
    repl_log *log;
    repl_tier_log *remote;
    repl_builder *builder;
    OK(repl_log_open(engine, "tiered-1", REPL_LOG_CREATE, &log, &err));
    OK(repl_log_set(log, "local.retention.bytes", "1", &err));
    OK(repl_tier_log_attach(tier, log, &remote, &err));
    OK(repl_builder_new(engine, REPL_CODEC_NONE, &builder, &err));
    append_batches(log, builder, END / BATCH_RECORDS);
    OK(repl_tier_log_maintain(remote, &err));
    OK(repl_log_set(log, "retention.bytes", "1400", &err));
    OK(repl_tier_log_maintain(remote, &err));
    repl_builder_free(builder);
    repl_tier_log_close(remote);
    OK(repl_log_close(log, &err));
    repl_tier_close(tier);
}

/* Returns the tier's end. */
static int64_t read_remote(repl_tier_log *remote, int64_t offset)
{
    repl_tier_log_info info = {.size = sizeof info};
    OK(repl_tier_log_describe(remote, &info, &err));
    EXPECT(info.layout == REPL_TIER_LAYOUT_LIBREPL && info.start_offset == offset);
    EXPECT(info.hole_offset == -1 && info.segment_count > 1);
    while (offset < info.end_offset) {
        const uint8_t *data;
        size_t length;
        int64_t from = offset;
        OK(repl_tier_log_read(remote, &offset, 0, 200, &data, &length, &err));
        EXPECT(expect_batches(data, length, from) == offset);
    }
    int64_t found;
    OK(repl_tier_log_find_time(remote, FIRST_TIME_MS + offset - 2, &found, NULL, &err));
    EXPECT(found == offset - 2);
    OK(repl_tier_log_status(remote, &err));
    return offset;
}

static void read_local(repl_log *log, int64_t offset, int64_t end)
{
    uint8_t data[4096];
    size_t length;
    while (offset < end) {
        int64_t from = offset;
        OK(repl_log_read(log, &offset, REPL_READ_APPENDED, data, sizeof data, &length, &err));
        EXPECT(expect_batches(data, length, from) == offset);
    }
    EXPECT(offset == end);
}

static void restore(repl_tier *tier, int64_t start, int64_t end)
{
    size_t count;
    repl_tier_partition partition = {.size = sizeof partition};
    repl_tier_log *remote;
    repl_log *log;
    OK(repl_tier_scan(tier, &count, &err));
    OK(repl_tier_partition_at(tier, 0, &partition, &err));
    EXPECT(count == 1 && !strcmp(partition.topic, "tiered") && partition.partition == 1);
    OK(repl_tier_log_open(tier, &partition, &remote, &err));
    OK(repl_log_open(engine, "restored-1", REPL_LOG_CREATE, &log, &err));
    OK(repl_tier_log_restore(remote, log, &err));
    read_local(log, start, end);
    OK(repl_log_close(log, &err));
    repl_tier_log_close(remote);
}

void read_tier(void)
{
    repl_tier *tier = open_tier(0);
    repl_log *log;
    repl_tier_log *remote;
    repl_log_info info = {.size = sizeof info};
    OK(repl_log_open(engine, "tiered-1", 0, &log, &err));
    OK(repl_tier_log_attach(tier, log, &remote, &err));
    OK(repl_log_describe(log, &info, &err));
    EXPECT(info.start_offset > 0 && info.local_start_offset > info.start_offset);
    int64_t tier_end = read_remote(remote, info.start_offset);
    read_local(log, tier_end, END);
    repl_tier_log_close(remote);
    OK(repl_log_close(log, &err));
    restore(tier, info.start_offset, tier_end);
    repl_tier_close(tier);
}
