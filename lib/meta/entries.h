/* The parts of an image other than its topics. Each entry is the record that would create it,
 * in its highest version, kept in one map for each kind. */
#ifndef REPL_META_ENTRIES_H
#define REPL_META_ENTRIES_H

#include "meta/fields.h"
#include "meta/map.h"

#define REPL__METADATA_VERSION "metadata.version"
#define REPL__KRAFT_VERSION "kraft.version"

/* In the order of a snapshot, where topics come before the configs. */
typedef enum repl__section {
    REPL__FEATURES,
    REPL__BROKERS,
    REPL__CONTROLLERS,
    REPL__CONFIGS,
    REPL__QUOTAS,
    REPL__PRODUCER_IDS,
    REPL__ACLS,
    REPL__CREDENTIALS,
    REPL__TOKENS,
    REPL__SECTION_COUNT
} repl__section;

typedef struct repl__entries {
    repl__map sections[REPL__SECTION_COUNT];
    int32_t metadata_version; /* Repeats that feature's entry; 0 if there is none. */
} repl__entries;

void repl__entries_init(repl__entries *entries);
/* After copying by value, makes the copy a holder too. */
void repl__entries_share(const repl__entries *entries);
void repl__entries_release(repl__entries *entries, const repl_allocator *mem);

/* REPL__SECTION_COUNT for a kind that images do not hold. */
repl__section repl__section_of(int32_t kind);
/* The entry whose key fields equal those of the body. */
const repl_meta_record *repl__entries_find(const repl__entries *entries, repl__section section,
                                           const void *body);
const repl_meta_record *repl__entries_feature(const repl__entries *entries, const char *name);
/* A resource's configs, by index; NULL past the last. */
const repl_meta_record *repl__entries_config_at(const repl__entries *entries, int8_t resource_type,
                                                repl__span resource, size_t index);
/* A copy of the record in the form that entries have, or NULL if memory runs out. */
repl_meta_record *repl__entry_new(const repl_allocator *mem, int32_t kind, const void *body);

/* For every kind of record but those about topics and transactions. */
int repl__entries_replay(repl__entries *entries, const repl_allocator *mem,
                         const repl_meta_record *record, repl_error *err);
int repl__entries_drop_topic_configs(repl__entries *entries, const repl_allocator *mem,
                                     repl__span topic);

#endif
