/* The ordered reader's state.
 *
 * A partition's position moves only as records are handed over. A server is asked for more only
 * when all that it sent has been delivered, so no fetch starts from an offset still in a buffer.
 * Whatever changes a partition calls repl__reader_restart, which takes it out of every request
 * under way: that one step is what makes late replies harmless. */
#ifndef REPL_READER_STATE_H
#define REPL_READER_STATE_H

#include <librepl/reader.h>

#include "fetch/handler.h"
#include "net/client.h"
#include "net/metadata_client.h"
#include "net/offset_lookup.h"
#include "record/aborted.h"
#include "record/walk.h"

typedef enum repl__read_phase {
    REPL__READ_RESETTING,  /* The position waits for ListOffsets. */
    REPL__READ_VALIDATING, /* A new leader has yet to confirm it. */
    REPL__READ_FETCHING
} repl__read_phase;

typedef struct repl__read_server {
    repl__link link;
    repl_reader *reader;
    int32_t id;
    repl__client *client;
    repl_fetch_handler *handler;
    repl__call fetch;
    repl__offset_lookup reset, validation;
    repl__retry retry;
    repl__timer delay; /* A back-off or a throttle. */
    repl__link partitions;
    size_t buffered_count;
    repl__arena buffers;
    repl_error trouble; /* Its code is 0 unless the last fetch failed. */
} repl__read_server;

typedef struct repl__read_partition {
    repl__table_node node;
    repl__link link, on_server, ready;
    repl_reader *reader;
    repl__read_server *server;
    repl__offset_question question;
    repl__timer retry;
    repl_uuid topic_id;
    int32_t index;
    int32_t leader_id, leader_epoch, preferred_id;
    int64_t preferred_until_ms;
    int32_t highest_epoch; /* That metadata has shown; it outlasts answers with no epoch. */
    repl__read_phase phase;
    int64_t position;       /* While resetting, the query. */
    int32_t position_epoch; /* Of the batch before the position, or -1. */
    int64_t start_offset, end_offset;
    repl__bytes buffer; /* What is left to deliver; NULL if nothing is. */
    REPL__ARRAY_OF(repl_fetch_aborted) aborted;
    bool paused, failed;
    bool was_reset;     /* For being out of range, and no fetch has worked since. */
    repl_error trouble; /* The failure; or else why it waits, if the code is not 0. */
    char topic[];
} repl__read_partition;

struct repl_reader {
    repl_engine *engine;
    uint32_t flags;
    repl__metadata_client *metadata_client;
    repl_error metadata_trouble;
    repl__table by_name;
    repl__link partitions, servers;
    repl__link ready; /* Partitions with a buffer or a failure. */
    repl__event event;
    /* One buffer is delivered at a time, from start to end. */
    repl__read_partition *delivering;
    repl__read_server *lender; /* Of the record that the host has. */
    int64_t delivery_start;
    repl__aborted aborted;
    repl__codecs codecs;
    repl__buffer headers;
    repl__walk walk;
    bool walking;
};

/* reader.c */
repl__read_partition *repl__reader_find(const repl_reader *reader, repl__span topic, int32_t index);
void repl__reader_notify(repl_reader *reader);

/* route.c */
extern const repl__metadata_client_hooks repl__reader_metadata_hooks;
/* Drops its buffer, and takes it off its server. */
void repl__reader_detach(repl__read_partition *partition);
/* Detaches it, and starts whatever its state now calls for. */
void repl__reader_restart(repl__read_partition *partition);
/* Each takes the cause from partition->trouble. */
void repl__reader_retry_later(repl__read_partition *partition);
void repl__reader_fail(repl__read_partition *partition);
void repl__reader_reset_or_fail(repl__read_partition *partition);
/* Retries or fails, as the code deserves. */
void repl__reader_refused(repl__read_partition *partition, int kafka_code, const repl__api *api);
/* Puts the partition's position in its server's next fetch. */
void repl__reader_want(repl__read_partition *partition);
void repl__reader_drop_buffer(repl__read_partition *partition);
void repl__reader_free_server(repl__read_server *server);

/* fetch.c */
void repl__reader_init_fetch(repl__read_server *server);
/* Starts the server's next fetch, if one is due. */
void repl__reader_poke(repl__read_server *server);

/* lookup.c */
void repl__reader_init_lookups(repl__read_server *server);
/* Asks the partition's server what its phase calls for. */
void repl__reader_look_up(repl__read_partition *partition);

/* deliver.c */
/* The next record in the partition's buffer, or REPL_EEND. */
int repl__reader_take(repl__read_partition *partition, repl_record *record, repl_error *err);

#endif
