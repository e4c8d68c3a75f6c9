/* An intrusive circular list. A zeroed link is an unlinked item; a head needs repl__list_init. */
#ifndef REPL_BASE_LIST_H
#define REPL_BASE_LIST_H

#include <stdbool.h>

#include "base/memory.h"

typedef struct repl__link {
    struct repl__link *next;
    struct repl__link *prev;
} repl__link;

/* The body may remove the current item, but no other. */
#define REPL__LIST_EACH(item, head)                                                                \
    for (repl__link * (item) = (head)->next, *item##_after = (item)->next; (item) != (head);       \
         (item) = item##_after, item##_after = (item)->next)

static inline void repl__list_init(repl__link *head)
{
    head->next = head->prev = head;
}

static inline bool repl__list_empty(const repl__link *head)
{
    return head->next == head;
}

static inline bool repl__linked(const repl__link *item)
{
    return item->next != NULL;
}

/* Does nothing to an unlinked item. */
static inline void repl__unlink(repl__link *item)
{
    if (!item->next)
        return;
    item->prev->next = item->next;
    item->next->prev = item->prev;
    item->next = item->prev = NULL;
}

/* Puts item before head: at the list's tail. It leaves any list that it was in. */
static inline void repl__list_append(repl__link *head, repl__link *item)
{
    repl__unlink(item);
    item->prev = head->prev;
    item->next = head;
    head->prev->next = item;
    head->prev = item;
}

/* Unlinks and returns the first item, or NULL. */
static inline repl__link *repl__list_pop(repl__link *head)
{
    repl__link *item = head->next;
    if (item == head)
        return NULL;
    head->next = item->next;
    item->next->prev = head;
    item->next = item->prev = NULL;
    return item;
}

#endif
