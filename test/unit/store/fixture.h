/* Stores on the in-memory disk, and logs whose every value can be told from its offset. */
#ifndef TEST_STORE_FIXTURE_H
#define TEST_STORE_FIXTURE_H

#include <librepl/verify.h>
#include <string.h>

#include "support/test.h"
#include "support/world.h"

#define DATA "/data"
#define MARKER DATA "/.kafka_cleanshutdown"
#define RECOVERY_POINTS DATA "/recovery-point-offset-checkpoint"
#define START_OFFSETS DATA "/log-start-offset-checkpoint"
#define WATERMARKS DATA "/replication-offset-checkpoint"
#define FIRST_LOG DATA "/t-0/00000000000000000000.log"

/* Each record that append_records writes is a batch of this size. */
#define BATCH_BYTES 100

/* With host jobs, these run them until the call is done. */
repl_store *open_store(world *w, uint32_t flags);
void close_store(world *w, repl_store *store);
repl_log *add_log(world *w, repl_store *store, const char *topic, int32_t partition);

repl_log_info describe(const repl_log *log);
int try_append(repl_log *log, repl_error *err);
void append_records(world *w, repl_log *log, int count);
/* Reads the whole log, checks each value, and returns how many there are. */
int64_t count_records(world *w, repl_log *log);
/* Leaves t-0 shut down cleanly, with that many records, in segments of ten. */
void write_clean_log(world *w, int count);
/* Leaves only what Kafka itself would have written. */
void remove_private_files(world *w, const char *dir);

void put_text(world *w, const char *path, const char *text);
/* Lent until the next call. */
const char *text_of(world *w, const char *path);
/* Lent for the next three calls, since C leaves the order of arguments open. */
const char *segment_file(int64_t base_offset, const char *ending);
size_t length_of(world *w, const char *path);
void append_bytes(world *w, const char *path, const void *data, size_t length);
void shorten(world *w, const char *path, size_t length);

#endif
