/* The demo's own work on data directories, while no repld holds them. */
#ifndef DEMO_DATA_H
#define DEMO_DATA_H

#include <stdint.h>

/* Writes about this many bytes of records, over a few partitions. */
void data_make(const char *dir, uint64_t bytes);

void data_remove_topic(const char *dir, const char *topic);
/* The id in its meta.properties, or else 1. */
int32_t data_node_id(const char *dir);

typedef struct data_totals {
    uint64_t partitions, batches, bytes;
    uint64_t largest_partition_bytes;
} data_totals;

/* Counts the batches that can be read in dir. If other is not NULL, ends the demo unless that
 * holds the same ones, byte for byte. */
data_totals data_survey(const char *dir, const char *other);

#endif
