/* The library's messages, kept until the language takes them. The library sends them from its own
 * threads and under the engine's lock, where the language's code must not run. */
#ifndef LIBREPL_FFI_MESSAGES_H
#define LIBREPL_FFI_MESSAGES_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct repl__messages {
    pthread_mutex_t lock;
    bool is_wanted;
    struct repl__message *first, **end;
    size_t count, lost;
} repl__messages;

void repl__messages_init(repl__messages *self);
void repl__messages_release(repl__messages *self);
/* Until then, none is kept. */
void repl__messages_want(repl__messages *self);
/* The message hook of a repl_env whose user is a repl__messages. */
void repl__messages_put(void *user, int32_t level, const char *text);
/* As repl_runner_take_message. */
int32_t repl__messages_take(repl__messages *self, char *text, size_t capacity);

#endif
