/* An ordinary producer and an ordinary member of a consumer group, on librdkafka. */
#ifndef DEMO_CLIENTS_H
#define DEMO_CLIENTS_H

#include <stdint.h>

#define LIVE_TOPIC "demo-live"

typedef struct clients {
    /* Records are numbered from 0. */
    uint64_t sent, acknowledged, consumed;
    /* Private. */
    struct rd_kafka_s *producer, *consumer;
} clients;

void clients_start(clients *self, const char *servers);
/* Sends the next record, unless too many are unanswered. */
void clients_send(clients *self);
/* Waits a moment for answers and records. Ends the demo if one is refused or left out. */
void clients_poll(clients *self);
/* The node that leads the topic's one partition, or -1. */
int32_t clients_find_leader(const clients *self);
void clients_end(clients *self);

#endif
