/* Choosing the replicas of new partitions, and writing those partitions. */
#ifndef REPL_CONTROLLER_PLACEMENT_H
#define REPL_CONTROLLER_PLACEMENT_H

#include "controller/decision.h"

/* Spreads what one request creates. Like Kafka, it ignores the partitions that exist. Zero all but
 * the decision. */
typedef struct repl__placer {
    repl__decision *decision;
    struct repl__usable_broker *brokers;
    size_t broker_count;
    uint32_t *rack_uses; /* By the partition in hand. */
} repl__placer;

/* Under fails_over, a factor that the cluster will reach as it grows is taken with fewer replicas.
 */
int64_t repl__placer_factor(repl__placer *placer, int64_t asked);
/* Writes the partitions from first up to end. */
int repl__place_partitions(repl__placer *placer, const repl_uuid *topic_id, int32_t first,
                           int32_t end, int64_t factor);
/* Writes one partition whose replicas a client chose. It must have `factor` of them. */
int repl__assign_partition(repl__decision *decision, const repl_uuid *topic_id, int32_t index,
                           repl__i32_array replicas, size_t factor);
/* Writes one partition whose records, if it has any, are at the own broker. */
void repl__import_partition(repl__decision *decision, const repl_uuid *topic_id, int32_t index,
                            int32_t leader_epoch, bool is_empty);

/* Refuses an empty list, and brokers that are repeated, unregistered, or cordoned and not among the
 * present replicas. */
int repl__check_replicas(repl__decision *decision, repl__i32_array replicas,
                         repl__i32_array present);

#endif
