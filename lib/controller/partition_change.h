/* Every change of a partition, whatever its cause: begin, edit the target, and commit. The commit
 * finishes a reassignment if it can, works out the eligible leader replicas (ELR), holds an
 * election and writes what differs. */
#ifndef REPL_CONTROLLER_PARTITION_CHANGE_H
#define REPL_CONTROLLER_PARTITION_CHANGE_H

#include "controller/brokers.h"

typedef enum repl__departure {
    REPL__LEAVES_LEADERSHIP, /* It still has all that it had, and stays in sync. */
    REPL__LEAVES_ISR,
    REPL__LEAVES_ELR_TOO, /* It may have lost records that it had. */
    REPL__LEAVES_FOR_GOOD /* Under leads_alone, it is no replica any more either. */
} repl__departure;

typedef struct repl__partition_change {
    repl__decision *decision;
    repl__partition_record old;
    /* The replicas, ISR, adding and removing replicas and recovery state may be edited. Its
     * directories run parallel to the old replicas. */
    repl__partition_record target;
    bool prefers_first_replica;
    bool allows_unclean;
    /* Private. */
    int32_t leaving_broker;
    bool is_leaving_elr;
} repl__partition_change;

/* False if there is no such partition, or after a failure. It resets the scratch arena. */
bool repl__change_begin(repl__decision *decision, const repl_uuid *topic_id, int32_t index,
                        repl__partition_change *change);
/* Takes the broker out of the ISR and the election. */
void repl__change_leave(repl__partition_change *change, int32_t broker_id, repl__departure how);
/* Whether the replica's broker is active and its directory online. */
bool repl__change_accepts(const repl__partition_change *change, int32_t broker_id);
/* Afterwards only the target's leader and ids may be read. */
void repl__change_commit(repl__partition_change *change);

/* These take time that follows the number of partitions, since an image has no index by broker. */
void repl__leave_partitions(repl__decision *decision, int32_t broker_id, repl__departure how);
bool repl__leads_any(repl__decision *decision, int32_t broker_id);
void repl__elect_where_leaderless(repl__decision *decision);
/* Under leads_alone, makes the broker a replica of every partition. */
void repl__join_partitions(repl__decision *decision, int32_t broker_id);

/* Of Partition and PartitionChange records. */
int repl__partition_version(const repl__decision *decision);

/* Lists of brokers. New ones are in the scratch arena, and are empty after a failure. */
int repl__id_position(repl__i32_array ids, int32_t id); /* Or -1. */

static inline bool repl__has_id(repl__i32_array ids, int32_t id)
{
    return repl__id_position(ids, id) >= 0;
}

bool repl__has_all_ids(repl__i32_array ids, repl__i32_array wanted);
repl__i32_array repl__ids_without(repl__decision *decision, repl__i32_array ids,
                                  repl__i32_array unwanted);
/* The first list, then what only the second has. */
repl__i32_array repl__ids_joined(repl__decision *decision, repl__i32_array first,
                                 repl__i32_array second);
repl__i32_array repl__only_id(repl__decision *decision, int32_t id);

#endif
