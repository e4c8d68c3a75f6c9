/* Metadata records written as text, and built through the public calls:
 *
 *     TOPIC name=orders topic_id=#1; PARTITION@0 topic_id=#1 partition_id=0 replicas=[1,2]
 *
 * @ gives a version other than the highest. A value is a number, #N for an id, null, a list, or
 * text; a leading ' forces text. A semicolon ends a record, and a bar ends a batch too. */
#ifndef TEST_SUPPORT_META_SCRIPT_H
#define TEST_SUPPORT_META_SCRIPT_H

#include <librepl/meta.h>

#include "base/buffer.h"

/* #0 is the id of zeros; the others are spread as random ids are. */
repl_uuid script_id(uint64_t number);
repl_meta_record *script_record(repl_engine *engine, const char *text);
/* Replays each record, and stops at the first that fails. */
int script_replay(repl_engine *engine, repl_meta_delta *delta, const char *script, repl_error *err);
/* The image that the script makes of the base (NULL for the empty one), at the next offset. */
repl_meta_image *script_image(repl_engine *engine, const repl_meta_image *base, const char *script);

/* The end of a log. A batch's time is 1000 times its first offset. */
typedef struct script_log {
    int64_t next_offset;
    int32_t epoch;
} script_log;

void script_batches(repl_engine *engine, script_log *log, const char *script, repl__buffer *out);

/* Something of every kind that an image holds, at level 33. */
extern const char script_everything[];

#endif
