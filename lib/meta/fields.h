/* Work on a record's body that its description alone makes possible. */
#ifndef REPL_META_FIELDS_H
#define REPL_META_FIELDS_H

#include "meta/schema.h"

/* The shape that texts, byte strings and lists share in a body. */
typedef struct repl__run {
    void *items;
    size_t count;
} repl__run;

repl__run repl__run_load(const void *member);
void repl__run_store(void *member, repl__run run);
/* Of one value, or one item of a list. */
size_t repl__field_item_bytes(const repl__field *field);

/* A deep copy in one allocation, with terminated texts. It starts with head_bytes that the caller
 * may use, whose first member is the repl_meta_record. NULL if memory runs out. */
repl_meta_record *repl__meta_record_clone(const repl_allocator *mem, const repl_meta_record *record,
                                          size_t head_bytes);
/* For records of one kind. Versions are not compared. */
bool repl__meta_record_equal(const repl_meta_record *a, const repl_meta_record *b);

/* By bytes; null comes first. */
int repl__span_order(repl__span a, repl__span b);

#endif
