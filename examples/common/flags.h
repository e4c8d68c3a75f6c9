/* Command lines: --name VALUE or --name=VALUE, in any order among the operands, until "--". */
#ifndef EXAMPLES_COMMON_FLAGS_H
#define EXAMPLES_COMMON_FLAGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text.h"

enum {
    STATUS_OK = 0,
    STATUS_DAMAGE = 1,
    STATUS_USAGE = 2,
    STATUS_FAILED = 3
};

/* The values of a flag that may be repeated. Zeroed is empty; the caller frees items. */
typedef struct text_list {
    const char **items;
    size_t count;
} text_list;

/* Set exactly one of on, text, number and list. What it points to keeps its value unless the flag
 * is given. */
typedef struct flag {
    const char *name;       /* With its hyphens. */
    const char *value_name; /* For the help, such as "N". NULL with on. */
    const char *help;
    bool *on;
    const char **text;
    text_list *list;
    int64_t *number;
    int64_t least, most; /* For number; both 0 means any that is not negative. */
} flag;

#define ANY_OPERANDS (-1)

typedef struct usage {
    const char *name;     /* "replctl dump" */
    const char *operands; /* "PATH", or NULL. */
    const char *summary;
    const char *notes;   /* Printed after the flags, or NULL. */
    const char *example; /* What follows the name in a typical use, or NULL. */
    const flag *flags;   /* Ended by one with no name. */
    int least_operands, most_operands;
} usage;

#define FLAGS_GO_ON (-1)

/* argv[0] is skipped. On FLAGS_GO_ON the operands are argv[1] onward, ended by NULL, and
 * operand_count (may be NULL) has their number. Otherwise help or an error has been printed, lists
 * have been freed, and the result is the exit status. */
int flags_parse(const usage *spec, int argc, char **argv, int *operand_count);
/* Prints "NAME: message" and where to find help. Returns STATUS_USAGE. */
int usage_error(const usage *spec, const char *format, ...) TEXT_PRINTF(2, 3);

/* Finds what a mistyped word was meant to be. Zero it, set typed, offer each candidate. */
typedef struct suggestion {
    const char *typed;
    const char *best; /* NULL while none is close. */
    size_t distance;
} suggestion;

void suggestion_offer(suggestion *search, const char *candidate);

#endif
