/* How replctl meta prints images, changes and records. */
#ifndef EXAMPLES_REPLCTL_META_SHOW_H
#define EXAMPLES_REPLCTL_META_SHOW_H

#include <librepl/meta.h>

#include "common/json.h"

/* A wider cell does not widen its column. */
#define MOST_PADDED_WIDTH 48
#define COLUMN_GAP 2

typedef struct meta_style {
    bool as_json;
    bool with_secrets;
} meta_style;

int show_image(const repl_meta_image *image, const meta_style *style, repl_error *err);
/* One line for each change; image is the delta's result. Returns how many there were. */
size_t show_changes(const repl_meta_delta *delta, const repl_meta_image *image,
                    const meta_style *style);
/* Prints every record in a snapshot, a segment or a metadata log directory, up to last_offset. */
int show_log(repl_engine *engine, const char *path, int64_t last_offset, const meta_style *style,
             repl_error *err);

bool is_directory(const char *path);

typedef struct change_context {
    const repl_meta_image *before, *after;
    int64_t offset;
    const meta_style *style;
    size_t count;
} change_context;

/* topics is ended by one with no name. voters is NULL for a static quorum. */
void image_to_json(const repl_meta_image *image, const repl_meta_topic *topics,
                   const repl_meta_record *voters, const meta_style *style);
/* The tables of topics and partitions. */
void print_topics(const repl_meta_image *image, const repl_meta_topic *topics);
/* A partition as " leader=1 leader_epoch=0" and so on. */
void print_partition(const repl_meta_partition *state);
void change_to_json(const repl_meta_change *change, const change_context *context);
/* For the kinds that a change can have: "broker", "acl" and so on. */
const char *name_of_kind(int32_t kind);

/* The fields of a record: as one JSON object, or as " name=value" for each. */
void record_to_json(json *out, const char *key, const repl_meta_record *record,
                    const meta_style *style);
void record_to_text(const repl_meta_record *record, const meta_style *style);
/* The field at the path alone. */
void field_to_json(json *out, const char *key, const repl_meta_record *record, const char *path,
                   const meta_style *style);
void field_to_text(FILE *out, const repl_meta_record *record, const char *path,
                   const meta_style *style);
repl_meta_value field_of(const repl_meta_record *record, const char *path);

typedef struct id_text {
    char text[REPL_UUID_TEXT_SIZE];
} id_text;

id_text text_of_id(const repl_uuid *id);

#endif
