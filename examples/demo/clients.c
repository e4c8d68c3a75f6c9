#include "clients.h"

#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <string.h>

#include "child.h"

#define MOST_UNANSWERED 100
#define POLL_MS 1
#define METADATA_TIMEOUT_MS 10000

static void note_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *user)
{
    (void)kafka;
    if (message->err)
        die("a record was refused: %s", rd_kafka_err2str(message->err));
    ((clients *)user)->acknowledged++;
}

/* A node's death is the point of the demo, so the clients need not complain of it. */
static rd_kafka_t *new_client(clients *self, rd_kafka_type_t type, const char *const *settings)
{
    char problem[256] = "";
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(conf, NULL);
    rd_kafka_conf_set_opaque(conf, self);
    if (type == RD_KAFKA_PRODUCER)
        rd_kafka_conf_set_dr_msg_cb(conf, note_delivery);
    for (; *settings; settings += 2)
        if (rd_kafka_conf_set(conf, settings[0], settings[1], problem, sizeof problem))
            die("%s", problem);
    rd_kafka_t *client = rd_kafka_new(type, conf, problem, sizeof problem);
    if (!client)
        die("%s", problem);
    return client;
}

void clients_start(clients *self, const char *servers)
{
    self->producer = new_client(self, RD_KAFKA_PRODUCER,
                                WORDS("bootstrap.servers", servers, "enable.idempotence", "true"));
    self->consumer = new_client(
        self, RD_KAFKA_CONSUMER,
        WORDS("bootstrap.servers", servers, "group.id", "demo", "auto.offset.reset", "earliest"));
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, LIVE_TOPIC, RD_KAFKA_PARTITION_UA);
    if (rd_kafka_poll_set_consumer(self->consumer) || rd_kafka_subscribe(self->consumer, topics))
        die("cannot subscribe to " LIVE_TOPIC);
    rd_kafka_topic_partition_list_destroy(topics);
}

void clients_send(clients *self)
{
    if (self->sent - self->acknowledged >= MOST_UNANSWERED)
        return;
    rd_kafka_resp_err_t refusal = rd_kafka_producev(
        self->producer, RD_KAFKA_V_TOPIC(LIVE_TOPIC), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_VALUE(&self->sent, sizeof self->sent), RD_KAFKA_V_END);
    if (refusal)
        die("cannot send a record: %s", rd_kafka_err2str(refusal));
    self->sent++;
}

/* The topic holds nothing else, so a record's number is its offset. After a rebalance the group
 * may read some again. */
static void take_record(clients *self, const rd_kafka_message_t *message)
{
    uint64_t number = UINT64_MAX;
    if (message->len == sizeof number)
        memcpy(&number, message->payload, sizeof number);
    if (number != (uint64_t)message->offset || number > self->consumed)
        die("offset %" PRId64 " holds record %" PRIu64 ", after %" PRIu64 " were read",
            message->offset, number, self->consumed);
    self->consumed += number == self->consumed;
}

void clients_poll(clients *self)
{
    rd_kafka_poll(self->producer, POLL_MS);
    for (rd_kafka_message_t *message; (message = rd_kafka_consumer_poll(self->consumer, 0));) {
        if (!message->err)
            take_record(self, message);
        rd_kafka_message_destroy(message);
    }
}

int32_t clients_find_leader(const clients *self)
{
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_topic_t *topic = rd_kafka_topic_new(self->producer, LIVE_TOPIC, NULL);
    int32_t leader = -1;
    if (topic && !rd_kafka_metadata(self->producer, 0, topic, &metadata, METADATA_TIMEOUT_MS)) {
        if (metadata->topic_cnt && metadata->topics->partition_cnt)
            leader = metadata->topics->partitions->leader;
        rd_kafka_metadata_destroy(metadata);
    }
    if (topic)
        rd_kafka_topic_destroy(topic);
    return leader;
}

void clients_end(clients *self)
{
    rd_kafka_consumer_close(self->consumer);
    rd_kafka_destroy(self->consumer);
    rd_kafka_destroy(self->producer);
}
