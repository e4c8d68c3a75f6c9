/* Work that other threads hand to the owner thread. */
#ifndef HOST_MAILBOX_H
#define HOST_MAILBOX_H

#include <pthread.h>

#include "support.h"

typedef struct repl__mailbox {
    pthread_mutex_t lock;
    pthread_cond_t delivered;
    const repl__bell *bell;
    struct letter *first, **end;
    size_t count;
} repl__mailbox;

void repl__mailbox_init(repl__mailbox *box, const repl__bell *bell);
/* Any thread. False if memory is short, which cannot happen to one that waits. */
bool repl__mailbox_post(repl__mailbox *box, repl_host_fn work, void *user, bool waits);
/* Runs what has been posted so far, and returns whether there was any. */
bool repl__mailbox_deliver(repl__mailbox *box);
void repl__mailbox_release(repl__mailbox *box);

#endif
