/* Regular expressions in RE2's syntax, matched against the whole of a UTF-8 text. Clients choose
 * them, so a match takes time in proportion to the text, and the pattern's size is bounded.
 *
 * Case folding and \p classes know only ASCII, which is all that a topic's name can hold. */
#ifndef REPL_BASE_PATTERN_H
#define REPL_BASE_PATTERN_H

#include "base/memory.h"
#include "base/text.h"

/* About one for each character, with repeats spelled out. */
#define REPL__PATTERN_MOST_STEPS 10000

typedef struct repl__pattern repl__pattern;

/* REPL_EINVAL for bad syntax and REPL_ELIMIT for too large a pattern; both say why. */
int repl__pattern_new(const repl_allocator *mem, repl__span text, repl__pattern **out,
                      repl_error *err);
void repl__pattern_free(repl__pattern *pattern); /* Accepts NULL. */
bool repl__pattern_matches(repl__pattern *pattern, repl__span text);
/* The most that matching a text of this length costs, in the units of repl__turn_spend. */
size_t repl__pattern_cost(const repl__pattern *pattern, size_t text_length);

#endif
