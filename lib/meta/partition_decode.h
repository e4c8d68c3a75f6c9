/* A short cut for the record that snapshots mostly consist of: a Partition with short lists and no
 * tagged field. Anything else, and anything malformed, is left to the general decoder. */
#ifndef REPL_META_PARTITION_DECODE_H
#define REPL_META_PARTITION_DECODE_H

#include "meta/schema.h"

#define REPL__SHORT_LIST_ITEMS 16

typedef struct repl__partition_lists {
    int32_t items[4][REPL__SHORT_LIST_ITEMS];
} repl__partition_lists;

static inline void repl__take_short_list(repl__cursor *in, int32_t *items, repl__i32_array *list)
{
    size_t count = (uint8_t)repl__take_i8(in) - (size_t)1;
    const uint8_t *bytes = count <= REPL__SHORT_LIST_ITEMS ? repl__take(in, 4 * count) : NULL;
    if (!bytes) {
        repl__cursor_fail(in);
        return;
    }
    for (size_t i = 0; i < count; i++)
        items[i] = repl__load_i32(bytes + 4 * i);
    *list = (repl__i32_array){items, count};
}

/* As repl__meta_decode, but false if the short cut does not apply. */
static inline bool repl__partition_decode(const uint8_t *data, size_t length,
                                          repl__partition_lists *lists, repl_meta_record *record)
{
    enum {
        VERSION_AT = 2,
        ID_AT = 3,
        TOPIC_AT = 7,
        LISTS_AT = 23
    };
    if (length < LISTS_AT || data[0] != 1 || data[1] != REPL_META_PARTITION || data[VERSION_AT] > 2)
        return false;
    repl__partition_record *body = record->body;
    record->kind = REPL_META_PARTITION;
    record->version = data[VERSION_AT];
    body->partition_id = repl__load_i32(data + ID_AT);
    memcpy(&body->topic_id, data + TOPIC_AT, sizeof body->topic_id);
    repl__cursor in = {data + LISTS_AT, data + length, false};
    repl__take_short_list(&in, lists->items[0], &body->replicas);
    repl__take_short_list(&in, lists->items[1], &body->isr);
    repl__take_short_list(&in, lists->items[2], &body->removing_replicas);
    repl__take_short_list(&in, lists->items[3], &body->adding_replicas);
    body->leader = repl__take_i32(&in);
    body->leader_epoch = repl__take_i32(&in);
    body->partition_epoch = repl__take_i32(&in);
    body->leader_recovery_state = 0;
    body->eligible_leader_replicas = body->last_known_elr = (repl__i32_array){0};
    size_t count = record->version ? (uint8_t)repl__take_i8(&in) - (size_t)1 : 0;
    if (count > REPL__SHORT_LIST_ITEMS)
        return false;
    body->directories.items = (repl_uuid *)repl__take(&in, count * sizeof(repl_uuid));
    body->directories.count = count;
    return repl__take_i8(&in) == 0 && !in.failed && !repl__cursor_left(&in);
}

#endif
