/* The settings that Kafka 4.4 lets a topic, a group or a client metrics subscription have,
 * including those that librepl does not act on. A Java broker applies what the log says without
 * checking it, and drops a name that it does not know, so the log holds only what Kafka would
 * accept. */
#ifndef REPL_CONTROLLER_CONFIG_DEFS_H
#define REPL_CONTROLLER_CONFIG_DEFS_H

#include "base/engine.h"
#include "meta/entries.h"

/* Both have the numbers of DescribeConfigs. */
typedef enum repl__config_type {
    REPL__CONFIG_BOOLEAN = 1,
    REPL__CONFIG_STRING = 2,
    REPL__CONFIG_INT = 3,
    REPL__CONFIG_LONG = 5,
    REPL__CONFIG_DOUBLE = 6,
    REPL__CONFIG_LIST = 7
} repl__config_type;

typedef enum repl__config_source {
    REPL__SOURCE_TOPIC = 1,
    REPL__SOURCE_BROKER = 2,
    REPL__SOURCE_CLUSTER = 3,
    REPL__SOURCE_STATIC = 4,
    REPL__SOURCE_DEFAULT = 5,
    REPL__SOURCE_CLIENT_METRICS = 7,
    REPL__SOURCE_GROUP = 8
} repl__config_source;

typedef struct repl__config_def {
    const char *name;
    const char *broker_name; /* Of the broker setting that is its default, or NULL. */
    repl__config_type type;
    const char *default_value; /* Kafka's; NULL for null. */
    int64_t least, most;
    const char *choices;               /* Comma-separated: the legal strings, or items of a list. */
    bool (*accepts)(repl__span value); /* Any further rule, which `choices` then only describes. */
    bool is_internal;                  /* Described only where it is set. */
} repl__config_def;

/* For a REPL_META_RESOURCE_*: in order of name, but the internal ones last. Brokers have none. */
const repl__config_def *repl__config_defs(int resource_type, size_t *count);
/* NULL for an unknown name. For a broker, it finds the topic setting with that broker_name. */
const repl__config_def *repl__config_def_named(int resource_type, repl__span name);
/* Checks a name and a value that is not null, and rejects with INVALID_CONFIG. Of a broker's
 * settings it knows only the defaults for topics, and accepts any other. */
int repl__config_check(int resource_type, repl__span name, repl__span value, repl_error *err);
int repl__config_check_value(const repl__config_def *def, repl__span value, repl_error *err);

/* What the entries hold for one resource, or null. */
repl__span repl__config_value_of(const repl__entries *entries, int resource_type,
                                 repl__span resource, repl__span name);

/* Everything that a topic's settings are looked up in, as one node sees it. */
typedef struct repl__config_scope {
    const repl_engine *engine;
    const repl__node_settings *settings; /* Or NULL. */
    const repl__entries *entries;        /* Of an image: &image->state.entries. */
    int32_t node_id;
    bool is_standalone; /* Defaults are then the engine's, where they are otherwise Kafka's. */
} repl__config_scope;

/* Kafka expires records after seven days by default, and a standalone node never does. In case
 * Kafka is started on its directory, the node stores log.retention.ms=-1 as the cluster's default.
 * But a cluster's default outranks the retention.ms that a node is started with, so librepl must
 * tell this -1 from one that an operator has set. Hence the leading zero, which Kafka's parser
 * ignores. */
#define REPL__UNASKED_RETENTION "-01"

/* Whether a value among the cluster's defaults is that one, and so counts as not set. */
static inline bool repl__is_unasked_default(const repl__config_scope *scope, repl__span value)
{
    return scope->is_standalone && repl__span_is(value, REPL__UNASKED_RETENTION);
}

/* The values that a setting has at each level, the one in force first: DescribeConfigs' synonyms.
 * The last is the default. */
typedef struct repl__config_chain {
    struct repl__config_value {
        const char *name;
        repl__span value; /* It points into the entries, the table or this struct. */
        int8_t source;
    } values[5];
    size_t count;
    char static_text[64];
} repl__config_chain;

/* With a null topic, what any topic gets that does not set it. */
void repl__topic_config_chain(const repl__config_scope *scope, repl__span topic,
                              const repl__config_def *def, repl__config_chain *chain);
/* The value in force of a topic setting that is a whole number, or a boolean as 0 or 1. */
int64_t repl__topic_config_number(const repl__config_scope *scope, repl__span topic,
                                  const char *name);
/* For a whole number or a boolean; false if the text is neither, as its type asks. */
bool repl__config_number(const repl__config_def *def, repl__span value, int64_t *number);

#endif
