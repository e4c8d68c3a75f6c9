/* An image is a frozen state with a provenance. A delta is a base image and a working state that
 * shares the base's structure until it is changed; what changed is found by comparing the two. */
#ifndef REPL_META_IMAGE_H
#define REPL_META_IMAGE_H

#include "meta/entries.h"
#include "meta/topics.h"
#include "record/walk.h"

/* The value of a Voters control record. */
typedef struct repl__voters {
    repl__shared shared;
    size_t length;
    uint8_t bytes[];
} repl__voters;

/* What control records say. A snapshot must repeat it as of its offset, so images carry it. */
typedef struct repl__quorum_facts {
    repl__voters *voters; /* Or NULL. */
    int16_t kraft_version;
} repl__quorum_facts;

typedef struct repl__meta_state {
    repl__entries entries;
    repl__topics topics;
    repl__quorum_facts quorum;
} repl__meta_state;

struct repl_meta_image {
    repl__shared shared;
    repl_allocator mem;
    repl_meta_provenance provenance;
    repl__meta_state state;
};

struct repl_meta_delta {
    repl_meta_image *base;
    repl__meta_state state;
    bool out_of_memory; /* A record was applied in part. */
};

#define REPL__NO_PROVENANCE                                                                        \
    ((repl_meta_provenance){                                                                       \
        .size = sizeof(repl_meta_provenance), .offset = -1, .timestamp_ms = -1, .epoch = -1})

void repl__state_init(repl__meta_state *state);
void repl__state_copy(repl__meta_state *copy, const repl__meta_state *state);
void repl__state_release(repl__meta_state *state, const repl_allocator *mem);
/* A refused record changes nothing; after REPL_ENOMEM the state can only be released. */
int repl__state_replay(repl__meta_state *state, const repl_allocator *mem,
                       const repl_meta_record *record, repl_error *err);

void repl__quorum_assign(repl__quorum_facts *facts, const repl_allocator *mem,
                         const repl__quorum_facts *source);
/* Takes in a control record of the given type; those that say nothing about voters are ignored. */
int repl__quorum_replay(repl__quorum_facts *facts, const repl_allocator *mem, int type,
                        const repl__record *record, repl_error *err);

/* Shares the state. */
int repl__image_new(const repl_allocator *mem, const repl__meta_state *state,
                    const repl_meta_provenance *provenance, repl_meta_image **out, repl_error *err);

#endif
