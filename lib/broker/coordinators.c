#include "broker/coordinators.h"

/* Takes one character off the front. Malformed bytes give some value, as they do in Java. */
static uint32_t take_code_point(repl__cursor *in)
{
    uint32_t first = (uint8_t)repl__take_i8(in);
    int following = (first >= 0xc0) + (first >= 0xe0) + (first >= 0xf0);
    uint32_t code_point = following ? first & (0x3fU >> following) : first;
    for (; following; following--)
        code_point = code_point << 6 | ((uint8_t)repl__take_i8(in) & 0x3f);
    return code_point;
}

int32_t repl__java_hash(repl__span text)
{
    uint32_t hash = 0;
    for (repl__cursor in = repl__cursor_over(text.data, text.length); repl__cursor_left(&in);) {
        uint32_t unit = take_code_point(&in);
        if (unit > 0xffff) { /* Java sees a surrogate pair. */
            hash = hash * 31 + 0xd800 + ((unit - 0x10000) >> 10);
            unit = 0xdc00 + (unit & 0x3ff);
        }
        hash = hash * 31 + unit;
    }
    return (int32_t)hash;
}

const repl__broker_metadata *repl__coordinator_of(const repl__broker *broker, int key_type,
                                                  repl__span key)
{
    static const char *const topics[] = {[REPL__COORDINATOR_GROUP] = "__consumer_offsets",
                                         [REPL__COORDINATOR_TRANSACTION] = "__transaction_state",
                                         [REPL__COORDINATOR_SHARE] = "__share_group_state"};
    repl_meta_topic topic = {.size = sizeof topic};
    if (!repl__broker_has_coordinators(broker) ||
        repl_meta_image_topic(broker->image, topics[key_type], &topic) || !topic.partition_count)
        return NULL;
    int32_t hash = repl__java_hash(key);
    uint32_t magnitude = hash == INT32_MIN ? 0 : (uint32_t)(hash < 0 ? -hash : hash);
    repl_meta_partition partition = {.size = sizeof partition};
    if (repl_meta_image_partition(broker->image, &topic.id,
                                  (int32_t)(magnitude % topic.partition_count), &partition))
        return NULL;
    return repl__broker_metadata_of(broker, partition.leader);
}
