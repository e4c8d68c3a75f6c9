/* A client that makes one request at a time, of any node or of a coordinator that it looks up. */
#ifndef TEST_SIM_CALLER_H
#define TEST_SIM_CALLER_H

#include "base/kafka_errors.h"
#include "broker/coordinators.h"
#include "net/client.h"
#include "sim/sim.h"

#define GROUP "group"
#define NO_ANSWER KAFKA_NETWORK_EXCEPTION

typedef struct exchange {
    const repl__api *api;
    int16_t version;
    int (*write)(repl__call *call, repl_output *out, repl_error *err);
    /* Gives the wire error, having noted what a success says. */
    int16_t (*read)(repl__call *call, const void *response);
} exchange;

/* Zero it, and set the first three. */
typedef struct caller {
    sim *sim;
    const char *name; /* Also its transactional id. */
    void (*done)(struct caller *c, int16_t error);
    repl__call call;
    const exchange *exchange;
    int32_t asked; /* The node. */
    /* Private. */
    repl__client *clients[MOST_NODES];
    const node *coordinators[2]; /* By key type. */
    int8_t key_type;
} caller;

void caller_ask(caller *c, int32_t node_id, const exchange *e);
/* If it has to look for the coordinator it does only that, and done is not called. */
void caller_ask_coordinator(caller *c, int8_t key_type, const exchange *e);
void caller_close(caller *c);
/* Whether a client would send the same request again. */
bool is_retriable(int16_t error);
/* As that node has it. False if it is down, or knows no such partition. */
bool partition_seen_by(const node *n, const char *topic, int32_t index, repl_meta_partition *out);

#endif
