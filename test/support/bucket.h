/* An object store in memory, and clients of it whose requests can fail in every way. */
#ifndef TEST_SUPPORT_BUCKET_H
#define TEST_SUPPORT_BUCKET_H

#include <librepl/tier.h>

#include "support/memfs.h"

#define BUCKET_KEY_BYTES 512
#define CLIENT_MOST_HELD 256

typedef struct bucket_object {
    char key[BUCKET_KEY_BYTES];
    uint8_t *data;
    size_t length;
} bucket_object;

/* Zeroed is empty. Objects are sorted by key. */
typedef struct bucket {
    bucket_object *objects;
    size_t count;
} bucket;

void bucket_clear(bucket *store);
void bucket_put(bucket *store, const char *key, const void *data, size_t length);
/* These act on the keys that contain part. */
size_t bucket_count(const bucket *store, const char *part);
bucket_object *bucket_find(const bucket *store, const char *part); /* The first; it must exist. */
void bucket_remove(bucket *store, const char *part);

enum {
    PUTS = 1,
    GETS = 2,
    LISTS = 4,
    REMOVES = 8,
    ALL_VERBS = 15
};

typedef enum fault {
    FAULT_NONE,
    FAULT_THROTTLE,
    FAULT_LOST_REQUEST, /* "Unknown outcome", and nothing happened. */
    FAULT_LOST_REPLY,   /* "Unknown outcome", and it was done. */
    FAULT_SHORT,        /* A get brings half of its bytes. */
    FAULT_GARBLE,       /* A get has a bit flipped. */
    FAULT_FATAL,
    FAULT_NOT_FOUND,
    FAULT_HOLD,        /* Nothing happens until client_release. */
    FAULT_CRASH,       /* The machine stops before the request leaves. */
    FAULT_CRASH_AFTER, /* It stops before the reply comes. */
} fault;

typedef struct client_request {
    repl_tier_request *request;
    unsigned verb;
    const char *key, *start_after, *page;
    uint32_t flags;
    uint64_t position, length;
    uint8_t *data;
} client_request;

typedef struct client {
    bucket *store;
    memfs *machine; /* When its disk stops, so does the client, if dies_with_disk. */
    bool dies_with_disk, dead;
    size_t page_keys;
    unsigned fault_percent; /* Of passing faults, drawn at random. */
    uint64_t random_state;

    /* Requests so far: of all verbs, and those that the rule below matched. */
    size_t requests, matched, cancels;
    size_t writes; /* Puts and removes. */
    struct {
        unsigned verbs;
        const char *key_part;
        fault kind;
        size_t first, count; /* Which of the matching requests fail; from 1. */
    } rule;
    client_request held[CLIENT_MOST_HELD];
    size_t held_count;
} client;

#define FOR_EVER SIZE_MAX

repl_tier_hooks client_hooks(client *user);
/* The next `count` requests of those verbs, on keys that contain key_part, meet the fault. With
 * FAULT_NONE they are only counted. */
void client_fail(client *user, unsigned verbs, const char *key_part, fault kind, size_t count);
void client_mend(client *user);
/* Carries out the requests that are held now, and returns how many there were. */
size_t client_release(client *user);

#endif
