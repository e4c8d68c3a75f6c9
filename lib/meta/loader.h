/* The loader's state, shared by the code that replays and the code that reads files. */
#ifndef REPL_META_LOADER_H
#define REPL_META_LOADER_H

#include "meta/batches.h"
#include "meta/image.h"
#include "meta/publishers.h"

/* Everything replayed since the newest image. Dropping it goes back to that image. */
typedef struct repl__meta_pending {
    repl_meta_delta *delta;        /* NULL until a record needs it. */
    repl_meta_provenance position; /* The last record replayed. */
    repl__quorum_facts quorum;     /* Not in the delta, because an abort keeps them. */
    bool in_transaction;
    uint64_t batch_count, byte_count;
    int64_t started_ms;
} repl__meta_pending;

struct repl_meta_loader {
    repl_engine *engine;
    repl_meta_loader_options options;
    repl_meta_image *image, *empty;
    repl__meta_pending pending;
    repl__meta_decoder decoder;
    repl__publishers publishers;
    int64_t high_watermark;  /* -1 until it is known. */
    uint64_t replayed_bytes; /* Of the log, since the last snapshot that was loaded. */
    bool caught_up, faulted;
    bool wants_a_snapshot; /* Its generator writes a first one at once. The owner sets this. */
    bool replaying;        /* A feed or reset is on the stack. */
    bool closing;
    uint32_t holds; /* Calls and reads in progress; the last to end frees a closing loader. */
    /* Reading files. */
    bool reading, skipped_snapshot;
    repl_error read_result;
    repl__event read_event;
    repl__task *read_task;
};

void repl__loader_hold(repl_meta_loader *loader);
/* Attends to added and removed publishers, and may free the loader. */
void repl__loader_let_go(repl_meta_loader *loader);
/* The bracket of a public call that no callback may make. It holds the loader. */
int repl__loader_enter(repl_meta_loader *loader, repl_error *err);
int repl__loader_leave(repl_meta_loader *loader, int rc);
/* 0 if the loader may be fed now. */
int repl__loader_check_idle(const repl_meta_loader *loader, repl_error *err);

/* The rest need a hold. */
/* Ignores records above last_offset. On failure *failed_at is where in data the batch starts. */
int repl__loader_feed(repl_meta_loader *loader, const uint8_t *data, size_t length,
                      int64_t last_offset, size_t *failed_at, repl_error *err);
int repl__loader_reset(repl_meta_loader *loader, const repl_meta_image *image, int64_t started_ms,
                       repl_error *err);

#endif
