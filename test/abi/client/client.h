/* A host of the four APIs that includes only public headers. It is compiled against those of each
 * release, so it uses nothing newer than 1.0, and what it expects of stored files never changes. */
#ifndef CLIENT_H
#define CLIENT_H

#include <librepl/repl.h>

#define FIRST_TIME_MS 1700000000000
#define BATCH_RECORDS 3

extern repl_error err;
extern repl_engine *engine;

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) EXPECT((call) == 0)
_Noreturn void fail(const char *file, int line, const char *what);

/* Every record's key, value, header and time follow from its offset. */
void build_batch(repl_builder *builder, int64_t offset, const uint8_t **data, size_t *length);
void append_batches(repl_log *log, repl_builder *builder, int count);
void expect_record(const repl_record *record, int64_t offset);
/* Returns the offset after the last record. */
int64_t expect_batches(const uint8_t *data, size_t length, int64_t offset);

/* Each works in the current directory. */
void write_store(void);
void read_store(void);
void write_tier(void);
void read_tier(void);
void read_metadata(void);
void fetch_session(void);

#endif
