/* Tail objects: what no segment in the tier holds yet, of many partitions at once. The format is in
 * librepl-bucket(5). This reads and writes them; tails.h decides when. */
#ifndef REPL_TIER_TAIL_OBJECT_H
#define REPL_TIER_TAIL_OBJECT_H

#include "base/table.h"
#include "tier/keys.h"
#include "tier/transfer.h"

#define REPL__TAIL_PREFIX REPL__OWN_PREFIX "tails/"
#define REPL__TAIL_KEY_BYTES 96
#define REPL__TAIL_LOADERS 8

/* A piece holds batches, or one of the notes of tier/cluster_notes.h. */
typedef enum repl__piece_kind {
    REPL__PIECE_BATCHES,
    REPL__NOTE_CLUSTER,
    REPL__NOTE_OFFSETS,
    REPL__NOTE_LEDGER,
    REPL__PIECE_KINDS
} repl__piece_kind;

/* All the pieces of one partition, or of one kind of note. */
typedef struct repl__tail_series {
    repl__table_node node;
    repl__piece_kind kind;
    repl_tier_partition name;
    repl__link pieces;
    repl_tier_log *leader; /* Set for the length of a clean-up's judging. */
    bool is_deleted;       /* Its topic is. */
} repl__tail_series;

typedef struct repl__tail_piece {
    repl__link link;
    repl__tail_series *series;
    struct repl__tail *tail;
    int64_t start, end; /* Offsets between them that have no batch have no record. */
    int64_t log_start;  /* Where the writer's log began, */
    int64_t floor;      /* and how much of that was decided. */
    int64_t time_ms;    /* When its last batch, or the note, was first uploaded. */
    uint32_t position, length, crc;
    int32_t epoch; /* Of all its batches. */
    bool is_dead;  /* Nothing needs it. */
} repl__tail_piece;

typedef struct repl__tail {
    char key[REPL__TAIL_KEY_BYTES];
    uint64_t length;
    uint32_t index_bytes;
    repl__tail_piece *pieces;
    size_t count, capacity;
    bool is_listed, is_loaded;
    bool is_damaged;  /* Its pieces are in no series. */
    bool is_needless; /* It has no pieces here, and is to be removed. */
} repl__tail;

typedef struct repl__tail_set {
    repl_engine *engine;
    repl__tail **tails; /* By key, which for one writer is by time. */
    size_t count, capacity;
    repl__table series;
    repl_error damage; /* The first that was found; its code is 0 if there is none. */
    /* Loading. */
    bool has_listed, must_list_again;
    size_t next_to_load;
    repl__tier_call lister;
    struct repl__tail_loader {
        repl__tier_call call;
        repl__tail *tail;
    } loaders[REPL__TAIL_LOADERS];
} repl__tail_set;

void repl__tail_set_init(repl__tail_set *set, repl__scheduler *scheduler, repl__task *waiter);
void repl__tail_set_release(repl__tail_set *set);
/* Brings the set in line with the objects under prefix, and reads the indexes of new ones. */
int repl__tail_set_load(repl__tail_set *set, const char *prefix, repl_error *err);
void repl__tail_set_stop_loading(repl__tail_set *set);
/* Makes sure that the next repl__tail_set_add cannot fail. */
int repl__tail_set_reserve(repl__tail_set *set, repl_error *err);
void repl__tail_set_add(repl__tail_set *set, repl__tail *tail);
/* Takes it out of the set, if it is there, and frees it. Accepts NULL. */
void repl__tail_free(repl__tail_set *set, repl__tail *tail);
void repl__tail_give_up(repl__tail_set *set, repl__tail *tail); /* Makes it needless. */
/* Takes its pieces out of their series, and notes the cause. */
void repl__tail_condemn(repl__tail_set *set, repl__tail *tail, const repl_error *cause);

/* name is NULL for a note. The first gives NULL if there is none, the second if memory ran out. */
repl__tail_series *repl__series_find(const repl__tail_set *set, repl__piece_kind kind,
                                     const repl_tier_partition *name);
repl__tail_series *repl__series_enter(repl__tail_set *set, repl__piece_kind kind,
                                      const repl_tier_partition *name);

typedef struct repl__piece_list {
    repl__tail_piece **items;
    size_t count, capacity;
} repl__piece_list;

int repl__piece_list_add(repl__piece_list *list, const repl_allocator *mem, repl__tail_piece *piece,
                         repl_error *err);
/* By series, then by start, then the longest first, then by time. */
void repl__piece_list_sort(repl__piece_list *list);
void repl__piece_list_release(repl__piece_list *list, const repl_allocator *mem);
/* Replaces the list with the series' pieces, sorted. series may be NULL. */
int repl__series_pieces(const repl__tail_set *set, const repl__tail_series *series,
                        repl__piece_list *list, repl_error *err);
/* The latest note of that kind from no later than until_ms, or NULL. */
repl__tail_piece *repl__latest_note(const repl__tail_set *set, repl__piece_kind kind,
                                    int64_t until_ms);

/* REPL_ECORRUPT unless these are the piece's bytes. */
int repl__piece_check(const repl__tail_piece *piece, const uint8_t *data, size_t length,
                      repl_error *err);
/* Downloads and checks it. */
int repl__piece_get(repl__tier_call *call, const repl__tail_piece *piece, repl__buffer *content,
                    repl_error *err);

/* An object that is being made. Zeroed, with body on an allocator, is empty. */
typedef struct repl__tail_draft {
    repl__tail *tail;
    repl__buffer body;
} repl__tail_draft;

/* Adds a piece with like's series, offsets, epoch and time, or lengthens the last one. */
int repl__draft_add(repl__tail_draft *draft, const repl__tail_piece *like, const uint8_t *data,
                    size_t length, repl_error *err);
/* Appends the index, and names the object. */
int repl__draft_finish(repl__tail_draft *draft, repl_engine *engine, int32_t node_id,
                       repl_error *err);
void repl__draft_release(repl__tail_draft *draft);

void repl__tail_prefix(char *prefix, int32_t node_id); /* Writes REPL__TAIL_KEY_BYTES. */

#endif
