/* Finding, parsing and printing settings by the table. */
#include "base/settings.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

#define NAME_MOST 96
#define RANK_OWN_NAME 3

_Static_assert(REPL__TOPIC_SETTING_COUNT <= 64, "repl__overrides has a 64-bit mask");

/* Every program links this table. So the descriptions, which only the manual needs, are left out,
 * and a default lies behind its name, which saves a pointer and its relocation. */
static const repl__setting_row rows[REPL__SETTING_COUNT] = {
#define TOPIC(id, name, broker_name, kind, default_value, least, most, choices, description)       \
    [REPL__##id] = {name "\0" default_value, broker_name, REPL__KIND_##kind, least, most, choices},
#define BROKER(id, name, kind, default_value, least, most, choices, description)                   \
    [REPL__##id] = {name "\0" default_value, NULL, REPL__KIND_##kind, least, most, choices},
#include "base/settings/all.def"
};

/* Kafka's other names for a setting. The finest unit that is set wins, in whatever order. */
static const repl__setting_alias aliases[] = {
    {"broker.id", "node.id", 1, 2},
    {"log.retention.hours", "log.retention.ms", 3600000, 1},
    {"log.retention.minutes", "log.retention.ms", 60000, 2},
    {"log.roll.hours", "log.roll.ms", 3600000, 1},
    {"log.roll.jitter.hours", "log.roll.jitter.ms", 3600000, 1},
    {"log.dir", "log.dirs", 1, 2},
    {NULL, NULL, 0, 0},
};

const repl__setting_row *repl__setting_row_of(repl__setting_id id)
{
    return &rows[id];
}

const char *repl__setting_default(const repl__setting_row *row)
{
    return row->name + strlen(row->name) + 1;
}

const repl__setting_alias *repl__setting_aliases(void)
{
    return aliases;
}

size_t repl__edit_distance(const char *a, const char *b)
{
    size_t b_length = strlen(b);
    size_t costs[NAME_MOST + 1];
    if (b_length > NAME_MOST)
        return SIZE_MAX;
    for (size_t j = 0; j <= b_length; j++)
        costs[j] = j;
    for (; *a; a++) {
        size_t diagonal = costs[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = costs[j];
            costs[j] = REPL__MIN(replaced, REPL__MIN(costs[j], costs[j - 1]) + 1);
        }
    }
    return costs[b_length];
}

static int fail_unknown(const char *name, size_t row_count, repl_error *err)
{
    const char *nearest = NULL;
    size_t least = strlen(name) / 4 + 2;
    for (size_t i = 0; err && i < 2 * row_count; i++) {
        const char *known = i % 2 ? rows[i / 2].broker_name : rows[i / 2].name;
        size_t distance = known ? repl__edit_distance(known, name) : SIZE_MAX;
        if (distance < least) {
            least = distance;
            nearest = known;
        }
    }
    const char *scope = row_count == REPL__SETTING_COUNT ? "" : "topic ";
    if (nearest)
        return repl__fail(err, REPL_ENOTFOUND, "unknown %ssetting \"%.200s\"; did you mean \"%s\"?",
                          scope, name, nearest);
    return repl__fail(err, REPL_ENOTFOUND, "unknown %ssetting \"%.200s\"", scope, name);
}

static int find(const char *name, size_t row_count, size_t *id, repl_error *err)
{
    if (!name)
        return repl__fail(err, REPL_EINVAL, "the setting's name is NULL");
    for (*id = 0; *id < row_count; ++*id) {
        const repl__setting_row *row = &rows[*id];
        if (strcmp(name, row->name) == 0 ||
            (row->broker_name && strcmp(name, row->broker_name) == 0))
            return 0;
    }
    return fail_unknown(name, row_count, err);
}

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool parse_choice(const char *choices, repl__span text, int64_t *index)
{
    repl__span rest = repl__span_of(choices);
    repl__span choice;
    for (*index = 0; repl__next_item(&rest, &choice); ++*index) {
        size_t same = 0;
        while (same < REPL__MIN(choice.length, text.length) &&
               lower(choice.data[same]) == lower(text.data[same]))
            same++;
        if (same == choice.length && same == text.length)
            return true;
    }
    return false;
}

static bool parse_set(const char *choices, repl__span text, int64_t *mask)
{
    repl__span item;
    for (*mask = 0; repl__next_item(&text, &item);) {
        int64_t index = 0;
        if (!parse_choice(choices, item, &index))
            return false;
        *mask |= (int64_t)1 << index;
    }
    return true;
}

/* strtod would follow the host's locale. Java prints small values as 1.0E-4. */
static bool parse_ratio(repl__span text, int64_t *millionths)
{
    int64_t digits = 0;
    int64_t exponent = 6;
    size_t digit_count = 0;
    bool in_fraction = false;
    size_t at = 0;
    for (; at < text.length && lower(text.data[at]) != 'e'; at++) {
        int digit = text.data[at] - '0';
        if (text.data[at] == '.' && !in_fraction) {
            in_fraction = true;
            continue;
        }
        if (digit < 0 || digit > 9)
            return false;
        digit_count++;
        if (digits < INT64_MAX / 100) {
            digits = digits * 10 + digit;
            exponent -= in_fraction;
        } else if (!in_fraction) {
            return false;
        }
    }
    int64_t shift = 0;
    if (at < text.length &&
        (!repl__parse_i64((repl__span){text.data + at + 1, text.length - at - 1}, &shift) ||
         shift < -400 || shift > 400))
        return false;
    for (exponent += shift; exponent < 0; exponent++)
        digits /= 10;
    for (; exponent > 0; exponent--)
        if (__builtin_mul_overflow(digits, 10, &digits))
            return false;
    *millionths = digits;
    return digit_count > 0;
}

static int parse(const repl__setting_row *row, const char *name, const char *value, int64_t scale,
                 int64_t *number, repl_error *err)
{
    repl__span text = repl__span_trim(repl__span_of(value));
    const char *choices = row->kind == REPL__KIND_BOOL ? "false,true" : row->choices;
    *number = 0;
    switch (row->kind) {
    case REPL__KIND_NUMBER:
        /* Negative values mean "no limit" and the like in every unit. */
        if (repl__parse_i64(text, number) &&
            (*number < 0 || !__builtin_mul_overflow(*number, scale, number)) &&
            *number >= row->least && *number <= row->most)
            return 0;
        return repl__fail(err, REPL_EINVAL,
                          "%s is \"%.100s\", not a whole number from %lld to %lld", name, value,
                          (long long)(row->least < 0 ? row->least : row->least / scale),
                          (long long)(row->most / scale));
    case REPL__KIND_RATIO:
        if (parse_ratio(text, number) && *number >= row->least && *number <= row->most)
            return 0;
        return repl__fail(err, REPL_EINVAL, "%s is \"%.100s\", not a number from %lld to %lld",
                          name, value, (long long)(row->least / REPL__RATIO_ONE),
                          (long long)(row->most / REPL__RATIO_ONE));
    case REPL__KIND_SET:
        if (parse_set(choices, text, number))
            return 0;
        return repl__fail(err, REPL_EINVAL, "%s is \"%.100s\", not a list of: %s", name, value,
                          choices);
    case REPL__KIND_TEXT:
        return 0;
    default:
        if (parse_choice(choices, text, number))
            return 0;
        return repl__fail(err, REPL_EINVAL, "%s is \"%.100s\", not one of: %s", name, value,
                          choices);
    }
}

void repl__settings_init(repl__settings *settings)
{
    memset(settings, 0, sizeof *settings);
    for (size_t id = 0; id < REPL__SETTING_COUNT; id++)
        (void)parse(&rows[id], rows[id].name, repl__setting_default(&rows[id]), 1,
                    &settings->numbers[id], NULL);
}

void repl__settings_release(repl__settings *settings, const repl_allocator *mem)
{
    for (size_t id = 0; id < REPL__SETTING_COUNT; id++)
        repl__free(mem, settings->texts[id]);
    for (repl__listener_value *value; (value = settings->by_listener); repl__free(mem, value))
        settings->by_listener = value->next;
}

static repl__setting_alias resolve(const char *name)
{
    for (const repl__setting_alias *alias = aliases; name && alias->name; alias++)
        if (strcmp(name, alias->name) == 0)
            return *alias;
    return (repl__setting_alias){name, name, 1, RANK_OWN_NAME};
}

int repl__settings_parse(const char *name, const char *value, repl__setting_id *id, int64_t *number,
                         repl_error *err)
{
    repl__setting_alias alias = resolve(name);
    size_t index = 0;
    int rc = find(alias.target, REPL__SETTING_COUNT, &index, err);
    *id = (repl__setting_id)index;
    if (rc)
        return rc;
    return parse(&rows[index], name, value ? value : repl__setting_default(&rows[index]),
                 value ? alias.scale : 1, number, err);
}

int repl__settings_set(repl__settings *settings, const repl_allocator *mem, const char *name,
                       const char *value, repl_error *err)
{
    repl__setting_alias alias = resolve(name);
    repl__setting_id id;
    int64_t number = 0;
    int rc = repl__settings_parse(name, value, &id, &number, err);
    if (rc || alias.rank < settings->rank[id])
        return rc;
    char *text = NULL;
    if (value && rows[id].kind == REPL__KIND_TEXT) {
        repl__span trimmed = repl__span_trim(repl__span_of(value));
        text = repl__strndup(mem, trimmed.data, trimmed.length);
        if (!text)
            return repl__fail_memory(err);
    }
    repl__free(mem, settings->texts[id]);
    settings->texts[id] = text;
    settings->numbers[id] = number;
    settings->rank[id] = value ? alias.rank : 0;
    return 0;
}

void repl__node_settings_set(repl__node_settings *node, repl__setting_id id, int64_t number)
{
    node->numbers[id] = number;
    node->is_set[id] = true;
}

int repl__node_settings_parse(repl__node_settings *node, repl__setting_id id, const char *value,
                              repl_error *err)
{
    int64_t number = 0;
    int rc = value ? parse(&rows[id], rows[id].name, value, 1, &number, err) : 0;
    if (!rc) {
        node->numbers[id] = number;
        node->is_set[id] = value != NULL;
    }
    return rc;
}

int repl__overrides_set(repl__overrides *overrides, const repl_allocator *mem, const char *name,
                        const char *value, repl_error *err)
{
    size_t id = 0;
    int64_t number = 0;
    int rc = find(name, REPL__TOPIC_SETTING_COUNT, &id, err);
    if (!rc && value)
        rc = parse(&rows[id], name, value, 1, &number, err);
    if (rc)
        return rc;
    if (!value) {
        overrides->mask &= ~((uint64_t)1 << id);
        return 0;
    }
    if (!overrides->numbers)
        overrides->numbers = repl__calloc(mem, REPL__TOPIC_SETTING_COUNT, sizeof(int64_t));
    if (!overrides->numbers)
        return repl__fail_memory(err);
    overrides->numbers[id] = number;
    overrides->mask |= (uint64_t)1 << id;
    return 0;
}

void repl__overrides_release(repl__overrides *overrides, const repl_allocator *mem)
{
    repl__free(mem, overrides->numbers);
    *overrides = (repl__overrides){0};
}

static void format_choices(const char *choices, int64_t mask, char *text, size_t capacity)
{
    repl__span rest = repl__span_of(choices);
    repl__span choice;
    size_t length = 0;
    for (; repl__next_item(&rest, &choice) && length < capacity; mask >>= 1)
        if (mask & 1)
            length += (size_t)snprintf(text + length, capacity - length, "%s%.*s",
                                       length ? "," : "", (int)choice.length, choice.data);
}

static void format_number(const repl__setting_row *row, int64_t number, char *text, size_t capacity)
{
    if (row->kind == REPL__KIND_NUMBER) {
        (void)snprintf(text, capacity, "%lld", (long long)number);
    } else if (row->kind == REPL__KIND_RATIO) {
        int length = snprintf(text, capacity, "%lld.%06lld", (long long)(number / REPL__RATIO_ONE),
                              (long long)(number % REPL__RATIO_ONE));
        while (text[length - 1] == '0' && text[length - 2] != '.')
            text[--length] = '\0';
    } else {
        format_choices(row->kind == REPL__KIND_BOOL ? "false,true" : row->choices,
                       row->kind == REPL__KIND_SET ? number : (int64_t)1 << number, text, capacity);
    }
}

const char *repl__settings_text(const repl__settings *settings, repl__setting_id id)
{
    return settings->texts[id] ? settings->texts[id] : repl__setting_default(&rows[id]);
}

int repl__settings_format(const repl__settings *settings, const repl__overrides *overrides,
                          const char *name, char *value, size_t capacity, repl_error *err)
{
    repl__setting_alias alias = resolve(name);
    size_t id = 0;
    int rc = find(alias.target, REPL__SETTING_COUNT, &id, err);
    if (rc)
        return rc;
    char formatted[128] = "";
    const char *text = formatted;
    if (rows[id].kind == REPL__KIND_TEXT) {
        text = repl__settings_text(settings, (repl__setting_id)id);
    } else {
        bool own = overrides && id < REPL__TOPIC_SETTING_COUNT && (overrides->mask >> id & 1);
        int64_t number = own ? overrides->numbers[id] : settings->numbers[id];
        format_number(&rows[id], number < 0 ? number : number / alias.scale, formatted,
                      sizeof formatted);
    }
    size_t bytes = strlen(text) + 1;
    if (!value || bytes > capacity)
        return repl__fail(err, REPL_ELIMIT, "the value of %s needs %zu bytes", name, bytes);
    memcpy(value, text, bytes);
    return 0;
}
