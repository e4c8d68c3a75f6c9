/* The controller's decisions, with no I/O. An operation reads the image at the tip of the metadata
 * log, uncommitted records included, and gives the batches to append and a reply. Whoever leads the
 * log runs operations one at a time, and hands each reply over once the log is committed up to the
 * tip that the operation left, even if it wrote nothing. If batches are lost, it goes back to the
 * committed image and activates again.
 *
 * The engine gives only the clocks, random numbers, memory and settings. */
#ifndef REPL_CONTROLLER_DECIDER_H
#define REPL_CONTROLLER_DECIDER_H

#include <librepl/meta_image.h>

#include "base/engine.h"
#include "meta/schema.h"
#include "protocol/create_topics.h"
#include "server/authorizer.h"

/* Kafka's bounds on one batch, and so on a request that must be atomic. */
#define REPL__MOST_BATCH_RECORDS 10000
#define REPL__MOST_BATCH_BYTES ((size_t)8 << 20)
#define REPL__MOST_TOPIC_PARTITIONS (1 << 20)

/* Zeroed is Kafka's behaviour. The own broker is the one with the controller's node id. */
typedef struct repl__decider_policy {
    /* The own broker runs in this process. So its session never lapses, and none from an earlier
     * process keeps it from registering. */
    bool has_own_broker;
    /* A standalone cluster. Every broker holds every partition, whatever its replication factor.
     * Only the own broker leads, and it never leaves an ISR: while it is down, a partition has no
     * leader. If it was not in the ISR to begin with, it is elected uncleanly. */
    bool leads_alone;
    /* A cluster of librepl's nodes, any of which may be the controller. Commits are durable, so
     * only a broker that has lost its disk has lost records. Replicas follow the brokers as they
     * join and leave. */
    bool fails_over;
    bool has_remote_storage; /* Topics may set remote.storage.enable. */
} repl__decider_policy;

typedef struct repl__decider {
    /* Set these, and zero the rest. What they point at must outlast the decider. */
    repl_engine *engine;
    const repl__node_settings *settings; /* Or NULL. */
    int32_t node_id;
    const char *cluster_id;
    repl__decider_policy policy;
    /* Private: what no record holds. */
    bool is_active;
    struct repl__broker_session *sessions;
    size_t session_count, session_capacity;
    int64_t followers_due_ms; /* See repl__decider_note_serving. */
    struct repl__election_round {
        int64_t due_ms;
        size_t next_topic;
    } preferred_round, unclean_round;
    bool allowed_unclean_election; /* A setting may have done so since the last round. */
} repl__decider;

/* Forgets the sessions and frees their memory. Until the next activation, every other operation is
 * refused with NOT_CONTROLLER. */
void repl__decider_deactivate(repl__decider *decider);

struct repl__decision;

typedef struct repl__operation {
    const repl__api *api; /* Gives the types of request and reply; NULL if it is not on the wire. */
    /* What the caller needs on the cluster, or 0 if each item of the request is authorized. With
     * CLUSTER_ACTION it must also be a peer; all the others may arrive in an Envelope. */
    repl__acl_operation cluster_access;
    /* Private. */
    bool is_atomic;
    int (*decide)(struct repl__decision *decision, const void *request, void *reply);
    /* Puts an error on each item of the request, for a reply that needs that. */
    void (*refuse_items)(const void *request, void *reply, repl__arena *arena, int16_t code,
                         repl__span message);
} repl__operation;

typedef struct repl__controller_call {
    const repl__operation *operation;
    const void *request;
    void *reply; /* It borrows from the request and the arena, never from an image. */
    repl__arena *arena;
    int16_t version;                     /* Of the request. In process, give api->max_version. */
    const repl__request_context *caller; /* NULL may do anything. */
} repl__controller_call;

/* The end of the metadata log, and the state there. */
typedef struct repl__log_tip {
    repl_meta_image *image; /* Held. */
    int64_t next_offset;
    int32_t epoch;
} repl__log_tip;

/* Fills the reply, with its results in the order of the request's items. Appends whole batches that
 * carry their offsets and the epoch, if there are records, and moves the tip past them. The log may
 * end after any of them. A refusal is in the reply, or without an api is REPL_EREJECTED. A refusal
 * of the whole request, and any failure, leave the tip, the buffer and the sessions as they were.
 */
int repl__decide(repl__decider *decider, const repl__controller_call *call, repl__log_tip *tip,
                 repl__buffer *batches, repl_error *err);

/* Makes the reply say that the whole request failed, as with NOT_CONTROLLER or REQUEST_TIMED_OUT.
 * For an operation with an api. message may be NULL. */
int repl__call_refuse(const repl__controller_call *call, int16_t code, const char *message,
                      repl_error *err);

/* Those with an api, for a table of handlers. It ends with NULL. */
extern const repl__operation *const repl__operations[];

extern const repl__operation repl__registration_operation;
extern const repl__operation repl__heartbeat_operation;
extern const repl__operation repl__unregister_broker_operation;
extern const repl__operation repl__register_controller_operation;
extern const repl__operation repl__unregister_controller_operation;
extern const repl__operation repl__alter_partition_operation;
extern const repl__operation repl__assign_directories_operation;
extern const repl__operation repl__allocate_ids_operation;
extern const repl__operation repl__create_topics_operation;
extern const repl__operation repl__create_partitions_operation;
extern const repl__operation repl__delete_topics_operation;
extern const repl__operation repl__alter_configs_operation;
extern const repl__operation repl__incremental_alter_configs_operation;
extern const repl__operation repl__elect_leaders_operation;
extern const repl__operation repl__reassign_operation;
extern const repl__operation repl__list_reassignments_operation;
extern const repl__operation repl__update_features_operation;

/* The operations below have no api, and take no reply or arena. */

typedef struct repl__activation {
    /* What to write if the log has no metadata.version. NULL gives the newest level of each
     * feature, but under leads_alone no eligible leader replicas. */
    const repl_meta_image *bootstrap;
    const struct repl__import *import; /* Or NULL. It joins the bootstrap, in one transaction. */
    bool is_in_transaction; /* The log ends inside one, which the tip's image leaves out. */
} repl__activation;

/* The first of each epoch, after its LeaderChange. Its request is a repl__activation. */
extern const repl__operation repl__activate_operation;

/* Fences one broker whose session has lapsed, or under fails_over all of them, or holds some of the
 * periodic elections. It has no request. Run it whenever the deadline has come, and ask for that
 * again after each operation. */
extern const repl__operation repl__tick_operation;
int64_t repl__decider_deadline_ms(const repl__decider *decider); /* Monotonic, or INT64_MAX. */
/* For a heartbeat that has to wait its turn, so that a busy controller fences nobody. */
void repl__decider_note_contact(repl__decider *decider, int32_t broker_id, int64_t broker_epoch);

/* The own broker has been told that it is unfenced, so others can reach it. Under leads_alone, that
 * starts a short wait for the followers of the last run. */
void repl__decider_note_serving(repl__decider *decider);

/* Fences one other broker that has not applied all that lies below an offset, until it has. Its
 * request is that int64_t. */
extern const repl__operation repl__fence_lagging_operation;

/* Writes a NoOp record, which Java brokers expect twice a second. It has no request. */
extern const repl__operation repl__no_op_operation;

#define REPL__NOT_IMPORTED INT32_MIN

typedef struct repl__imported_topic {
    repl__span name;
    repl_uuid id; /* Zero for the one that it has, or a new one. */
    int32_t partition_count;
    /* The least for each of its first partitions, or REPL__NOT_IMPORTED to leave one out. With
     * none, the partitions that are added must be empty. */
    repl__i32_array leader_epochs;
    REPL__ARRAY_OF(repl__creatable_config) configs; /* Used if the topic is new, */
    bool changes_configs;                           /* or with this. */
    bool replaces; /* A topic with its name and another id is deleted first. */
} repl__imported_topic;

typedef struct repl__import {
    REPL__ARRAY_OF(repl__imported_topic) topics;
    int64_t next_producer_id;                        /* The least. */
    REPL__ARRAY_OF(repl__creatable_config) defaults; /* The cluster's, where it has none. */
    REPL__ARRAY_OF(repl__acl_record) acls;           /* New ones. */
} repl__import;

/* Enters what the own broker already holds, or what its host asks for, with no bound on the number
 * of records. It adds the topics and partitions that are missing, with that broker alone in sync
 * unless they are empty, and raises epochs and the producer id to their floors; so repeating it
 * writes nothing. The broker need not be registered yet. Its request is a repl__import. */
extern const repl__operation repl__import_operation;

#endif
