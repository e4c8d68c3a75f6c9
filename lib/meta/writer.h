/* The snapshot writer, for library code. Safe on job threads. */
#ifndef REPL_META_WRITER_H
#define REPL_META_WRITER_H

#include <librepl/meta.h>

#include "meta/image.h"
#include "meta/snapshot_files.h"

/* The first level of metadata.version that can hold each. */
enum {
    REPL__LEVEL_ZK_MIGRATION = 8,
    REPL__LEVEL_SCRAM = 11,
    REPL__LEVEL_TOKENS = 14,
    REPL__LEVEL_CONTROLLERS = 15,
    REPL__LEVEL_DIRECTORIES = 17,
    REPL__LEVEL_ELR = 23,
    REPL__LEVEL_CORDONS = 30
};

/* False if a snapshot at the level is sure to load that part as it was. */
bool repl__level_affects_section(int32_t level, repl__section section);
bool repl__level_affects_topics(int32_t level, const repl__topics *topics);

/* Appends the next batch to the part. After the footer, commits the part and gives REPL_EEND. */
int repl__meta_writer_step(repl_meta_writer *writer, repl__snapshot_part *part, repl_error *err);
/* Writes the whole snapshot over whatever is at the path. */
int repl__meta_writer_replace(repl_meta_writer *writer, const char *path, repl_error *err);

#endif
