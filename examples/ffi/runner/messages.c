#include "messages.h"

#include <librepl/env.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_MESSAGES 4096

typedef struct repl__message {
    struct repl__message *next;
    int32_t level;
    char text[];
} message;

void repl__messages_init(repl__messages *self)
{
    *self = (repl__messages){.end = &self->first};
    pthread_mutex_init(&self->lock, NULL);
}

void repl__messages_release(repl__messages *self)
{
    for (message *each; (each = self->first); free(each))
        self->first = each->next;
    pthread_mutex_destroy(&self->lock);
}

void repl__messages_want(repl__messages *self)
{
    pthread_mutex_lock(&self->lock);
    self->is_wanted = true;
    pthread_mutex_unlock(&self->lock);
}

void repl__messages_put(void *user, int32_t level, const char *text)
{
    repl__messages *self = user;
    size_t bytes = strlen(text) + 1;
    /* News of many partitions must leave room for a warning. */
    size_t most = level > REPL_LEVEL_WARNING ? MOST_MESSAGES / 2 : MOST_MESSAGES;
    pthread_mutex_lock(&self->lock);
    message *made = self->is_wanted && self->count < most ? malloc(sizeof *made + bytes) : NULL;
    if (made) {
        made->next = NULL;
        made->level = level;
        memcpy(made->text, text, bytes);
        *self->end = made;
        self->end = &made->next;
        self->count++;
    } else {
        self->lost += self->is_wanted;
    }
    pthread_mutex_unlock(&self->lock);
}

int32_t repl__messages_take(repl__messages *self, char *text, size_t capacity)
{
    int32_t level = 0;
    pthread_mutex_lock(&self->lock);
    message *oldest = self->first;
    if (oldest) {
        self->first = oldest->next;
        if (--self->count == 0)
            self->end = &self->first;
        level = oldest->level;
        (void)snprintf(text, capacity, "%s", oldest->text);
    } else if (self->lost) {
        level = REPL_LEVEL_WARNING;
        (void)snprintf(text, capacity,
                       "%zu messages came faster than they were taken, and are lost", self->lost);
        self->lost = 0;
    }
    pthread_mutex_unlock(&self->lock);
    free(oldest);
    return level;
}
