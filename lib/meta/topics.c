#include "meta/topics.h"

#include "base/table.h"
#include "meta/fields.h"

#define MOST_LIST_ITEMS INT16_MAX
#define USUAL_VALUES 48
#define KEEP_LEADER (-2)
#define KEEP_RECOVERY_STATE (-1)

typedef struct repl__directory {
    repl__shared shared;
    int32_t number;
    repl_uuid id;
} directory;

typedef struct topic_name {
    repl__shared shared;
    repl_uuid id;
    uint8_t length;
    char text[];
} topic_name;

typedef union name_probe {
    topic_name name;
    char room[sizeof(topic_name) + UINT8_MAX];
} name_probe;

static topic_name *name_fill(topic_name *name, repl__span text)
{
    name->length = (uint8_t)text.length;
    memcpy(name->text, text.data, text.length);
    return name;
}

void repl__topic_name_unify(repl__span name, char *unified)
{
    for (size_t i = 0; i < name.length; i++)
        unified[i] = (char)(name.data[i] == '.' ? '_' : name.data[i]);
}

static uint64_t topic_rank(const void *item)
{
    return (uint64_t)repl__load_i64(((const repl__meta_topic *)item)->id.bytes);
}

static int topic_compare(const void *a, const void *b)
{
    return memcmp(&((const repl__meta_topic *)a)->id, &((const repl__meta_topic *)b)->id,
                  sizeof(repl_uuid));
}

/* Names often share a long prefix, so they are ranked by a hash. It needs no secret seed, because
 * names that collide are still found in logarithmic time. Periods count as underscores, which puts
 * a name next to its twins. */
static uint64_t name_rank(const void *item)
{
    const topic_name *name = item;
    char unified[UINT8_MAX];
    repl__topic_name_unify((repl__span){name->text, name->length}, unified);
    return repl__hash_bytes(0, unified, name->length);
}

static int name_compare(const void *a, const void *b)
{
    const topic_name *left = a;
    const topic_name *right = b;
    return repl__span_order((repl__span){left->text, left->length},
                            (repl__span){right->text, right->length});
}

static uint64_t directory_rank(const void *item)
{
    return (uint64_t)repl__load_i64(((const directory *)item)->id.bytes);
}

static int directory_compare(const void *a, const void *b)
{
    return memcmp(&((const directory *)a)->id, &((const directory *)b)->id, sizeof(repl_uuid));
}

static const repl__map_type topic_type = {topic_rank, topic_compare, repl__topic_release,
                                          REPL__USUAL_GROUP_BYTES};
static const repl__map_type name_type = {name_rank, name_compare, repl__release_flat, 0};
static const repl__map_type directory_type = {directory_rank, directory_compare, repl__release_flat,
                                              0};

void repl__topics_init(repl__topics *topics)
{
    *topics = (repl__topics){.by_id.type = &topic_type,
                             .by_name.type = &name_type,
                             .directory_numbers.type = &directory_type};
}

void repl__topics_share(const repl__topics *topics)
{
    repl__map_share(&topics->by_id);
    repl__map_share(&topics->by_name);
    repl__map_share(&topics->directory_numbers);
    repl__vector_share(&topics->directories);
}

void repl__topics_release(repl__topics *topics, const repl_allocator *mem)
{
    repl__map_release(&topics->by_id, mem);
    repl__map_release(&topics->by_name, mem);
    repl__map_release(&topics->directory_numbers, mem);
    repl__vector_release(&topics->directories, mem);
    topics->partition_count = 0;
    topics->may_have_elr = false;
}

const repl__meta_topic *repl__topics_by_id(const repl__topics *topics, const repl_uuid *id)
{
    return repl__map_find(&topics->by_id, &(repl__meta_topic){.id = *id});
}

const repl__meta_topic *repl__topics_by_name(const repl__topics *topics, repl__span name)
{
    if (!name.length || name.length > UINT8_MAX)
        return NULL;
    name_probe probe;
    const topic_name *found = repl__map_find(&topics->by_name, name_fill(&probe.name, name));
    return found ? repl__topics_by_id(topics, &found->id) : NULL;
}

const repl__meta_topic *repl__topics_twin(const repl__topics *topics, repl__span name)
{
    name_probe probe;
    char other[UINT8_MAX];
    repl__topic_name_unify(name, name_fill(&probe.name, name)->text);
    uint64_t rank = name_rank(&probe.name);
    /* An underscore sorts after a period, so every twin is at or before the probe's place. */
    for (size_t i = repl__map_position(&topics->by_name, &probe.name) + 1, first = i; i > 0; i--) {
        const topic_name *found = repl__map_at(&topics->by_name, i - 1);
        if (!found || name_rank(found) != rank) {
            if (i == first)
                continue;
            break;
        }
        repl__topic_name_unify((repl__span){found->text, found->length}, other);
        if (found->length == name.length && !memcmp(other, probe.name.text, name.length))
            return repl__topics_by_id(topics, &found->id);
    }
    return NULL;
}

static size_t list_item_count(const repl__meta_partition *partition)
{
    size_t count = 0;
    for (int list = 0; list < REPL__LIST_COUNT; list++)
        count += partition->counts[list];
    return count;
}

#define LISTS_OF(record)                                                                           \
    {                                                                                              \
        &(record)->replicas, &(record)->isr, &(record)->removing_replicas,                         \
            &(record)->adding_replicas, &(record)->eligible_leader_replicas,                       \
            &(record)->last_known_elr                                                              \
    }

void repl__partition_to_record(const repl__meta_partition *partition, repl__partition_record *out)
{
    out->leader = partition->leader;
    out->leader_epoch = partition->leader_epoch;
    out->partition_epoch = partition->partition_epoch;
    out->leader_recovery_state = partition->recovery_state;
    repl__i32_array *const lists[] = LISTS_OF(out);
    int32_t *items = (int32_t *)partition->values;
    for (int list = 0; list < REPL__LIST_COUNT; list++) {
        *lists[list] = (repl__i32_array){items, partition->counts[list]};
        items += partition->counts[list];
    }
}

void repl__partition_describe(const repl__meta_partition *partition, uint32_t index,
                              repl_meta_partition *out)
{
    const uint16_t *counts = partition->counts;
    *out = (repl_meta_partition){.size = sizeof *out,
                                 .partition = (int32_t)index,
                                 .leader = partition->leader,
                                 .leader_epoch = partition->leader_epoch,
                                 .partition_epoch = partition->partition_epoch,
                                 .recovery_state = partition->recovery_state,
                                 .replica_count = counts[REPL__REPLICAS],
                                 .isr_count = counts[REPL__ISR],
                                 .removing_count = counts[REPL__REMOVING],
                                 .adding_count = counts[REPL__ADDING],
                                 .elr_count = counts[REPL__ELR],
                                 .last_known_elr_count = counts[REPL__LAST_KNOWN_ELR],
                                 .replicas = partition->values};
    out->isr = out->replicas + out->replica_count;
    out->removing = out->isr + out->isr_count;
    out->adding = out->removing + out->removing_count;
    out->elr = out->adding + out->adding_count;
    out->last_known_elr = out->elr + out->elr_count;
}

int repl__partition_replica(const repl__meta_partition *partition, int32_t broker_id)
{
    for (int i = 0; partition && i < partition->counts[REPL__REPLICAS]; i++)
        if (partition->values[i] == broker_id)
            return i;
    return -1;
}

repl_uuid repl__partition_directory(const repl__topics *topics,
                                    const repl__meta_partition *partition, size_t replica)
{
    if (!partition->has_directories)
        return (repl_uuid){{0}};
    uint32_t number = (uint32_t)partition->values[list_item_count(partition) + replica];
    return ((const directory *)repl__vector_get(&topics->directories, number))->id;
}

bool repl__partitions_equal(const repl__topics *a_topics, const repl__meta_partition *a,
                            const repl__topics *b_topics, const repl__meta_partition *b)
{
    if (a->partition_epoch != b->partition_epoch || a->leader_epoch != b->leader_epoch ||
        a->leader != b->leader || a->recovery_state != b->recovery_state ||
        memcmp(a->counts, b->counts, sizeof a->counts) != 0 ||
        memcmp(a->values, b->values, list_item_count(a) * sizeof(int32_t)) != 0)
        return false;
    if (a_topics->directories.root == b_topics->directories.root)
        return a->length_bytes == b->length_bytes &&
               memcmp(a->values, b->values, a->length_bytes - sizeof *a) == 0;
    for (size_t i = 0; i < a->counts[REPL__REPLICAS]; i++) {
        repl_uuid left = repl__partition_directory(a_topics, a, i);
        repl_uuid right = repl__partition_directory(b_topics, b, i);
        if (!repl__uuid_equal(&left, &right))
            return false;
    }
    return true;
}

/* What the functions below change, and where they report. */
typedef struct target {
    repl__topics *topics;
    const repl_allocator *mem;
    repl_error *err;
} target;

static int fail_about_id(const target *to, const repl_uuid *id, const char *what)
{
    char text[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(id, text);
    return repl__fail(to->err, REPL_ECORRUPT, "topic id %s %s", text, what);
}

static int add_topic(const target *to, const repl__topic_record *record)
{
    repl__span text = record->name;
    /* Hosts make paths of these names. */
    if (!repl__topic_name_valid(text))
        return repl__fail(to->err, REPL_ECORRUPT, "the topic's name is not a legal one");
    topic_name *name = repl__alloc(to->mem, sizeof *name + text.length);
    if (!name)
        return repl__fail_memory(to->err);
    repl__shared_init(&name->shared);
    name->id = record->topic_id;
    int rc = repl__map_add(&to->topics->by_name, to->mem, name_fill(name, text));
    if (rc == REPL_EEXIST)
        return repl__fail(to->err, REPL_ECORRUPT, "topic %.*s exists already", (int)text.length,
                          text.data);
    repl__meta_topic *topic = rc ? NULL : repl__topic_new(to->mem, &record->topic_id, text);
    rc = topic ? repl__map_add(&to->topics->by_id, to->mem, topic) : REPL_ENOMEM;
    if (rc == REPL_EEXIST && !repl__map_remove(&to->topics->by_name, to->mem, name))
        return fail_about_id(to, &record->topic_id, "is in use");
    return rc ? repl__fail_memory(to->err) : 0;
}

static int remove_topic(const target *to, const repl_uuid *id)
{
    const repl__meta_topic *topic = repl__topics_by_id(to->topics, id);
    if (!topic)
        return fail_about_id(to, id, "is unknown");
    to->topics->partition_count -= topic->partition_count;
    name_probe probe;
    name_fill(&probe.name, repl__topic_name_of(topic));
    if (repl__map_remove(&to->topics->by_name, to->mem, &probe.name) ||
        repl__map_remove(&to->topics->by_id, to->mem, topic))
        return repl__fail_memory(to->err);
    return 0;
}

int repl__topics_edit(repl__topics *topics, const repl_allocator *mem, const repl_uuid *id,
                      void ***holder)
{
    return repl__map_edit(&topics->by_id, mem, &(repl__meta_topic){.id = *id}, holder);
}

static int find_to_edit(const target *to, const repl_uuid *id, void ***holder)
{
    int rc = repl__topics_edit(to->topics, to->mem, id, holder);
    if (rc)
        return rc == REPL_ENOMEM ? repl__fail_memory(to->err) : fail_about_id(to, id, "is unknown");
    return 0;
}

int32_t repl__topics_number_directory(repl__topics *topics, const repl_allocator *mem,
                                      const repl_uuid *id)
{
    const directory *found = repl__map_find(&topics->directory_numbers, &(directory){.id = *id});
    if (found)
        return found->number;
    repl__vector *all = &topics->directories;
    directory *fresh = all->end < REPL__VECTOR_LIMIT ? repl__alloc(mem, sizeof *fresh) : NULL;
    if (!fresh)
        return REPL_ENOMEM;
    repl__shared_init(&fresh->shared);
    fresh->number = (int32_t)all->end;
    fresh->id = *id;
    if (repl__vector_set(all, mem, all->end, fresh) ||
        repl__map_put(&topics->directory_numbers, mem, repl__share(fresh)))
        return REPL_ENOMEM;
    return fresh->number;
}

static bool all_migrating(repl__uuid_array directories)
{
    static const repl_uuid migrating;
    for (size_t i = 0; i < directories.count; i++)
        if (memcmp(&directories.items[i], &migrating, sizeof migrating) != 0)
            return false;
    return true;
}

static int check_partition(const repl__partition_record *record, size_t directory_count,
                           size_t *value_count, repl_error *err)
{
    if (record->partition_id < 0 || record->partition_id >= REPL__PARTITION_LIMIT)
        return repl__fail(err, REPL_ELIMIT, "partition id %d is outside 0 to %d",
                          record->partition_id, REPL__PARTITION_LIMIT - 1);
    if (record->leader_recovery_state < 0 || record->leader_recovery_state > 1)
        return repl__fail(err, REPL_ECORRUPT, "unknown leader recovery state %d",
                          record->leader_recovery_state);
    if (directory_count && directory_count != record->replicas.count)
        return repl__fail(err, REPL_ECORRUPT, "partition %d has %zu replicas but %zu directories",
                          record->partition_id, record->replicas.count, directory_count);
    const repl__i32_array *const lists[] = LISTS_OF(record);
    *value_count = directory_count;
    for (int list = 0; list < REPL__LIST_COUNT; list++) {
        if (lists[list]->count > MOST_LIST_ITEMS)
            return repl__fail(err, REPL_ELIMIT, "partition %d lists %zu replicas, more than %d",
                              record->partition_id, lists[list]->count, MOST_LIST_ITEMS);
        *value_count += lists[list]->count;
    }
    return 0;
}

/* Returns where the directory numbers go. */
static int32_t *fill_partition(repl__meta_partition *partition,
                               const repl__partition_record *record)
{
    partition->leader = record->leader;
    partition->leader_epoch = record->leader_epoch;
    partition->partition_epoch = record->partition_epoch;
    partition->recovery_state = record->leader_recovery_state;
    const repl__i32_array *const lists[] = LISTS_OF(record);
    int32_t *next = partition->values;
    for (int list = 0; list < REPL__LIST_COUNT; list++) {
        partition->counts[list] = (uint16_t)lists[list]->count;
        for (size_t i = 0; i < lists[list]->count; i++)
            *next++ = lists[list]->items[i];
    }
    return next;
}

static int number_directories(const target *to, repl__uuid_array directories, int32_t *numbers)
{
    for (size_t i = 0; i < directories.count; i++) {
        numbers[i] = repl__topics_number_directory(to->topics, to->mem, &directories.items[i]);
        if (numbers[i] < 0)
            return REPL_ENOMEM;
    }
    return 0;
}

static int put_partition(const target *to, void **holder, int32_t id,
                         repl__meta_partition *partition)
{
    uint32_t count_before = ((const repl__meta_topic *)*holder)->partition_count;
    if (repl__topic_put(holder, to->mem, (uint32_t)id, partition))
        return REPL_ENOMEM;
    to->topics->partition_count +=
        ((const repl__meta_topic *)*holder)->partition_count - count_before;
    to->topics->may_have_elr |=
        partition->counts[REPL__ELR] || partition->counts[REPL__LAST_KNOWN_ELR];
    return 0;
}

/* The directories are those of `keep`, if it is given, and else the record's. The partition is
 * built aside, since the record's lists may be those of the one that it replaces. */
static int set_partition(const target *to, void **holder, const repl__partition_record *record,
                         const repl__meta_partition *keep)
{
    size_t directory_count = all_migrating(record->directories) ? 0 : record->directories.count;
    if (keep && keep->has_directories)
        directory_count = keep->counts[REPL__REPLICAS];
    size_t value_count = 0;
    int rc = check_partition(record, directory_count, &value_count, to->err);
    if (rc)
        return rc;
    union {
        repl__meta_partition partition;
        char room[sizeof(repl__meta_partition) + USUAL_VALUES * sizeof(int32_t)];
    } usual;
    size_t length_bytes = sizeof usual.partition + value_count * sizeof(int32_t);
    void *large = value_count > USUAL_VALUES ? repl__alloc(to->mem, length_bytes) : NULL;
    if (value_count > USUAL_VALUES && !large)
        return repl__fail_memory(to->err);
    repl__meta_partition *partition = large ? large : &usual.partition;
    int32_t *numbers = fill_partition(partition, record);
    partition->length_bytes = (uint32_t)length_bytes;
    partition->has_directories = directory_count > 0;
    if (keep)
        memcpy(numbers, keep->values + list_item_count(keep), directory_count * sizeof *numbers);
    else if (directory_count)
        rc = number_directories(to, record->directories, numbers);
    if (!rc)
        rc = put_partition(to, holder, record->partition_id, partition);
    repl__free(to->mem, large);
    return rc ? repl__fail_memory(to->err) : 0;
}

/* Epochs wrap as Java's do. */
static int32_t next_epoch(int32_t epoch)
{
    return (int32_t)((uint32_t)epoch + 1);
}

static int change_partition(const target *to, void **holder, const repl__partition_record *change)
{
    const repl__meta_topic *topic = *holder;
    const repl__meta_partition *old = repl__topic_partition(topic, (uint32_t)change->partition_id);
    if (!old)
        return repl__fail(to->err, REPL_ECORRUPT, "topic %s has no partition %d", topic->name,
                          change->partition_id);
    repl__partition_record merged = {.partition_id = change->partition_id,
                                     .directories = change->directories};
    repl__partition_to_record(old, &merged);
    const repl__i32_array *const changes[] = LISTS_OF(change);
    repl__i32_array *const lists[] = LISTS_OF(&merged);
    for (int list = 0; list < REPL__LIST_COUNT; list++)
        if (changes[list]->items)
            *lists[list] = *changes[list];
    if (change->leader != KEEP_LEADER) {
        merged.leader = change->leader;
        merged.leader_epoch = next_epoch(merged.leader_epoch);
    }
    if (change->leader_recovery_state != KEEP_RECOVERY_STATE)
        merged.leader_recovery_state = change->leader_recovery_state;
    merged.partition_epoch = next_epoch(merged.partition_epoch);
    return set_partition(to, holder, &merged, change->directories.items ? NULL : old);
}

static int clear_topic_elr(const target *to, const repl__meta_topic *topic)
{
    int32_t none;
    repl__partition_record change = {.topic_id = topic->id,
                                     .leader = KEEP_LEADER,
                                     .leader_recovery_state = KEEP_RECOVERY_STATE,
                                     .eligible_leader_replicas = {&none, 0},
                                     .last_known_elr = {&none, 0}};
    const repl__meta_partition *partition;
    for (uint32_t i = 0; (partition = repl__topic_next_partition(topic, &i)); i++) {
        if (!partition->counts[REPL__ELR] && !partition->counts[REPL__LAST_KNOWN_ELR])
            continue;
        void **holder;
        change.partition_id = (int32_t)i;
        int rc = find_to_edit(to, &change.topic_id, &holder);
        if (rc || (rc = change_partition(to, holder, &change)))
            return rc;
        topic = *holder;
    }
    return 0;
}

static int clear_elr(const target *to, repl__span name)
{
    const repl__meta_topic *topic;
    if (name.length) {
        topic = repl__topics_by_name(to->topics, name);
        if (topic)
            return clear_topic_elr(to, topic);
        if (!repl__topic_name_valid(name))
            name = repl__span_of("of that name");
        return repl__fail(to->err, REPL_ECORRUPT, "there is no topic %.*s", (int)name.length,
                          name.data);
    }
    int rc = 0;
    for (size_t i = 0; !rc && (topic = repl__map_at(&to->topics->by_id, i)); i++)
        rc = clear_topic_elr(to, topic);
    return rc;
}

int repl__topics_replay(repl__topics *topics, const repl_allocator *mem,
                        const repl_meta_record *record, repl_error *err)
{
    const target to = {topics, mem, err};
    if (record->kind == REPL_META_TOPIC)
        return add_topic(&to, record->body);
    if (record->kind == REPL_META_REMOVE_TOPIC)
        return remove_topic(&to, &((const repl__topic_record *)record->body)->topic_id);
    if (record->kind == REPL_META_CLEAR_ELR)
        return clear_elr(&to, ((const repl__clear_elr_record *)record->body)->topic_name);
    const repl__partition_record *partition = record->body;
    void **holder;
    int rc = find_to_edit(&to, &partition->topic_id, &holder);
    if (rc)
        return rc;
    if (record->kind == REPL_META_PARTITION)
        return set_partition(&to, holder, partition, NULL);
    return change_partition(&to, holder, partition);
}
