/* Progress on standard error: one redrawn bar on a terminal, and plain lines elsewhere. */
#ifndef EXAMPLES_COMMON_PROGRESS_H
#define EXAMPLES_COMMON_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* Zeroed is ready. */
typedef struct progress_bar {
    int64_t shown_ms;
    int shown_tenths;
    bool started, on_screen;
    void (*print)(void *user, const char *line); /* For the plain lines; may be NULL. */
    void *user;
} progress_bar;

/* Call it as often as you like: it prints only now and then, but always first and at the end.
 * remaining_ms is -1 if unknown. detail may be NULL. */
void progress_show(progress_bar *bar, const char *label, uint64_t done_bytes, uint64_t total_bytes,
                   int64_t remaining_ms, const char *detail);
/* Wipes the bar so that a message can be printed. The next progress_show draws it again. */
void progress_clear(progress_bar *bar);
/* Leaves the last state on the screen, and makes the bar ready for other work. */
void progress_end(progress_bar *bar);

#endif
