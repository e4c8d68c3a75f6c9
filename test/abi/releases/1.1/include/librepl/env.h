/* Errors, host services and the engine: what every other part of librepl is made from. */
#ifndef LIBREPL_ENV_H
#define LIBREPL_ENV_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define REPL_VERSION_MAJOR 1
#define REPL_VERSION_MINOR 1
#define REPL_VERSION_PATCH 0

/* The version of the library that is running, as "MAJOR.MINOR.PATCH". */
const char *repl_version(void);

/* Calls return 0 or one of these. */
#define REPL_EINVAL -1        /* An argument or setting is wrong. */
#define REPL_ENOMEM -2        /* The allocator refused. */
#define REPL_EIO -3           /* A file call failed; see os_errno. */
#define REPL_ENOSPC -4        /* The disk, or the configured cap, is full. */
#define REPL_ECORRUPT -5      /* Stored or received data is damaged. */
#define REPL_ENOTFOUND -6     /* No such file, partition or entry. */
#define REPL_EEXIST -7        /* It exists already. */
#define REPL_ELOCKED -8       /* Someone else holds the directory. */
#define REPL_EAGAIN -9        /* Not now: repeat the call after the next event. */
#define REPL_ERANGE -10       /* The offset is outside the log. */
#define REPL_ELIMIT -11       /* Past a limit of size, count or depth. */
#define REPL_EUNSUPPORTED -12 /* A version, codec or feature that this build lacks. */
#define REPL_EMISUSE -13      /* Wrong state for this call, or re-entry from a callback. */
#define REPL_ECANCELED -14    /* The host canceled the work. */
#define REPL_EOFFLINE -15     /* An earlier fault took the partition out of service. */
#define REPL_EPROTOCOL -16    /* The peer broke the wire protocol. */
#define REPL_EREJECTED -17    /* Refused by one of Kafka's rules; see kafka_code. */
#define REPL_ETIMEDOUT -18    /* A deadline passed. */
#define REPL_EEND -19         /* No more items; not a failure. */

typedef struct repl_error {
    uint32_t size;      /* May be 0. */
    int32_t code;       /* REPL_E* */
    int32_t os_errno;   /* 0 if no system call failed. */
    int32_t kafka_code; /* Kafka's wire error, or 0. */
    int64_t offset;     /* Log offset, or -1. */
    int64_t position;   /* Byte position in the file, or -1. */
    char message[512];  /* Names the file and the cause; always terminated. */
} repl_error;

/* A fixed description of a REPL_E* code. */
const char *repl_strerror(int code);

/* A topic, cluster or directory id. Frozen. All zeros means none. */
typedef struct repl_uuid {
    uint8_t bytes[16];
} repl_uuid;

#define REPL_UUID_TEXT_SIZE 23

/* Kafka's text form: 22 characters of URL-safe base64. text holds REPL_UUID_TEXT_SIZE bytes. */
void repl_uuid_format(const repl_uuid *id, char *text);
int repl_uuid_parse(const char *text, repl_uuid *id, repl_error *err);

/* Both hooks may run on job threads. */
typedef struct repl_allocator {
    uint32_t size;
    uint32_t flags;
    void *user;
    void *(*resize)(void *user, void *ptr, size_t bytes); /* A NULL ptr allocates; bytes > 0. */
    void (*release)(void *user, void *ptr);               /* ptr is never NULL. */
} repl_allocator;

#define REPL_OPEN_WRITE 1     /* Files are always opened for reading too. */
#define REPL_OPEN_CREATE 2    /* Create it if missing. */
#define REPL_OPEN_TRUNCATE 4  /* Empty it if present. */
#define REPL_OPEN_EXCLUSIVE 8 /* With CREATE: EEXIST if present. */
#define REPL_OPEN_PRIVATE 16  /* With CREATE: readable by its owner alone. */

#define REPL_FILE_REGULAR 1
#define REPL_FILE_DIRECTORY 2
#define REPL_FILE_OTHER 3

typedef struct repl_file_info {
    uint32_t size;
    uint32_t kind; /* REPL_FILE_*, after following symbolic links. */
    uint64_t length_bytes;
    int64_t modified_ms;
} repl_file_info;

/* Receives one directory entry. A result other than 0 ends the listing and is its result. */
typedef int (*repl_list_fn)(void *context, const char *name, uint32_t kind);

/* Hooks return 0 or an errno value, and may run on job threads. */
typedef struct repl_fs {
    uint32_t size;
    uint32_t flags;
    void *user;
    int (*open_file)(void *user, const char *path, uint32_t flags, int64_t *file);
    int (*close_file)(void *user, int64_t file);
    /* Reads and writes may be short. A read of 0 bytes is the end of the file. */
    int (*read_at)(void *user, int64_t file, uint64_t position, void *data, size_t length,
                   size_t *done);
    int (*write_at)(void *user, int64_t file, uint64_t position, const void *data, size_t length,
                    size_t *done);
    int (*file_length)(void *user, int64_t file, uint64_t *length_bytes);
    int (*truncate_file)(void *user, int64_t file, uint64_t length_bytes);
    int (*sync_file)(void *user, int64_t file);
    /* Locks the whole file until it is closed; EAGAIN if it is held. On a file that is open only
     * for reading, the lock may be a shared one, or the call may fail with EBADF. */
    int (*lock_file)(void *user, int64_t file);
    int (*stat_path)(void *user, const char *path, repl_file_info *info);
    int (*set_modified)(void *user, const char *path, int64_t modified_ms);
    int (*rename_path)(void *user, const char *old_path, const char *new_path);
    int (*remove_path)(void *user, const char *path); /* A file, or an empty directory. */
    int (*make_dir)(void *user, const char *path);
    int (*list_dir)(void *user, const char *path, repl_list_fn visit, void *context);
    int (*sync_dir)(void *user, const char *path);
    /* The rest may be NULL. */
    int32_t (*descriptor)(void *user, int64_t file); /* For sendfile; -1 if there is none. */
    int (*is_cached)(void *user, int64_t file, uint64_t position); /* 1 if a read would not wait. */
    uint32_t (*open_limit)(void *user); /* How many files the process may hold open. */
} repl_fs;

/* The default file hooks, for a host that wraps them. */
const repl_fs *repl_fs_posix(void);

#define REPL_HASH_SHA256 1 /* 32 bytes */
#define REPL_HASH_SHA512 2 /* 64 bytes */

/* What SCRAM needs. Hooks return 0 for success, and out has room for one result of the hash. */
typedef struct repl_crypto {
    uint32_t size;
    uint32_t flags;
    void *user;
    int (*random_bytes)(void *user, void *out, size_t length); /* Fit for keys. */
    int (*hash)(void *user, uint32_t hash, const void *data, size_t length, uint8_t *out);
    int (*hmac)(void *user, uint32_t hash, const void *key, size_t key_length, const void *data,
                size_t length, uint8_t *out);
    int (*pbkdf2)(void *user, uint32_t hash, const void *password, size_t password_length,
                  const void *salt, size_t salt_length, uint32_t iterations, uint8_t *out);
} repl_crypto;

/* What OAUTHBEARER needs. Hooks return 0 for success, must not block, and write terminated text.
 * Either may be NULL. */
typedef struct repl_oauth {
    uint32_t size;
    uint32_t flags;
    void *user;
    /* The token to present to that server. */
    int (*get_token)(void *user, const char *host, int32_t port, char *token, size_t capacity);
    /* Validates a client's token, and gives its user's name and when it expires, by wall_ms. */
    int (*check_token)(void *user, const char *listener, const char *token, char *name,
                       size_t capacity, int64_t *expires_ms);
} repl_oauth;

#define REPL_LEVEL_ERROR 1
#define REPL_LEVEL_WARNING 2
#define REPL_LEVEL_INFO 3

#define REPL_ENV_HOST_JOBS 1 /* The host runs blocking work: see repl_engine_take_job. */

/* Zero or NULL in any field selects the default. The tables are copied. */
typedef struct repl_env {
    uint32_t size;
    uint32_t flags;       /* REPL_ENV_* */
    uint64_t random_seed; /* 0 takes one from the system. */
    const repl_allocator *allocator;
    const repl_fs *fs;
    void *user; /* Passed to the functions below. */
    int64_t (*monotonic_ms)(void *user);
    int64_t (*wall_ms)(void *user);
    void (*message)(void *user, int32_t level, const char *text); /* Default: silence. */
    const repl_crypto *crypto;                                    /* Default: SCRAM is refused. */
    const repl_oauth *oauth; /* Default: OAUTHBEARER is refused. */
    /* Writes up to `most` addresses of a host name, and returns how many. Each has 16 bytes, with
     * IPv4 as ::ffff:a.b.c.d. It runs in a job, and may block. Default: none is found. */
    size_t (*look_up)(void *user, const char *name, uint8_t *addresses, size_t most);
} repl_env;

/* The root handle. It, and all that is made from it, is used by one thread at a time. */
typedef struct repl_engine repl_engine;

int repl_engine_new(const repl_env *env, repl_engine **out, repl_error *err);
/* Syncs the logs that are still open. Handles that are left go on working, and the engine's memory
 * goes with the last of them. Accepts NULL. */
void repl_engine_free(repl_engine *engine);

/* Does what is due. */
int repl_engine_tick(repl_engine *engine, repl_error *err);
/* Milliseconds until the next tick is due: 0 for now, -1 for never. */
int64_t repl_engine_timeout_ms(const repl_engine *engine);

/* Settings are text under Kafka's names. A NULL value restores the default. */
int repl_engine_set(repl_engine *engine, const char *name, const char *value, repl_error *err);
/* Copies the value in force; REPL_ELIMIT if it does not fit. */
int repl_engine_get(const repl_engine *engine, const char *name, char *value, size_t capacity,
                    repl_error *err);
/* Applies a Java properties file. Unknown names are warnings. */
int repl_engine_load_properties(repl_engine *engine, const char *path, repl_error *err);

/* Blocking work, with REPL_ENV_HOST_JOBS. Each job taken is finished exactly once. */
typedef struct repl_job repl_job;

repl_job *repl_engine_take_job(repl_engine *engine); /* NULL if none is ready. */
void repl_job_run(repl_job *job);                    /* On any thread; may block. */
/* Finishing a job that never ran cancels it. The job's own outcome reaches its handle. */
int repl_engine_finish_job(repl_engine *engine, repl_job *job, repl_error *err);

/* News about one handle. Repeats merge, and none is dropped. Skip kinds that you do not know. */
typedef struct repl_event {
    uint32_t size;
    uint32_t kind; /* REPL_EVENT_*; each says which type of handle the subject is. */
    void *subject;
} repl_event;

/* REPL_EEND when there is none. */
int repl_engine_next_event(repl_engine *engine, repl_event *event);

#define REPL_SLICE_MEMORY 1
#define REPL_SLICE_FILE 2

/* One run of outgoing bytes. Frozen. */
typedef struct repl_slice {
    uint32_t kind;     /* REPL_SLICE_* */
    int32_t fd;        /* FILE: a borrowed descriptor. */
    uint64_t position; /* FILE: where the range starts. */
    uint64_t length;
    const uint8_t *data; /* MEMORY */
} repl_slice;

/* A queue of outgoing bytes, held as memory and file ranges. */
typedef struct repl_output repl_output;

int repl_output_new(repl_engine *engine, repl_output **out, repl_error *err);
void repl_output_free(repl_output *output); /* Leaves a lent one alone. Accepts NULL. */
uint64_t repl_output_pending(const repl_output *output);
/* The slices stay valid until the next call that changes anything in the engine. */
int repl_output_peek(repl_output *output, repl_slice *slices, size_t capacity, size_t *count,
                     repl_error *err);
int repl_output_advance(repl_output *output, uint64_t sent_bytes, repl_error *err);
/* Copies and advances, for hosts that cannot use descriptors. */
int repl_output_copy(repl_output *output, void *data, size_t capacity, size_t *copied,
                     repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
