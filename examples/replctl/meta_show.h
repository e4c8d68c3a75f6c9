/* How replctl meta prints images, changes and records. */
#ifndef EXAMPLES_REPLCTL_META_SHOW_H
#define EXAMPLES_REPLCTL_META_SHOW_H

#include <librepl/meta.h>

#include "common/json.h"

typedef struct meta_style {
    bool as_json;
    bool with_secrets;
} meta_style;

/* False if memory ran out. */
bool show_image(const repl_meta_image *image, const meta_style *style);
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

/* topics is ended by one with no name. */
void image_to_json(const repl_meta_image *image, const repl_meta_topic *topics,
                   const meta_style *style);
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
/* Whether a setting's name suggests a password or a key. */
bool is_secret_setting(const char *name);
#define HIDDEN_TEXT "[hidden]"

typedef struct id_text {
    char text[REPL_UUID_TEXT_SIZE];
} id_text;

id_text text_of_id(const repl_uuid *id);

#endif
