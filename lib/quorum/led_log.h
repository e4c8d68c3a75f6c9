/* The metadata log as its leader sees it: batches go in, and what has committed comes out of a
 * loader. This is all that a controller knows of where the log lives; its homes are voter.h and
 * cluster/cluster_log.h. */
#ifndef REPL_QUORUM_LED_LOG_H
#define REPL_QUORUM_LED_LOG_H

#include "quorum/metadata_log.h"

typedef struct repl__led_log repl__led_log;

typedef struct repl__led_log_ops {
    /* Copies whole batches that start at end_offset and bear the epoch. Only while it leads. It
     * fails only for lack of memory, and then has changed nothing. */
    int (*append)(repl__led_log *log, repl__bytes batches, repl_error *err);
    /* Stops using the loader and the task. It frees itself later, and then posts closed, which may
     * be NULL. Close the listeners' connections first. */
    void (*close)(repl__led_log *log, repl__task *closed);
} repl__led_log_ops;

/* Only `changed` is for its user to write. */
struct repl__led_log {
    const repl__led_log_ops *ops;
    repl_meta_loader *loader;
    struct repl__log_service *service; /* Serves the log to observers. */
    repl__task *changed;               /* Posted when anything below has changed. */

    /* When it starts to lead, the loader holds every data record below end_offset. When it stops,
     * or the epoch changes, what had not committed may or may not do so later. */
    bool leads;
    int32_t epoch; /* 0 while it loads. */
    int64_t end_offset;
    int64_t committed_offset;         /* Below it the loader has published every record. */
    const repl_meta_image *bootstrap; /* What formatting left for an empty log, or NULL. */
    bool is_stalled;  /* Appends wait for room on a disk, so hold further ones back. */
    repl_error fault; /* Its code is 0 until the log has failed for good. */
};

/* For an append: adds the batches to those that are not written yet, and moves end_offset. */
int repl__led_log_queue(repl__led_log *log, repl__buffer *unwritten, repl__bytes batches,
                        repl_error *err);

#endif
