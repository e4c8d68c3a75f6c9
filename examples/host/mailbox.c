#include "mailbox.h"

#include <stdlib.h>

/* On the stack of a sender that waits, and otherwise allocated. */
typedef struct letter {
    struct letter *next;
    repl_host_fn work;
    void *user;
    bool is_awaited, has_run;
} letter;

void repl__mailbox_init(repl__mailbox *box, const repl__bell *bell)
{
    *box = (repl__mailbox){.bell = bell, .end = &box->first};
    pthread_mutex_init(&box->lock, NULL);
    pthread_cond_init(&box->delivered, NULL);
}

bool repl__mailbox_post(repl__mailbox *box, repl_host_fn work, void *user, bool waits)
{
    letter awaited;
    letter *sent = waits ? &awaited : malloc(sizeof *sent);
    if (!sent)
        return false;
    *sent = (letter){.work = work, .user = user, .is_awaited = waits};
    pthread_mutex_lock(&box->lock);
    *box->end = sent;
    box->end = &sent->next;
    if (box->count++ == 0)
        repl__bell_ring(box->bell);
    while (waits && !awaited.has_run)
        pthread_cond_wait(&box->delivered, &box->lock);
    pthread_mutex_unlock(&box->lock);
    return true; /* NOLINT(clang-analyzer-core.StackAddressEscape): it was taken out to be run. */
}

/* One at a time, as the work may deliver too. What it posts is left for the next turn. */
bool repl__mailbox_deliver(repl__mailbox *box)
{
    pthread_mutex_lock(&box->lock);
    size_t count = box->count;
    for (size_t i = 0; i < count && box->first; i++) {
        letter *next = box->first;
        box->first = next->next;
        if (--box->count == 0)
            box->end = &box->first;
        pthread_mutex_unlock(&box->lock);
        next->work(next->user);
        pthread_mutex_lock(&box->lock);
        next->has_run = true;
        if (next->is_awaited)
            pthread_cond_broadcast(&box->delivered);
        else
            free(next);
    }
    if (box->count > 0)
        repl__bell_ring(box->bell);
    pthread_mutex_unlock(&box->lock);
    return count > 0;
}

void repl__mailbox_release(repl__mailbox *box)
{
    pthread_cond_destroy(&box->delivered);
    pthread_mutex_destroy(&box->lock);
}
