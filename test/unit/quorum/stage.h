/* Two controllers that a test plays by hand, and an observer or a broker that talks to them. */
#ifndef TEST_UNIT_QUORUM_STAGE_H
#define TEST_UNIT_QUORUM_STAGE_H

#include "base/kafka_errors.h"
#include "protocol/fetch_snapshot.h"
#include "protocol/registration.h"
#include "quorum/broker_lifecycle.h"
#include "support/puppet.h"
#include "support/test.h"

typedef struct stage {
    world *near, *far;
    net *n;
    puppet *controllers[3]; /* By id, from 1. */
    repl_meta_loader *loader;
    repl_observer *observer;
    repl__broker_lifecycle *lifecycle;
    repl__buffer batches, snapshot;
    int64_t published;        /* The offset of the last image, or -1. */
    int64_t begin_at, end_at; /* Offsets of a transaction's markers; 0 for none. */
    int32_t epoch;            /* That answers bear. */
} stage;

extern stage the;

/* With no follower yet. */
void stage_start(uint32_t env_flags);
void stage_finish(void);
void stage_observe(void);
/* Opens the lifecycle of broker 7, and lets it find controller 1 and ask to register. */
puppet_request *stage_join(void);
/* The same, and accepts it with broker epoch 40. */
void stage_register(void);
/* Closes the observer or lifecycle, and the loader. */
void stage_close(void);

/* Waits for a fetch and checks its offset and last epoch. */
puppet_request *stage_fetch(int controller, int64_t offset, int32_t last_epoch);
/* A success with nothing in it. */
repl__fetch_response_partition stage_answer(int64_t high_watermark);
void stage_send(puppet_request *fetch, repl__fetch_response_partition answer);
/* Answers with a batch of one record for each digit, which is its epoch. */
void stage_records(puppet_request *fetch, const char *epochs, int64_t high_watermark);
void stage_write_batches(int64_t offset, const char *epochs);
/* Names the leader, with its address. */
void stage_refuse(puppet_request *fetch, int16_t kafka_code, int32_t leader, int32_t epoch);
/* Offers a snapshot of epoch 1, whose bytes are then in the.snapshot. */
void stage_offer_snapshot(puppet_request *fetch, int64_t end_offset);
/* Answers the next FetchSnapshot with up to 100 bytes. Returns whether more remain. */
bool stage_send_piece(int controller);

#endif
