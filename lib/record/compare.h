/* Whether two copies of a log hold the same batch, although either may have been compacted. */
#ifndef REPL_RECORD_COMPARE_H
#define REPL_RECORD_COMPARE_H

#include "record/batch.h"
#include "record/codec.h"

typedef enum repl__likeness {
    REPL__BATCHES_SAME,
    REPL__BATCHES_DIFFER,
    /* They share no record, or one of them is damaged or of a format that brokers rewrite. */
    REPL__BATCHES_INCOMPARABLE
} repl__likeness;

/* Both batches must be whole and framed. 0 or REPL_ENOMEM. */
int repl__batch_compare(repl__codecs *codecs, const uint8_t *a, const uint8_t *b,
                        repl__likeness *likeness, repl_error *err);

#endif
