/* Drains a spool (see spool.c) to a Kafka topic through librdkafka, waiting out any outage. The
 * cursor moves only past records that Kafka has acknowledged, so a crash may repeat some but loses
 * none.
 *
 *     spool_rdkafka DIR HOST:PORT TOPIC
 */
#include <librdkafka/rdkafka.h>
#include <librepl/repl.h>
#include <stdio.h>

#define CURSOR "sent"
#define RECORDS_PER_ROUND 1000

static void note_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *refusal)
{
    (void)kafka;
    if (message->err)
        *(rd_kafka_resp_err_t *)refusal = message->err;
}

static rd_kafka_t *new_producer(const char *servers, rd_kafka_resp_err_t *refusal, repl_error *err)
{
    const char *settings[][2] = {{"bootstrap.servers", servers},
                                 {"enable.idempotence", "true"},
                                 {"message.timeout.ms", "0"}};
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < sizeof settings / sizeof settings[0]; i++)
        rd_kafka_conf_set(conf, settings[i][0], settings[i][1], NULL, 0);
    rd_kafka_conf_set_dr_msg_cb(conf, note_delivery);
    rd_kafka_conf_set_opaque(conf, refusal);
    return rd_kafka_new(RD_KAFKA_PRODUCER, conf, err->message, sizeof err->message);
}

static int drain(repl_log *log, rd_kafka_t *kafka, const char *topic, rd_kafka_resp_err_t *refusal,
                 repl_error *err)
{
    repl_record record = {.size = sizeof record};
    int64_t offset = 0;
    int64_t lost = 0;
    int rc = repl_log_get_cursor(log, CURSOR, &offset, err) ||
             repl_log_get_cursor_loss(log, CURSOR, &lost, err);
    if (lost)
        fprintf(stderr, "%lld records were dropped unsent, to stay under the cap\n",
                (long long)lost);
    for (int sent = RECORDS_PER_ROUND; !rc && sent == RECORDS_PER_ROUND;) {
        for (sent = 0; sent < RECORDS_PER_ROUND && !*refusal; sent++) {
            rc = repl_log_read_record(log, &offset, REPL_READ_DURABLE, &record, err);
            if (rc)
                break;
            *refusal = rd_kafka_producev(
                kafka, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                RD_KAFKA_V_KEY(record.key, record.key_length),
                RD_KAFKA_V_VALUE((void *)record.value, record.value_length),
                RD_KAFKA_V_TIMESTAMP(record.timestamp), RD_KAFKA_V_END);
        }
        rd_kafka_flush(kafka, -1);
        if (*refusal || (rc && rc != REPL_EEND))
            return 1;
        rc = repl_log_set_cursor(log, CURSOR, offset, err) ||
             repl_log_delete_before(log, offset, err);
    }
    return rc;
}

int main(int argc, char **argv)
{
    repl_error err = {.size = sizeof err, .message = "usage: spool_rdkafka DIR HOST:PORT TOPIC"};
    rd_kafka_resp_err_t refusal = RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_t *kafka = argc == 4 ? new_producer(argv[2], &refusal, &err) : NULL;
    repl_engine *engine = NULL;
    repl_store *store = NULL;
    repl_log *log = NULL;
    int failed = !kafka || repl_engine_new(NULL, &engine, &err) ||
                 repl_store_open(engine, argv[1], NULL, &store, &err) ||
                 repl_store_get(store, "spool", 0, &log, &err) ||
                 drain(log, kafka, argv[3], &refusal, &err);
    if (failed)
        fprintf(stderr, "%s\n", refusal ? rd_kafka_err2str(refusal) : err.message);
    if (kafka)
        rd_kafka_destroy(kafka);
    repl_store_close(store, NULL); /* Each round has synced its cursor. */
    repl_engine_free(engine);
    return failed;
}
