/* The names of objects, in librepl's layout and the two that Kafka's plugins write. */
#ifndef REPL_TIER_KEYS_H
#define REPL_TIER_KEYS_H

#include <librepl/tier.h>

#include "base/text.h"

#define REPL__KEY_BYTES 512
#define REPL__OWN_FOLDER "librepl"
#define REPL__OWN_PREFIX REPL__OWN_FOLDER "/"
#define REPL__OWNER_KEY REPL__OWN_PREFIX "owner"
#define REPL__PURGE_PREFIX REPL__OWN_PREFIX "purge/"
#define REPL__TIER_INDEX_KINDS 5

/* Where one partition's objects are. */
typedef struct repl__place {
    uint32_t layout; /* REPL_TIER_LAYOUT_* */
    bool nested;     /* LOCAL: under "kafka-tiered-storage/". */
    repl_tier_partition name;
} repl__place;

/* A segment's objects. The first five, numbered as REPL_TIER_INDEX_*, are LocalTieredStorage's. */
typedef enum repl__object {
    REPL__OBJECT_LOG = REPL__TIER_INDEX_KINDS,
    REPL__OBJECT_INDEXES,
    REPL__OBJECT_MANIFEST,
    REPL__OBJECT_COMMIT,
    REPL__OBJECT_INTENT,
    REPL__OBJECT_FLOOR,
    REPL__OBJECT_NONE
} repl__object;

/* What a marker's name says. A floor has writer_epoch, start and first_epoch alone. */
typedef struct repl__facts {
    repl_uuid id;
    int64_t start, end; /* end is one past the last offset. */
    int64_t max_timestamp;
    uint32_t length_bytes;
    int32_t writer_epoch, first_epoch, last_epoch;
    bool has_aborts;
} repl__facts;

int repl__partition_check(const repl_tier_partition *partition, repl_error *err);
/* By topic, id and number. */
int repl__partition_order(const repl_tier_partition *a, const repl_tier_partition *b);

/* Each writes REPL__KEY_BYTES. With a negative partition, a prefix covers the whole topic. */
void repl__data_prefix(char *key, const repl__place *place);
void repl__catalog_prefix(char *key, const repl__place *place);
void repl__object_key(char *key, const repl__place *place, const repl__facts *facts,
                      repl__object object);

/* The marker of a topic that is being purged. */
void repl__purge_key(char *key, const repl_tier_partition *name);
bool repl__purge_key_parse(const char *key, repl_tier_partition *name);

/* Both give REPL__OBJECT_NONE for a foreign name. A data key tells only start and id. */
repl__object repl__data_key_parse(const char *key, repl__facts *facts);
repl__object repl__marker_key_parse(const char *key, repl__facts *facts);
/* The partition of any key. librepl's data keys are Aiven's, and are reported as such. */
bool repl__key_place(const char *key, repl__place *place);

#endif
