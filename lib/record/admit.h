/* What a leader does with a producer's batch before it gives it offsets. */
#ifndef REPL_RECORD_ADMIT_H
#define REPL_RECORD_ADMIT_H

#include "record/batch.h"
#include "record/codec.h"

#define REPL__CODEC_OF_PRODUCER (-1)

#define REPL__MOST_RECORD_FAULTS 10000

typedef struct repl__record_fault {
    int32_t index;
    const char *cause; /* A constant. */
} repl__record_fault;

typedef struct repl__admit_rules {
    int64_t now_ms;
    int64_t before_max_ms, after_max_ms; /* message.timestamp.*.max.ms */
    size_t most_batch_bytes;             /* max.message.bytes */
    size_t most_record_bytes;            /* max.decompressed.message.bytes */
    int codec;                           /* REPL_CODEC_*, or REPL__CODEC_OF_PRODUCER. */
    int level;                           /* For recompression. */
    bool log_append_time;
    bool needs_keys; /* The topic is compacted. */
    bool trusted;    /* Not from a client: may be a control batch, or lack a sequence. */
    /* Gets a repl__record_fault for each record that breaks a rule of the topic. May be NULL. */
    repl__buffer *faults;
} repl__admit_rules;

/* Checks the batch that data starts with (framing, magic 2, size, CRC, every record), and appends
 * to out what is to be stored: with the true maximum time or the append time, and in the topic's
 * codec. repl__batch_stamp is left to the caller; repl__batch_size(data) bytes were used.
 *
 * A bad or partial batch gives REPL_EREJECTED and Kafka's code, and then err->offset is the index
 * of the record at fault, or -1. The other failure is REPL_ENOMEM. Both leave out as it was. */
int repl__batch_admit(repl__codecs *codecs, const repl__admit_rules *rules, const uint8_t *data,
                      size_t available, repl__buffer *out, repl_error *err);

#endif
