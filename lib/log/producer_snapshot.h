/* Producer state in the format of Kafka's .snapshot files. Safe on job threads. */
#ifndef REPL_LOG_PRODUCER_SNAPSHOT_H
#define REPL_LOG_PRODUCER_SNAPSHOT_H

#include "base/buffer.h"
#include "log/producers.h"

#define REPL__SNAPSHOT_MOST_BYTES ((size_t)1 << 30)

/* Appends a snapshot; check out->failed. Kafka's files hold each producer's newest batch alone.
 * With all_batches a producer has an entry for each batch that is remembered, which is for
 * librepl's own files, so that a retry is still recognized after a restart. */
void repl__producer_snapshot_format(const repl__producers *producers, bool all_batches,
                                    repl__buffer *out);
/* Replaces the state, for either form. It is empty after REPL_ECORRUPT or REPL_ENOMEM. Nothing is
 * expired here. */
int repl__producer_snapshot_parse(repl__producers *producers, const uint8_t *data, size_t length,
                                  repl_error *err);

#endif
