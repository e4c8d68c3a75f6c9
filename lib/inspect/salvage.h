/* Finding where good batches resume after a bad one. A record's value can itself hold a valid
 * batch, so a valid CRC is never enough: the offsets must fit, and so must what follows. */
#ifndef REPL_INSPECT_SALVAGE_H
#define REPL_INSPECT_SALVAGE_H

#include "log/scanner.h"

typedef struct repl__salvage {
    repl__scanner *scanner;
    const repl__probe *bad;
    int64_t least_offset, most_offset; /* That a later batch of this segment may hold. */
    bool after_v2;                     /* Formats do not go back. */
    const repl__buffer *index;         /* The segment's .index, as a witness. */
    /* Results. */
    uint64_t resume_position;  /* The end of the file if nothing good follows. */
    bool only_length_is_wrong; /* The bad batch's CRC holds up to resume_position. */
} repl__salvage;

int repl__salvage_search(repl__salvage *search, repl_error *err);

/* Finds the one byte that, changed, makes these REPL__MARKER_BYTES a valid transaction marker, and
 * changes it. In so short a batch the chance of a false match is a few in a million. */
bool repl__salvage_marker(uint8_t *batch, size_t *changed_at);

#endif
