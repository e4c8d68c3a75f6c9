/* KRaft metadata: the loader and its publishers, and snapshots. See librepl-metadata(7). */
#ifndef LIBREPL_META_H
#define LIBREPL_META_H

#include <librepl/meta_image.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* repl_meta_loader_read has ended; its result is in the status. Subject: the loader. */
#define REPL_EVENT_META_READ 600
/* A snapshot was written, or failed. Subject: the generator. */
#define REPL_EVENT_META_SNAPSHOT 601

/* Something that a level of metadata.version cannot hold. Return 0 to go on without it. */
typedef int (*repl_meta_loss_fn)(void *user, int32_t metadata_version, const char *what);

/* Turns committed batches and snapshots into images, and hands those to publishers. */
typedef struct repl_meta_loader repl_meta_loader;

/* Report a record that cannot be replayed as a message and go on, as a running broker does. */
#define REPL_META_LOADER_SKIP_FAULTS 1
/* Read a directory without its damaged snapshots, if the other files reach as far as those. */
#define REPL_META_LOADER_SKIP_BAD_SNAPSHOTS 2

typedef struct repl_meta_loader_options {
    uint32_t size;
    uint32_t flags; /* REPL_META_LOADER_* */
    void *user;
    repl_meta_loss_fn loss; /* For changes of metadata.version. NULL makes a loss a fault. */
} repl_meta_loader_options;

/* options may be NULL. */
int repl_meta_loader_new(repl_engine *engine, const repl_meta_loader_options *options,
                         repl_meta_loader **out, repl_error *err);
/* Removes every publisher. Allowed in a publisher's callback. Accepts NULL. */
void repl_meta_loader_free(repl_meta_loader *loader);

/* Replays whole, committed batches and publishes once. Offsets that were replayed before are
 * skipped, and a gap is REPL_ERANGE. A failure leaves the last image; go on from next_offset. */
int repl_meta_loader_feed(repl_meta_loader *loader, const void *batches, size_t length,
                          repl_error *err);
/* Continues from a snapshot's image, dropping an open transaction. */
int repl_meta_loader_reset(repl_meta_loader *loader, const repl_meta_image *image, repl_error *err);
/* Feeds a snapshot file, or a metadata log directory up to last_offset (-1 for all of it), and
 * writes nothing. With host jobs it only starts; feed and reset give REPL_EAGAIN until it ends. */
int repl_meta_loader_read(repl_meta_loader *loader, const char *path, int64_t last_offset,
                          repl_error *err);
/* The leader's high watermark. Nothing is published until the image first reaches it. */
int repl_meta_loader_set_watermark(repl_meta_loader *loader, int64_t offset, repl_error *err);
int repl_meta_loader_set_leader(repl_meta_loader *loader, int32_t leader_id, int32_t epoch,
                                repl_error *err);

/* The newest image, published or not. Lent until the loader is next fed; retain it to keep it. */
const repl_meta_image *repl_meta_loader_image(const repl_meta_loader *loader);

#define REPL_META_CAUGHT_UP 1
#define REPL_META_IN_TRANSACTION 2
#define REPL_META_FAULTED 4 /* A record could not be replayed, so no snapshot will be written. */
#define REPL_META_READING 8
#define REPL_META_SKIPPED_SNAPSHOT 16 /* By the last read, which reported it as a message. */

typedef struct repl_meta_loader_state {
    uint32_t size;
    uint32_t flags; /* REPL_META_CAUGHT_UP and so on. */
    int64_t next_offset;
} repl_meta_loader_state;

/* Returns the outcome of the last repl_meta_loader_read. */
int repl_meta_loader_status(const repl_meta_loader *loader, repl_meta_loader_state *state,
                            repl_error *err);

#define REPL_META_FROM_LOG 1
#define REPL_META_FROM_SNAPSHOT 2 /* Also a publisher's first call. */

typedef struct repl_meta_manifest {
    uint32_t size;
    uint32_t source; /* REPL_META_FROM_* */
    int32_t leader_id, leader_epoch;
    uint64_t batch_count, byte_count; /* Of the log; 0 for a snapshot. */
    int64_t elapsed_ms;
} repl_meta_manifest;

/* The callbacks run on the owner thread. They may use records, images and deltas, add and remove
 * publishers, and free the loader. */
typedef struct repl_meta_publisher {
    uint32_t size;
    uint32_t flags;
    const char *name; /* Unique in its loader. */
    void *user;
    /* The delta's base is the image of the call before, or at first the empty image. A result
     * other than 0 is reported; from the first call, it also removes the publisher. */
    int (*publish)(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                   const repl_meta_manifest *manifest);
    /* These may be NULL. */
    void (*leader_changed)(void *user, int32_t leader_id, int32_t epoch);
    void (*closed)(void *user); /* The last call. */
    void *reserved;
} repl_meta_publisher;

/* The table is copied. REPL_EEXIST if the name is taken. */
int repl_meta_loader_add(repl_meta_loader *loader, const repl_meta_publisher *publisher,
                         repl_error *err);
int repl_meta_loader_remove(repl_meta_loader *loader, const char *name, repl_error *err);

/* Builds an image from a snapshot's bytes, cut anywhere. It may move to any thread. */
typedef struct repl_meta_reader repl_meta_reader;

/* end_offset and epoch are the snapshot's id: its last offset plus 1, and that record's epoch. */
int repl_meta_reader_new(repl_engine *engine, int64_t end_offset, int32_t epoch,
                         repl_meta_reader **out, repl_error *err);
int repl_meta_reader_feed(repl_meta_reader *reader, const void *data, size_t length,
                          repl_error *err);
/* REPL_ECORRUPT unless the footer was the last thing fed. */
int repl_meta_reader_finish(repl_meta_reader *reader, repl_meta_image **out, repl_error *err);
void repl_meta_reader_free(repl_meta_reader *reader); /* Accepts NULL. */

/* The image in one snapshot file; it blocks. A bootstrap snapshot, or a file whose name is not a
 * snapshot's id, gives offset -1. */
int repl_meta_image_load(repl_engine *engine, const char *path, repl_meta_image **out,
                         repl_error *err);

/* Turns an image into a snapshot's bytes, a batch at a time. It may move to any thread. */
typedef struct repl_meta_writer repl_meta_writer;

typedef struct repl_meta_writer_options {
    uint32_t size;
    int32_t metadata_version; /* 0 for the image's own. */
    void *user;
    repl_meta_loss_fn loss; /* Runs inside repl_meta_writer_next. NULL makes a loss an error. */
} repl_meta_writer_options;

/* options may be NULL. */
int repl_meta_writer_new(repl_engine *engine, const repl_meta_image *image,
                         const repl_meta_writer_options *options, repl_meta_writer **out,
                         repl_error *err);
/* Lends the next bytes until the next call. REPL_EEND after the footer. */
int repl_meta_writer_next(repl_meta_writer *writer, const uint8_t **data, size_t *length,
                          repl_error *err);
/* Writes the whole snapshot to a new file, durably or not at all. If path is a directory, the file
 * gets Kafka's name for it. It blocks, on the thread that calls it. */
int repl_meta_writer_save(repl_meta_writer *writer, const char *path, repl_error *err);
void repl_meta_writer_free(repl_meta_writer *writer); /* Accepts NULL. */

/* A publisher that keeps the snapshots of a metadata log directory: it writes one after enough
 * bytes or time, and removes old snapshots and the segments that they cover. */
typedef struct repl_meta_generator repl_meta_generator;
struct repl_log;

/* log is the open log in that directory and must outlast the generator, or is NULL if there is
 * none. REPL_ECORRUPT if no snapshot reaches the log's start. Leftover files are removed. */
int repl_meta_generator_open(repl_meta_loader *loader, const char *directory, struct repl_log *log,
                             repl_meta_generator **out, repl_error *err);
/* Abandons a snapshot that is being written. Accepts NULL. */
void repl_meta_generator_close(repl_meta_generator *generator);
/* Gives the id of the newest snapshot (-1 if none), and returns the outcome of the last write. */
int repl_meta_generator_status(const repl_meta_generator *generator, int64_t *end_offset,
                               int32_t *epoch, repl_error *err);

typedef struct repl_meta_adoption {
    uint32_t size;
    int32_t node_id;
    uint64_t topic_count, partition_count;
    int64_t next_producer_id;
} repl_meta_adoption;

/* Enters the partitions of a data directory in the bootstrap snapshot of its freshly formatted
 * cluster. It blocks. result may be NULL. */
int repl_meta_adopt(repl_engine *engine, const char *directory, repl_meta_adoption *result,
                    repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
