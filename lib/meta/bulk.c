#include "meta/bulk.h"

#define FRAME_VERSION 1
#define VERSION_AT 2
#define HIGHEST_VERSION 2
#define ID_AT 3
#define TOPIC_AT 7
#define REPLICAS_AT 23
#define STATE_BYTES 12 /* The leader and the two epochs. */
#define EMPTY_LIST 1
#define DIRECTORY_PROBES 4

void repl__bulk_init(repl__bulk *bulk, repl__topics *topics, const repl_allocator *mem)
{
    bulk->topics = topics;
    bulk->mem = mem;
}

static void end_run(repl__bulk *bulk)
{
    if (!bulk->run.count)
        return;
    bulk->run.bytes = bulk->room;
    if (repl__topic_append(bulk->holder, bulk->mem, &bulk->run))
        bulk->out_of_memory = true;
    else
        bulk->topics->partition_count += bulk->run.count;
    bulk->run = (repl__partition_run){0};
}

int repl__bulk_flush(repl__bulk *bulk)
{
    end_run(bulk);
    bulk->holder = NULL;
    return bulk->out_of_memory ? REPL_ENOMEM : 0;
}

static bool enter_topic(repl__bulk *bulk, const uint8_t *id)
{
    if (bulk->holder && memcmp(&bulk->topic_id, id, sizeof bulk->topic_id) == 0)
        return true;
    memcpy(&bulk->topic_id, id, sizeof bulk->topic_id);
    void **holder;
    if (repl__bulk_flush(bulk))
        return false;
    int rc = repl__topics_edit(bulk->topics, bulk->mem, &bulk->topic_id, &holder);
    bulk->out_of_memory = rc == REPL_ENOMEM;
    if (rc)
        return false;
    bulk->holder = holder;
    bulk->least_id = ((const repl__meta_topic *)*holder)->partition_end;
    return true;
}

static repl__known_directory *place_of(repl__bulk *bulk, const uint8_t *id, size_t probe)
{
    return &bulk->directories[(repl__load_u32(id + 12) + probe) % REPL__COUNT(bulk->directories)];
}

static bool holds(const repl__known_directory *known, const uint8_t *id)
{
    return known->number_plus_1 && memcmp(&known->id, id, sizeof known->id) == 0;
}

/* REPL_ENOMEM, or the number. Ids that crowd each other out are looked up in the image. */
__attribute__((noinline)) static int32_t search_directory(repl__bulk *bulk, const uint8_t *bytes)
{
    repl__known_directory *known = place_of(bulk, bytes, 0);
    for (size_t probe = 1; known->number_plus_1 && probe < DIRECTORY_PROBES; probe++)
        if (holds(known = place_of(bulk, bytes, probe), bytes))
            return known->number_plus_1 - 1;
    repl_uuid id;
    memcpy(&id, bytes, sizeof id);
    int32_t number = repl__topics_number_directory(bulk->topics, bulk->mem, &id);
    if (number < 0)
        bulk->out_of_memory = true;
    else
        *known = (repl__known_directory){id, number + 1};
    return number;
}

static int32_t number_directory(repl__bulk *bulk, const uint8_t *id)
{
    const repl__known_directory *known = place_of(bulk, id, 0);
    return holds(known, id) ? known->number_plus_1 - 1 : search_directory(bulk, id);
}

static bool all_zeros(const uint8_t *bytes, size_t length)
{
    for (size_t i = 0; i < length; i += sizeof(int64_t))
        if (repl__load_i64(bytes + i))
            return false;
    return true;
}

static int32_t *take_list(int32_t *values, const uint8_t *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = repl__load_i32(items + i * sizeof *values);
    return values + count;
}

/* Fills all but the slot. After the ids come the replicas, the ISR, two empty lists, the leader,
 * two epochs, directories (from version 1) and a count of tags. A list starts with its count
 * plus 1. Inlined behind so many checks, it would be compiled as cold code. */
__attribute__((noinline)) static bool pack(repl__bulk *bulk, const uint8_t *data, size_t length,
                                           repl__meta_partition *out)
{
    *out = (repl__meta_partition){0};
    size_t replicas = data[REPLICAS_AT] - (size_t)1;
    size_t isr_at = REPLICAS_AT + 1 + replicas * sizeof(int32_t);
    if (replicas > REPL__BULK_LIST_ITEMS || isr_at >= length)
        return false;
    size_t isr = data[isr_at] - (size_t)1;
    size_t moves_at = isr_at + 1 + isr * sizeof(int32_t);
    size_t state_at = moves_at + 2;
    size_t directories = data[VERSION_AT] ? replicas : 0;
    size_t directories_at = state_at + STATE_BYTES + (data[VERSION_AT] > 0);
    if (isr > replicas || directories_at + directories * sizeof(repl_uuid) + 1 != length ||
        data[moves_at] != EMPTY_LIST || data[moves_at + 1] != EMPTY_LIST || data[length - 1] ||
        (data[VERSION_AT] && data[directories_at - 1] != replicas + 1))
        return false;
    if (all_zeros(data + directories_at, directories * sizeof(repl_uuid)))
        directories = 0;
    out->length_bytes = (uint32_t)(sizeof *out + (replicas + isr + directories) * sizeof(int32_t));
    out->leader = repl__load_i32(data + state_at);
    out->leader_epoch = repl__load_i32(data + state_at + 4);
    out->partition_epoch = repl__load_i32(data + state_at + 8);
    out->counts[REPL__REPLICAS] = (uint16_t)replicas;
    out->counts[REPL__ISR] = (uint16_t)isr;
    out->has_directories = directories > 0;
    int32_t *values = take_list(out->values, data + REPLICAS_AT + 1, replicas);
    values = take_list(values, data + isr_at + 1, isr);
    for (size_t i = 0; i < directories; i++)
        if ((values[i] = number_directory(bulk, data + directories_at + i * sizeof(repl_uuid))) < 0)
            return false;
    return true;
}

bool repl__bulk_take(repl__bulk *bulk, const uint8_t *data, size_t length)
{
    if (length <= REPLICAS_AT || data[0] != FRAME_VERSION || data[1] != REPL_META_PARTITION ||
        data[VERSION_AT] > HIGHEST_VERSION || !enter_topic(bulk, data + TOPIC_AT))
        return false;
    uint32_t id = repl__load_u32(data + ID_AT);
    if (id < bulk->least_id || id >= REPL__PARTITION_LIMIT)
        return false;
    repl__partition_run *run = &bulk->run;
    if (id / REPL__GROUP_SLOTS != run->last_id / REPL__GROUP_SLOTS)
        end_run(bulk);
    repl__meta_partition *partition = (void *)((char *)bulk->room + run->length_bytes);
    if (bulk->out_of_memory || !pack(bulk, data, length, partition))
        return false;
    partition->slot = (uint8_t)(id % REPL__GROUP_SLOTS);
    run->slots |= (uint16_t)(1U << partition->slot);
    run->length_bytes += partition->length_bytes;
    run->count++;
    run->last_id = id;
    bulk->least_id = id + 1;
    return true;
}
