/* A loader over a scripted log, with a publisher that writes down what it is told. */
#ifndef TEST_UNIT_META_FIXTURE_H
#define TEST_UNIT_META_FIXTURE_H

#include "base/engine.h"
#include "support/meta_script.h"
#include "support/test.h"
#include "support/world.h"

#define VERSION_33 "FEATURE_LEVEL name=metadata.version feature_level=33"
#define LOG_DIR "/data/__cluster_metadata-0"

/* Words, each followed by a space. */
typedef struct trace {
    char text[4096];
} trace;

void trace_add(trace *notes, const char *format, ...) REPL__PRINTF(2, 3);
/* Checks the text and empties it. */
#define EXPECT_TRACE(notes, expected)                                                              \
    do {                                                                                           \
        ck_assert_str_eq((notes)->text, expected);                                                 \
        (notes)->text[0] = '\0';                                                                   \
    } while (0)

/* "+orders", "~orders-0", "-CONFIG" */
void trace_changes(trace *notes, const repl_meta_delta *delta);
/* "snapshot@7" or "log@7", a "!" if that is inside a batch, then the changes; "leader=1/2";
 * "closed". */
repl_meta_publisher tracing_publisher(const char *name, trace *notes);

typedef struct rig {
    world *w;
    repl_meta_loader *loader;
    script_log log;
    repl__buffer batches; /* The latest that were built. */
    trace notes;
} rig;

/* The publisher is named "trace". */
rig *rig_new(uint32_t env_flags, const repl_meta_loader_options *options);
/* The same, caught up with a log of VERSION_33 at offset 0, and with an empty trace. */
rig *rig_started(uint32_t env_flags, const repl_meta_loader_options *options);
void rig_free(rig *r);
void rig_build(rig *r, const char *script);
int rig_feed(rig *r, const char *script);
repl_meta_loader_state rig_state(const rig *r);

repl_meta_provenance provenance_of(const repl_meta_image *image);
repl_meta_partition partition_of(const repl_meta_image *image, uint64_t topic, int32_t index);
repl_meta_value field_of(const repl_meta_record *record, const char *path);
/* The caller releases it. */
repl__buffer snapshot_of(repl_engine *engine, const repl_meta_image *image,
                         const repl_meta_writer_options *options);
int image_of(repl_engine *engine, const repl__buffer *snapshot, int64_t end_offset,
             repl_meta_image **out);
/* Both as their deltas tell, and by the bytes of their snapshots' records. */
void expect_same_content(repl_engine *engine, const repl_meta_image *a, const repl_meta_image *b);

#endif
