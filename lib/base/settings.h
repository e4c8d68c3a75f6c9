/* The settings table, which drives parsing, limits and the manual page. Its rows are in
 * settings/, one file for each layer:
 *
 *   TOPIC(ID, topic name, broker name or NULL, kind, default, least, most, choices, text)
 *   BROKER(ID, name, kind, default, least, most, choices, text)
 *
 * Kinds: NUMBER; BOOL; RATIO (held, like its limits, in millionths); CHOICE (held as an index into
 * the comma-separated choices); SET (a list of choices, held as a bit mask); TEXT (BROKER only). */
#ifndef REPL_BASE_SETTINGS_H
#define REPL_BASE_SETTINGS_H

#include <stdbool.h>

#include "base/error.h"

#define REPL__RATIO_ONE 1000000

/* Topic settings come first, so that their ids index an override. */
typedef enum repl__setting_id {
#define TOPIC(id, ...) REPL__##id,
#define BROKER(...)
#include "base/settings/all.def"
    REPL__TOPIC_SETTING_COUNT,
    REPL__LAST_TOPIC_SETTING = REPL__TOPIC_SETTING_COUNT - 1,
#define TOPIC(...)
#define BROKER(id, ...) REPL__##id,
#include "base/settings/all.def"
    REPL__SETTING_COUNT
} repl__setting_id;

typedef enum repl__setting_kind {
    REPL__KIND_NUMBER,
    REPL__KIND_BOOL,
    REPL__KIND_RATIO,
    REPL__KIND_CHOICE,
    REPL__KIND_SET,
    REPL__KIND_TEXT
} repl__setting_kind;

/* The values of CHOICE and SET settings, in the order in which their rows list them. */

typedef enum repl__cleanup_policy { /* Bits. */
    REPL__POLICY_NONE = 0,
    REPL__POLICY_DELETE = 1,
    REPL__POLICY_COMPACT = 2
} repl__cleanup_policy;

typedef enum repl__timestamp_type {
    REPL__CREATE_TIME,
    REPL__LOG_APPEND_TIME
} repl__timestamp_type;

typedef enum repl__disk_full_policy {
    REPL__DISK_FULL_REFUSE,
    REPL__DISK_FULL_DROP_OLDEST
} repl__disk_full_policy;

/* The values before this one are the REPL_CODEC_* numbers. */
typedef enum repl__compression_type {
    REPL__COMPRESSION_PRODUCER = 5
} repl__compression_type;

typedef struct repl__setting_row {
    const char *name;
    const char *broker_name; /* Kafka's engine-wide name for a topic setting, or NULL. */
    repl__setting_kind kind;
    int64_t least, most;
    const char *choices;
} repl__setting_row;

typedef struct repl__setting_alias {
    const char *name;
    const char *target;
    int64_t scale;
    uint8_t rank;
} repl__setting_alias;

/* See base/listener_settings.h. text lies behind the name. */
typedef struct repl__listener_value {
    struct repl__listener_value *next;
    const char *text;
    int64_t number;
    char name[];
} repl__listener_value;

typedef struct repl__settings {
    repl__listener_value *by_listener;
    int64_t numbers[REPL__SETTING_COUNT];
    char *texts[REPL__SETTING_COUNT];
    uint8_t rank[REPL__SETTING_COUNT]; /* 0 for a default; a finer unit outranks a coarser one. */
} repl__settings;

/* What one node has in place of the engine's values, such as its id: a setting is looked up in the
 * topic, then the node, then the engine. It holds no TEXT. Zeroed is none. */
typedef struct repl__node_settings {
    int64_t numbers[REPL__SETTING_COUNT];
    bool is_set[REPL__SETTING_COUNT];
} repl__node_settings;

/* One log's own values for topic settings. Zeroed is none. */
typedef struct repl__overrides {
    uint64_t mask;
    int64_t *numbers;
    const repl__node_settings *node; /* Of the node that holds the log, or NULL. */
} repl__overrides;

const repl__setting_row *repl__setting_row_of(repl__setting_id id);
const char *repl__setting_default(const repl__setting_row *row);
const repl__setting_alias *repl__setting_aliases(void); /* Ends with a NULL name. */
/* How many characters must be added, dropped or replaced. SIZE_MAX if b is too long for a name. */
size_t repl__edit_distance(const char *a, const char *b);
void repl__settings_init(repl__settings *settings);
void repl__settings_release(repl__settings *settings, const repl_allocator *mem);

/* REPL_ENOTFOUND for an unknown name, REPL_EINVAL for a bad value. A NULL value unsets. */
int repl__settings_set(repl__settings *settings, const repl_allocator *mem, const char *name,
                       const char *value, repl_error *err);
/* Which setting a name stands for, and the number that it would hold (0 for text). */
int repl__settings_parse(const char *name, const char *value, repl__setting_id *id, int64_t *number,
                         repl_error *err);
int repl__node_settings_parse(repl__node_settings *node, repl__setting_id id, const char *value,
                              repl_error *err);
void repl__node_settings_set(repl__node_settings *node, repl__setting_id id, int64_t number);
int repl__overrides_set(repl__overrides *overrides, const repl_allocator *mem, const char *name,
                        const char *value, repl_error *err);
void repl__overrides_release(repl__overrides *overrides, const repl_allocator *mem);
const char *repl__settings_text(const repl__settings *settings, repl__setting_id id);
/* overrides may be NULL. */
int repl__settings_format(const repl__settings *settings, const repl__overrides *overrides,
                          const char *name, char *value, size_t capacity, repl_error *err);

#endif
