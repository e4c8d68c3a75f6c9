/* Nodes on in-memory disks, and clients that reach them through an in-memory net. */
#ifndef TEST_UNIT_NODE_RIG_H
#define TEST_UNIT_NODE_RIG_H

#include <librepl/node.h>

#include "base/kafka_errors.h"
#include "net/conn.h"
#include "protocol/produce.h"
#include "support/net.h"
#include "support/test.h"

#define DIR "/data"
#define ACKS_ALL (-1)
#define MOST_SITES 4
#define MOST_GUESTS 8

typedef struct site {
    struct rig *rig;
    world *w;
    repl_node *node; /* NULL while it is down. */
    repl_node_options options;
    uint32_t env_flags, accept_flags;
    const char *listener; /* Where guests come in, on a node that has several. */
    char id[16], address[64];
} site;

typedef struct guest {
    struct rig *rig;
    repl_conn *conn; /* NULL once the server has hung up. */
    repl__buffer frames, frame;
    repl__arena arena;
    int32_t sent_count, received_count;
    const char *client_id; /* NULL for "guest". */
} guest;

typedef struct rig {
    net *n;
    world *clients;
    repl_builder *builder;
    site sites[MOST_SITES];
    guest guests[MOST_GUESTS];
    size_t site_count, guest_count;
} rig;

rig *rig_new(void);
/* Closes everything, and fails the test on a leak. */
void rig_free(rig *r);
/* Lets followers and mirrors find their source and catch up. */
void rig_converge(rig *r);
/* One batch with this many records. It lasts until the next call. */
repl__record_set rig_batch(rig *r, int records);

/* It uses host jobs, and takes every connection as a peer's. */
site *site_new(rig *r, int32_t id);
/* source may be NULL. Returns the fault that kept the node from running. */
int site_start(site *s, uint32_t mode, const site *source);
/* A running standalone node with one partition of topic "t". */
site *site_leading(rig *r, int32_t id);
void site_stop(site *s);
/* As SIGKILL: what was written stays, synced or not. */
void site_kill(site *s);
/* Loses all that was not synced. */
void site_cut_power(site *s);
void site_cut_power_losing(site *s, memfs_loss loss);
void site_set(site *s, const char *name, const char *value);
repl_node_stats site_stats(const site *s);
/* Of partition 0. */
repl_node_partition site_partition(const site *s, const char *topic);
void site_expect_message(const site *s, const char *text);
void expect_same_log(const site *a, const site *b, const char *topic);

guest *guest_new(site *s);
void guest_send_bytes(guest *g, const void *data, size_t length);
/* Queues a request. Nothing moves until the net runs. */
void guest_send(guest *g, const repl__api *api, int16_t version, const void *request);
/* Runs the net, and reads the next response if there is one. */
bool guest_receive(guest *g, const repl__api *api, int16_t version, void *response);
void guest_call(guest *g, const repl__api *api, int16_t version, const void *request,
                void *response);

/* These are about partition 0. */
#define PRODUCE_VERSION 12
#define PRODUCE_TIMEOUT_MS 60000
void guest_send_produce(guest *g, const char *topic, int16_t acks, repl__record_set records);
/* NULL if no response has come. */
const repl__produce_response_partition *guest_produced(guest *g);
/* Sends one batch with acks=all, and returns the wire error. */
int guest_produce(guest *g, const char *topic, int records);
repl__fetch_response_partition guest_fetch(guest *g, const char *topic, int64_t offset,
                                           int32_t replica_id);
/* Asks about one topic, or with NULL about all. */
repl__metadata_response guest_metadata(guest *g, const char *topic);
/* The id, or the wire error with a minus sign. */
int64_t guest_producer_id(guest *g);

#endif
