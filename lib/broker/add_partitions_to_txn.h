/* A transaction's first batch in a partition waits until the coordinator has the partition on its
 * list. Otherwise no marker would come, and read_committed consumers would stop there for good. */
#ifndef REPL_BROKER_ADD_PARTITIONS_TO_TXN_H
#define REPL_BROKER_ADD_PARTITIONS_TO_TXN_H

#include "broker/kraft.h"
#include "broker/partition_op.h"

/* For each attempt to append a transactional batch on a broker. True means append it now. With
 * false, op->result holds the refusal, or has `again` set and is done when the coordinator answers.
 * transactional_id lasts while the op waits. With verify_only the producer has added the
 * partition itself. */
bool repl__add_partition_to_txn(repl__partition_op *op, repl__replica *replica,
                                const uint8_t *batch, repl__span transactional_id,
                                bool verify_only);
/* The op is over, whatever its outcome. */
void repl__txn_addition_end(repl__partition_op *op);
/* Call it before appending a marker: answers given until now may be about the ended transaction. */
void repl__txn_addition_note_marker(repl__kraft *kraft, int64_t producer_id);
void repl__txn_addition_release(repl__kraft *kraft);

#endif
