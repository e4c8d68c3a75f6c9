/* Writes messages of magic 0 and 1, which the library only reads. */
#ifndef TEST_SUPPORT_LEGACY_MESSAGES_H
#define TEST_SUPPORT_LEGACY_MESSAGES_H

#include "record/codec.h"

typedef struct legacy_message {
    int magic;
    int attributes; /* The codec, and REPL_BATCH_LOG_APPEND_TIME. */
    int64_t offset;
    int64_t timestamp;
    const char *key;   /* Or NULL. */
    const char *value; /* Or NULL. */
} legacy_message;

void legacy_put(repl__buffer *out, legacy_message message);
/* Appends a message whose value is the messages in inner, compressed. */
void legacy_wrap(repl__buffer *out, legacy_message wrapper, const repl__buffer *inner);

#endif
