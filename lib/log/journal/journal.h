/* A store's journal: one sync that serves many logs.
 *
 * A log that is asked to sync a small append waits for the next round. The round's job copies each
 * waiting log's new bytes from its segment to the journal, and syncs the journal alone. The log
 * then holds that journal file until a sync of its own has covered those bytes, and a file that
 * nobody holds is written again from its start.
 *
 * The journal only ever saves work. When it is full or has failed, logs sync their segments. */
#ifndef REPL_LOG_JOURNAL_JOURNAL_H
#define REPL_LOG_JOURNAL_JOURNAL_H

#include "log/journal/format.h"
#include "log/log.h"

typedef enum repl__journal_phase {
    REPL__JOURNAL_OFF,      /* It takes nothing, and has no files of its own. */
    REPL__JOURNAL_ON,       /* It makes its files on first need. */
    REPL__JOURNAL_DRAINING, /* It waits until no log holds a file, and then removes both. */
    REPL__JOURNAL_CLOSING   /* Likewise, and then it is off. */
} repl__journal_phase;

typedef struct repl__journal_file {
    repl__link holders;
    uint64_t length;  /* On disk, and counted toward the disk cap. */
    bool is_durable;  /* Its name is. */
    bool is_flushing; /* Its holders have been asked to sync. */
    bool is_needed;   /* By the next recovery, for a log that closed without syncing. */
} repl__journal_file;

typedef struct repl__journal {
    repl_engine *engine;
    const char *data_dir;
    repl__disk_budget *budget;
    repl__task *owner; /* Posted when the journal has closed. */
    repl__journal_phase phase;
    int64_t paused_until_ms; /* After it has drained. */

    repl__journal_file files[REPL__JOURNAL_FILES];
    unsigned current;
    uint64_t position;  /* Of the next round in the current file. */
    int64_t generation; /* Rises each time that a file is begun. */
    int64_t begun_ms;

    repl__link waiting; /* Logs, for the next round. */
    repl__link alone;   /* Logs that it has sent to sync their own segments, until they have. */
    bool is_shared;     /* Even one waiting log is worth a round. */
    struct repl__round *round; /* Made on first need. */
    bool working;              /* Its job is out: a round, or the removal of the files. */
    repl__task advance;
    repl_job removal;
    int removal_code;
    bool has_tried_to_close; /* A removal that fails is not repeated. */
} repl__journal;

/* A log's part in it. */
typedef struct repl__log_journal_state {
    repl__journal *journal; /* NULL outside a store. */
    uint64_t token;         /* That of the file in its directory, or 0. */
    bool token_is_durable;
    bool in_round;
    bool pump_waits;      /* For that round to end. */
    bool is_alone;        /* Which list link is in. */
    int64_t asked_offset; /* Its end when it was last sent to sync alone. */
    repl__anchor tip;     /* The end of what the journal has of it. */
    repl__link link;      /* In the journal's waiting or alone. */
    struct {
        repl__link link;
        int64_t next_offset; /* It lets go once its segments are synced up to here. */
    } holds[REPL__JOURNAL_FILES];
} repl__log_journal_state;

/* For the store. data_dir, budget and owner must outlast it. */

void repl__journal_init(repl__journal *journal, repl_engine *engine, const char *data_dir,
                        repl__disk_budget *budget, repl__task *owner);
/* Call it once the directory has no journal from before. */
void repl__journal_start(repl__journal *journal);
/* Call it once every log has closed. Returns whether it has ended; if not, call it again when the
 * owner is posted. The files stay if a log still needs them. */
bool repl__journal_close(repl__journal *journal);
/* Afterwards: why the files could not be removed, or 0. */
int repl__journal_close_result(const repl__journal *journal, repl_error *err);

/* For a log. Each accepts one that has no journal. */

/* Whether a sync of the log's own should make a token, so that later ones can be shared. */
bool repl__journal_wants_token(const repl_log *log);
/* Makes the log's appends durable by a round if that pays, and by a sync of its own if not. */
void repl__journal_sync(repl_log *log);
/* The log's directory durably has this token and no other. 0 is none. */
void repl__journal_set_token(repl_log *log, uint64_t token);
/* The log's segments have been synced further. */
void repl__journal_note_flushed(repl_log *log);
/* The log is closing. With is_deleted, nothing that it has journaled is needed again. */
void repl__journal_leave(repl_log *log, bool is_deleted);
/* The disk is full. Returns whether the journal will give back room, and then wakes the budget's
 * waiters. */
bool repl__journal_give_room(repl_log *log);

#endif
