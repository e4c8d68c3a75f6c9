/* A transactional producer that makes one request at a time. Each call gives the wire error. */
#ifndef TEST_UNIT_NODE_TXN_PRODUCER_H
#define TEST_UNIT_NODE_TXN_PRODUCER_H

#include "protocol/txn_coordinator.h"
#include "rig.h"

#define TXN_TOPIC "__transaction_state"
#define TXN_TIMEOUT_MS 60000

typedef struct txn_producer {
    guest *g;
    const char *name;
    int version; /* The transaction version that it follows: 1 or 2. */
    int64_t id;
    int16_t epoch;
    int32_t sequence;
} txn_producer;

/* A running standalone node with topic "t", whose internal topics will have one partition. */
site *txn_site(rig *r);
/* Cuts its power, starts it again, and gives the producer a new connection. */
void txn_fail_over(site *s, txn_producer *p);
/* Puts a record in the log behind the coordinator's back, for its next load. */
void txn_plant(site *s, const char *name, repl__txn_value value);

/* It has looked for its coordinator, and has no id yet. */
txn_producer txn_connect(site *s, const char *name, int version);
txn_producer txn_start(site *s, const char *name, int version);
/* Lets time pass until the response comes. */
void txn_await(guest *g, const repl__api *api, int16_t version, void *response);

/* It names its id and epoch if it has them. */
int txn_init(txn_producer *p);
/* Partition 0, as a client of version 1 or a leader of version 2 asks for it. */
int txn_add(txn_producer *p, const char *topic);
/* One record for partition 0 of "t". Under version 1 that must have been added. */
int txn_produce(txn_producer *p);
/* Adds the partition if the version needs that, and produces. */
void txn_write(txn_producer *p);
int txn_end(txn_producer *p, bool commit);
repl__described_transaction txn_describe(const txn_producer *p);

#define TXN_IS(p, name) ck_assert(repl__span_is(txn_describe(p).state, name))
/* What a read_committed consumer of "t" finds. */
#define TXN_SHOWS(p, stable, aborts) txn_expect_visible(p, stable, aborts, __LINE__)
void txn_expect_visible(const txn_producer *p, int64_t stable_offset, size_t abort_count, int line);

#endif
