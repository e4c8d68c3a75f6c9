/* A transaction's first batch in a partition waits until the coordinator has the partition on its
 * list. Otherwise no marker would come, and read_committed consumers would stop there for good. */
#ifndef REPL_BROKER_ADD_PARTITIONS_TO_TXN_H
#define REPL_BROKER_ADD_PARTITIONS_TO_TXN_H

#include "broker/append.h"

/* For each attempt to append a transactional batch. True means append it now. With false, the
 * append's result holds the refusal, or has `again` set and is done when the coordinator answers.
 */
bool repl__add_partition_to_txn(repl__append *append, repl__replica *replica);
/* The append is over, whatever its outcome. */
void repl__txn_addition_end(repl__append *append);
/* Call it before appending a marker: answers given until now may be about the ended transaction. */
void repl__txn_addition_note_marker(repl__broker *broker, int64_t producer_id);
/* Close the broker's peers first. */
void repl__txn_addition_release(repl__broker *broker);

#endif
