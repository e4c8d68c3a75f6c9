/* Ids may hold hyphens, and so may topics and negative numbers: all is parsed by width. */
#include "tier/keys.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"

#define CATALOG_PREFIX REPL__OWN_PREFIX "catalog/"
#define LOCAL_PREFIX "kafka-tiered-storage/"
#define ID_WIDTH (REPL_UUID_TEXT_SIZE - 1)

static const char *const object_names[] = {
    [REPL_TIER_INDEX_OFFSETS] = ".index",
    [REPL_TIER_INDEX_TIMES] = ".timeindex",
    [REPL_TIER_INDEX_PRODUCERS] = ".snapshot",
    [REPL_TIER_INDEX_EPOCHS] = ".leader_epoch_checkpoint",
    [REPL_TIER_INDEX_ABORTS] = ".txnindex",
    [REPL__OBJECT_LOG] = ".log",
    [REPL__OBJECT_INDEXES] = ".indexes",
    [REPL__OBJECT_MANIFEST] = ".rsm-manifest",
    [REPL__OBJECT_COMMIT] = "commit-",
    [REPL__OBJECT_INTENT] = "intent-",
    [REPL__OBJECT_FLOOR] = "floor-",
};

int repl__partition_check(const repl_tier_partition *partition, repl_error *err)
{
    if (!memchr(partition->topic, '\0', sizeof partition->topic) ||
        !repl__topic_name_valid(repl__span_of(partition->topic)))
        return repl__fail(err, REPL_EINVAL, "the topic's name is not one that Kafka allows");
    if (partition->partition < 0 || repl__uuid_is_zero(&partition->topic_id))
        return repl__fail(err, REPL_EINVAL, "a partition in a tier needs a number and a topic id");
    return 0;
}

int repl__partition_order(const repl_tier_partition *a, const repl_tier_partition *b)
{
    int order = strcmp(a->topic, b->topic);
    if (!order)
        order = memcmp(a->topic_id.bytes, b->topic_id.bytes, sizeof a->topic_id.bytes);
    return order ? order : (a->partition > b->partition) - (a->partition < b->partition);
}

static void format_prefix(char *key, const char *root, const repl_tier_partition *name)
{
    char id[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&name->topic_id, id);
    if (name->partition < 0)
        (void)snprintf(key, REPL__KEY_BYTES, "%s%s-%s/", root, name->topic, id);
    else
        (void)snprintf(key, REPL__KEY_BYTES, "%s%s-%s/%" PRId32 "/", root, name->topic, id,
                       name->partition);
}

void repl__data_prefix(char *key, const repl__place *place)
{
    if (place->layout != REPL_TIER_LAYOUT_LOCAL) {
        format_prefix(key, "", &place->name);
        return;
    }
    char id[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&place->name.topic_id, id);
    (void)snprintf(key, REPL__KEY_BYTES, "%s%s-%" PRId32 "-%s/", place->nested ? LOCAL_PREFIX : "",
                   place->name.topic, place->name.partition, id);
}

void repl__catalog_prefix(char *key, const repl__place *place)
{
    format_prefix(key, CATALOG_PREFIX, &place->name);
}

void repl__object_key(char *key, const repl__place *place, const repl__facts *facts,
                      repl__object object)
{
    if (object < REPL__OBJECT_COMMIT)
        repl__data_prefix(key, place);
    else
        repl__catalog_prefix(key, place);
    char id[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&facts->id, id);
    char *name = key + strlen(key);
    size_t room = REPL__KEY_BYTES - strlen(key);
    if (object < REPL__OBJECT_COMMIT)
        (void)snprintf(name, room, "%020" PRId64 "-%s%s", facts->start, id, object_names[object]);
    else if (object == REPL__OBJECT_FLOOR)
        (void)snprintf(name, room, "%010" PRId32 "-%s%020" PRId64 "-%010" PRId32,
                       facts->writer_epoch, object_names[object], facts->start, facts->first_epoch);
    else
        (void)snprintf(name, room,
                       "%010" PRId32 "-%s%020" PRId64 "-%020" PRId64 "-%010" PRId32 "-%010" PRId32
                       "-%020" PRId64 "-%010" PRIu32 "-%d-%s",
                       facts->writer_epoch, object_names[object], facts->start, facts->end - 1,
                       facts->first_epoch, facts->last_epoch, facts->max_timestamp,
                       facts->length_bytes, facts->has_aborts, id);
}

static repl__span take_text(repl__cursor *in, size_t width)
{
    const uint8_t *text = repl__take(in, width);
    return text ? (repl__span){(const char *)text, width} : repl__span_of("");
}

static bool take_literal(repl__cursor *in, const char *text)
{
    size_t length = strlen(text);
    return repl__cursor_left(in) >= length && memcmp(in->at, text, length) == 0 &&
           repl__take(in, length);
}

/* A number, and the hyphen after it unless the name ends there. */
static int64_t take_number(repl__cursor *in, size_t width, int64_t least, int64_t most)
{
    int64_t value = 0;
    if (!repl__parse_i64(take_text(in, width), &value) || value < least || value > most ||
        (repl__cursor_left(in) && !take_literal(in, "-"))) {
        repl__cursor_fail(in);
        return 0;
    }
    return value;
}

static void take_id(repl__cursor *in, repl_uuid *id)
{
    if (!repl__uuid_from_span(take_text(in, ID_WIDTH), id))
        repl__cursor_fail(in);
}

static repl__cursor over_last_name(const char *key)
{
    const char *name = repl__path_name(key);
    return repl__cursor_over(name, strlen(name));
}

repl__object repl__data_key_parse(const char *key, repl__facts *facts)
{
    repl__cursor in = over_last_name(key);
    *facts = (repl__facts){.start = take_number(&in, 20, 0, INT64_MAX - 1)};
    take_id(&in, &facts->id);
    for (repl__object object = 0; !in.failed && object < REPL__OBJECT_COMMIT; object++)
        if (strcmp((const char *)in.at, object_names[object]) == 0)
            return object;
    return REPL__OBJECT_NONE;
}

repl__object repl__marker_key_parse(const char *key, repl__facts *facts)
{
    repl__cursor in = over_last_name(key);
    *facts = (repl__facts){.writer_epoch = (int32_t)take_number(&in, 10, 0, INT32_MAX)};
    repl__object object = REPL__OBJECT_COMMIT;
    while (object < REPL__OBJECT_NONE && !take_literal(&in, object_names[object]))
        object++;
    facts->start = take_number(&in, 20, 0, INT64_MAX - 1);
    if (object != REPL__OBJECT_FLOOR)
        facts->end = take_number(&in, 20, facts->start, INT64_MAX - 1) + 1;
    facts->first_epoch = (int32_t)take_number(&in, 10, -1, INT32_MAX);
    if (object != REPL__OBJECT_FLOOR) {
        facts->last_epoch = (int32_t)take_number(&in, 10, facts->first_epoch, INT32_MAX);
        facts->max_timestamp = take_number(&in, 20, -1, INT64_MAX);
        facts->length_bytes = (uint32_t)take_number(&in, 10, 0, INT32_MAX);
        facts->has_aborts = take_number(&in, 1, 0, 1);
        take_id(&in, &facts->id);
    }
    return in.failed || repl__cursor_left(&in) ? REPL__OBJECT_NONE : object;
}

void repl__purge_key(char *key, const repl_tier_partition *name)
{
    char id[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&name->topic_id, id);
    (void)snprintf(key, REPL__KEY_BYTES, REPL__PURGE_PREFIX "%s/%s", name->topic, id);
}

bool repl__purge_key_parse(const char *key, repl_tier_partition *name)
{
    *name = (repl_tier_partition){.size = sizeof *name};
    repl__cursor in = repl__cursor_over(key, strlen(key));
    if (!take_literal(&in, REPL__PURGE_PREFIX))
        return false;
    repl__span topic = take_text(&in, strcspn((const char *)in.at, "/"));
    if (!take_literal(&in, "/"))
        return false;
    take_id(&in, &name->topic_id);
    if (in.failed || repl__cursor_left(&in) || !repl__topic_name_valid(topic))
        return false;
    memcpy(name->topic, topic.data, topic.length);
    return true;
}

/* Takes "/NUMBER" or "-NUMBER" off the end. */
static bool cut_partition(repl__span *text, char separator, int32_t *partition)
{
    size_t at = text->length;
    while (at > 0 && text->data[at - 1] >= '0' && text->data[at - 1] <= '9')
        at--;
    repl__span digits = {text->data + at, text->length - at};
    int64_t number = 0;
    if (at == 0 || text->data[at - 1] != separator || !repl__parse_i64(digits, &number) ||
        number > INT32_MAX || (digits.length > 1 && digits.data[0] == '0'))
        return false;
    *partition = (int32_t)number;
    text->length = at - 1;
    return true;
}

static bool cut_id(repl__span *text, repl_uuid *id)
{
    if (text->length <= ID_WIDTH || text->data[text->length - ID_WIDTH - 1] != '-')
        return false;
    text->length -= ID_WIDTH + 1;
    return repl__uuid_from_span((repl__span){text->data + text->length + 1, ID_WIDTH}, id);
}

bool repl__key_place(const char *key, repl__place *place)
{
    *place = (repl__place){.name = {.size = sizeof place->name}};
    repl__cursor in = repl__cursor_over(key, strlen(key));
    bool is_marker = take_literal(&in, CATALOG_PREFIX);
    place->nested = !is_marker && take_literal(&in, LOCAL_PREFIX);
    const char *start = (const char *)in.at;
    const char *last_slash = strrchr(start, '/');
    repl__facts facts;
    if (!last_slash || (is_marker ? repl__marker_key_parse(key, &facts)
                                  : repl__data_key_parse(key, &facts)) == REPL__OBJECT_NONE)
        return false;

    repl__span folder = {start, (size_t)(last_slash - start)};
    repl_tier_partition *name = &place->name;
    bool parsed;
    if (strchr(start, '/') == last_slash) {
        place->layout = REPL_TIER_LAYOUT_LOCAL;
        parsed = !is_marker && cut_id(&folder, &name->topic_id) &&
                 cut_partition(&folder, '-', &name->partition);
    } else {
        place->layout = is_marker ? REPL_TIER_LAYOUT_LIBREPL : REPL_TIER_LAYOUT_AIVEN;
        parsed = !place->nested && cut_partition(&folder, '/', &name->partition) &&
                 cut_id(&folder, &name->topic_id);
    }
    if (!parsed || !repl__topic_name_valid(folder))
        return false;
    memcpy(name->topic, folder.data, folder.length);
    return true;
}
