/* The two objects that describe a segment: librepl's commit, and the manifest of Aiven's plugin. */
#ifndef REPL_TIER_MANIFEST_H
#define REPL_TIER_MANIFEST_H

#include "tier/catalog.h"

#define REPL__DESCRIPTION_MOST_BYTES ((uint32_t)16 << 20)

typedef struct repl__description {
    const repl_tier_partition *partition;
    const repl__remote_segment *segment;
    int32_t node_id;
    int64_t time_ms;
} repl__description;

/* Both append; check out->failed. */
void repl__commit_format(const repl__description *description, repl__buffer *out);
void repl__manifest_format(const repl__description *description, repl__buffer *out);

/* Both fill in the segment's epochs and parts, or change nothing. REPL_ECORRUPT if the text is
 * damaged or belongs to another segment. */
int repl__commit_parse(const repl_allocator *mem, const uint8_t *data, size_t length,
                       repl__remote_segment *segment, repl_error *err);
/* Its facts too. REPL_EUNSUPPORTED for a compressed or encrypted segment. */
int repl__manifest_parse(const repl_allocator *mem, repl__span text, repl__remote_segment *segment,
                         repl_error *err);

#endif
