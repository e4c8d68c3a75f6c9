/* Two make-believe brokers that serve partition 0 of topic "t" from bytes that the test writes, and
 * a reader of it. Each record's value is its offset. */
#ifndef TEST_UNIT_READER_CLUSTER_H
#define TEST_UNIT_READER_CLUSTER_H

#include <librepl/reader.h>

#include "protocol/epoch_end.h"
#include "protocol/fetch.h"
#include "protocol/list_offsets.h"
#include "record/build.h"
#include "support/puppet.h"
#include "support/test.h"

typedef struct cluster {
    world *near, *far;
    net *n;
    puppet *brokers[3]; /* By id, from 1. */
    repl_reader *reader;
    repl__buffer log;
    repl__codecs codecs;
    repl_uuid topic_id;
    int32_t leader, epoch, preferred;
    int32_t laggard; /* A follower that has no records to give, and no error either. */
    int32_t silent;  /* It answers nothing but ApiVersions. */
    bool lists_only_first;
    int64_t start, end, epoch_end;
    int16_t topic_error, fetch_error;
    size_t most_bytes; /* Where a response is cut. */
    repl__fetch_aborted aborted[4];
    size_t aborted_count;
    const repl__api *held; /* Its requests wait for cluster_serve. */
    int fetches[3];
    bool ready; /* The event has been raised. */
} cluster;

extern cluster the;

void cluster_start(uint32_t reader_flags);
void cluster_finish(void);
void cluster_serve(puppet_request *request);

/* Starts a batch at the log's end. */
repl__build cluster_batch(int codec);
void cluster_add(repl__build *build, int64_t offset);
/* Returns where the batch starts in the log's bytes. */
size_t cluster_seal(repl__build *build);
size_t cluster_append(int codec, int count);

/* One call of repl_reader_next, which must give a record. */
int64_t cluster_next(void);
/* Reads for five virtual seconds, and lists the offsets. An error ends the list as "!CODE". */
const char *cluster_read(void);
int64_t cluster_position(void);

#define READS(expected) ck_assert_str_eq(cluster_read(), expected)

#endif
