/* Topics and settings of a node that has a controller, managed in process. See repl_admin(3). */
#ifndef LIBREPL_ADMIN_H
#define LIBREPL_ADMIN_H

#include <librepl/meta_image.h>
#include <librepl/node.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* One request to the controller, and its outcome. */
typedef struct repl_admin repl_admin;

#define REPL_EVENT_ADMIN_DONE 510 /* The subject is a repl_admin, whose status is final. */

/* Each uses the fields that it lists, and the others must be zero. */
#define REPL_ADMIN_CREATE 1        /* topic, partitions, replication_factor, settings */
#define REPL_ADMIN_DELETE 2        /* topic */
#define REPL_ADMIN_GROW 3          /* topic, partitions */
#define REPL_ADMIN_SET_TOPIC 4     /* topic, settings */
#define REPL_ADMIN_SET_BROKER 5    /* settings */
#define REPL_ADMIN_SET_CLUSTER 6   /* settings */
#define REPL_ADMIN_REASSIGN 7      /* topic, partition, replicas; none cancels */
#define REPL_ADMIN_ELECT 8         /* topic, partition */
#define REPL_ADMIN_ELECT_UNCLEAN 9 /* topic, partition */

typedef struct repl_admin_request {
    uint32_t size;
    uint32_t action;            /* REPL_ADMIN_* */
    int32_t partitions;         /* How many there are afterwards. CREATE: 0 for the default. */
    int32_t replication_factor; /* 0 for the default. */
    int32_t partition;
    uint32_t replica_count;
    const char *topic;
    /* "NAME=VALUE" sets one, and "NAME" removes it. The list ends with NULL, and may be NULL. */
    const char *const *settings;
    const int32_t *replicas;
} repl_admin_request;

/* Copies the request and starts it. REPL_EAGAIN until the node runs. */
int repl_admin_start(repl_node *node, const repl_admin_request *request, repl_admin **out,
                     repl_error *err);
/* REPL_EAGAIN until it is done. A refusal is REPL_EREJECTED, with Kafka's code. */
int repl_admin_status(const repl_admin *admin, repl_error *err);
/* One that is not done may take effect all the same. Accepts NULL. */
void repl_admin_free(repl_admin *admin);

/* Lends the metadata in force, if any, until the next call that changes the engine. */
const repl_meta_image *repl_node_image(const repl_node *node);
/* The value in force of a topic's setting, or with a NULL topic of this broker's. */
int repl_node_get_setting(const repl_node *node, const char *topic, const char *name, char *value,
                          size_t capacity, repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
