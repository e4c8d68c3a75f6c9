/* The owner thread's side of the journal: who joins a round, where it goes, and when a file is
 * free. */
#include "log/journal/journal.h"

#include "log/journal/round.h"
#include "log/state.h"

/* Under small rounds a file grows by this much at a time. */
#define GROWTH_BYTES (1 << 20)
#define SMALL_ROUND_BYTES (128 << 10)
/* A file this old is left for the other, so that a slow store does not grow both to their limit.
 * By the time that it is wanted again, background syncs have freed it. */
#define FILE_AGE_MS 30000
#define PAUSE_MS 30000
/* A client that waits for a log's own sync, as at a roll, then waits for no more than this. */
#define MOST_UNFLUSHED_BYTES (16 << 20)

static repl_log *holder_of(repl__link *link, unsigned file)
{
    return file ? REPL__OWNER(link, repl_log, journal.holds[1].link)
                : REPL__OWNER(link, repl_log, journal.holds[0].link);
}

static bool is_free(const repl__journal_file *file)
{
    return repl__list_empty(&file->holders) && !file->is_needed;
}

/* Under repl.disk.max.bytes, both files together take no more than one segment may. */
static uint64_t file_capacity(const repl__journal *journal)
{
    int64_t bytes = repl__setting(journal->engine, REPL__JOURNAL_MAX_BYTES);
    int64_t cap = repl__setting(journal->engine, REPL__DISK_MAX_BYTES);
    if (cap >= 0)
        bytes = REPL__MIN(bytes, cap / REPL__SEGMENTS_PER_CAP);
    return (uint64_t)bytes / REPL__JOURNAL_FILES & ~(uint64_t)(REPL__JOURNAL_BLOCK_BYTES - 1);
}

/* They grow only while a compaction would still have room. */
static bool may_reach(const repl__journal *journal, unsigned file, uint64_t end)
{
    uint64_t length = journal->files[file].length;
    int64_t cap = repl__setting(journal->engine, REPL__DISK_MAX_BYTES);
    if (end > file_capacity(journal))
        return false;
    return end <= length || cap < 0 ||
           journal->budget->used_bytes + end - length <=
               (uint64_t)(cap - cap / REPL__SEGMENTS_PER_CAP);
}

static bool takes_rounds(const repl__journal *journal)
{
    return journal->phase == REPL__JOURNAL_ON && file_capacity(journal) &&
           (!journal->paused_until_ms || repl__now_ms(journal->engine) >= journal->paused_until_ms);
}

static void flush_holders(repl__journal *journal, unsigned file)
{
    if (journal->files[file].is_flushing)
        return;
    journal->files[file].is_flushing = true;
    REPL__LIST_EACH (link, &journal->files[file].holders)
        repl__log_want_background_sync(holder_of(link, file), REPL__SYNC_DATA);
}

static void drain(repl__journal *journal)
{
    if (journal->phase == REPL__JOURNAL_ON)
        journal->phase = REPL__JOURNAL_DRAINING;
    for (unsigned file = 0; file < REPL__JOURNAL_FILES; file++)
        flush_holders(journal, file);
    repl__task_post(journal->engine, &journal->advance);
}

static void begin_file(repl__journal *journal, unsigned file)
{
    journal->current = file;
    journal->position = 0;
    journal->generation++;
    journal->begun_ms = repl__now_ms(journal->engine);
    journal->files[file].is_flushing = false;
}

/* Moves to the other file if it is time. Returns whether a round of that length then fits. */
static bool find_place(repl__journal *journal, uint64_t length)
{
    unsigned left = journal->current;
    unsigned other = !left;
    bool fits = may_reach(journal, left, journal->position + length);
    bool is_old = journal->position >= GROWTH_BYTES &&
                  repl__now_ms(journal->engine) - journal->begun_ms >= FILE_AGE_MS;
    if ((!fits || is_old) && journal->position && is_free(&journal->files[other]) &&
        may_reach(journal, other, length)) {
        begin_file(journal, other);
        if (!fits)
            flush_holders(journal, left);
        return true;
    }
    if (!fits || journal->position > file_capacity(journal) / 2)
        flush_holders(journal, other);
    return fits;
}

static void sync_alone(repl_log *log)
{
    if (log->journal.journal)
        repl__list_append(&log->journal.journal->alone, &log->journal.link);
    log->journal.is_alone = true;
    log->journal.asked_offset = log->offsets.end;
    repl__log_want_sync(log, REPL__SYNC_DATA);
}

static void send_all_alone(repl__journal *journal)
{
    REPL__LIST_EACH (link, &journal->waiting)
        sync_alone(REPL__OWNER(link, repl_log, journal.link));
}

/* Where the bytes that are not durable begin. */
static const repl__anchor *durable_end(const repl_log *log)
{
    return repl__anchor_before(&log->sync.anchor, &log->journal.tip) ? &log->journal.tip
                                                                     : &log->sync.anchor;
}

static bool may_join(const repl_log *log)
{
    return log->journal.token_is_durable && repl__log_needs_only_data(log) &&
           log->active.tip.position - durable_end(log)->position <= REPL__JOURNAL_MOST_ENTRY_BYTES;
}

/* Lists the waiting logs that the round will serve, and answers those that it need not. */
static bool choose_logs(repl__journal *journal, repl__round *round)
{
    uint64_t most_bytes = REPL__MIN(file_capacity(journal), REPL__JOURNAL_MOST_ROUND_BYTES);
    round->count = 0;
    round->length = REPL__JOURNAL_ROUND_HEADER_BYTES;
    REPL__LIST_EACH (link, &journal->waiting) {
        repl_log *log = REPL__OWNER(link, repl_log, journal.link);
        if (!may_join(log)) {
            sync_alone(log);
            continue;
        }
        const repl__anchor *tip = &log->active.tip;
        uint32_t position = durable_end(log)->position;
        uint32_t bytes = REPL__JOURNAL_ENTRY_HEADER_BYTES + tip->position - position;
        if (position == tip->position) {
            repl__unlink(link);
            repl__log_notify(log, REPL__LOG_DURABLE);
            continue;
        }
        /* The descriptor cache has synced it, and may have closed it. */
        if (!repl__file_unsynced(repl__log_active(log)->file)) {
            sync_alone(log);
            continue;
        }
        if (round->length + bytes > most_bytes ||
            repl__grow(&journal->engine->env.mem, &round->items, &round->capacity, round->count + 1,
                       sizeof *round->items))
            break;
        round->items[round->count++] =
            (repl__round_item){.log = log,
                               .entry = {log->journal.token, tip->base_offset, tip->next_offset,
                                         position, tip->position - position}};
        round->length += bytes;
    }
    return round->count > 0;
}

static void enter_round(repl__journal *journal, repl__round_item *item)
{
    repl_log *log = item->log;
    item->file = repl__log_active(log)->file;
    (void)repl__file_pin(item->file, NULL); /* It cannot fail, as an unsynced file is open. */
    item->fd = item->file->fd;
    repl__unlink(&log->journal.link);
    log->journal.in_round = true;
    log->journal.holds[journal->current].next_offset = item->entry.next_offset;
    repl__list_append(&journal->files[journal->current].holders,
                      &log->journal.holds[journal->current].link);
}

static void leave_round(const repl__round_item *item, bool is_durable)
{
    repl_log *log = item->log;
    const repl__journal_entry *entry = &item->entry;
    repl__file_unpin(item->file);
    log->journal.in_round = false;
    if (log->journal.pump_waits)
        repl__log_pump(log);
    log->journal.pump_waits = false;
    if (!is_durable) {
        sync_alone(log);
    } else if (!repl__log_is_offline(log)) {
        log->journal.tip = (repl__anchor){.base_offset = entry->base_offset,
                                          .next_offset = entry->next_offset,
                                          .position = entry->position + entry->length};
        repl__log_raise_durable(log, entry->next_offset);
        if (!log->working &&
            log->journal.tip.position > log->sync.anchor.position + MOST_UNFLUSHED_BYTES)
            repl__log_want_background_sync(log, REPL__SYNC_DATA);
        repl__log_notify(log, REPL__LOG_DURABLE);
    }
}

/* What a failed sync left in the file is unknown, so no later round is put after it. */
static void finish_round(repl_job *job, int code)
{
    repl__round *round = REPL__OWNER(job, repl__round, job);
    repl__journal *journal = round->journal;
    journal->working = false;
    journal->is_shared = !repl__list_empty(&journal->waiting);
    journal->files[round->file].is_durable |= !code;
    for (size_t i = 0; i < round->count; i++)
        leave_round(&round->items[i], !code);
    if (code) {
        repl__say(journal->engine, REPL_LEVEL_WARNING,
                  "the journal failed, so each log syncs its own segments for a while: %s",
                  job->error.message);
        drain(journal);
    }
    repl__task_post(journal->engine, &journal->advance);
}

static void place_round(repl__journal *journal, repl__round *round)
{
    repl__journal_file *file = &journal->files[journal->current];
    uint64_t end = journal->position + repl__journal_whole_blocks(round->length);
    uint64_t grown = REPL__MIN(end + GROWTH_BYTES, file_capacity(journal));
    bool pads = end > file->length && round->length <= SMALL_ROUND_BYTES &&
                may_reach(journal, journal->current, grown);
    round->file = journal->current;
    round->position = journal->position;
    round->padded_end = pads ? grown : end;
    round->generation = journal->generation;
    round->syncs_dir = !file->is_durable;
    journal->position = end;
    if (round->padded_end > file->length) {
        journal->budget->used_bytes += round->padded_end - file->length;
        file->length = round->padded_end;
    }
}

/* One log gains nothing from writing its bytes twice, unless syncs are queuing up. */
static bool has_company(const repl__journal *journal)
{
    return journal->is_shared || journal->waiting.next != journal->waiting.prev ||
           !repl__list_empty(&journal->alone);
}

static bool start_round(repl__journal *journal)
{
    if (!takes_rounds(journal) || !has_company(journal))
        return false;
    if (!journal->round)
        journal->round = repl__calloc(&journal->engine->env.mem, 1, sizeof *journal->round);
    repl__round *round = journal->round;
    if (!round || !choose_logs(journal, round) ||
        !find_place(journal, repl__journal_whole_blocks(round->length)))
        return false;
    round->journal = journal;
    round->data_dir = journal->data_dir;
    journal->paused_until_ms = 0;
    place_round(journal, round);
    for (size_t i = 0; i < round->count; i++)
        enter_round(journal, &round->items[i]);
    journal->working = true;
    repl__job_submit_as(journal->engine, &round->job, REPL__JOB_URGENT, journal->data_dir,
                        repl__round_run, finish_round);
    repl__job_put_first(journal->engine, &round->job);
    return true;
}

static int run_removal(repl_job *job)
{
    const repl__journal *journal = REPL__OWNER(job, repl__journal, removal);
    return repl__journal_remove(job->env, journal->data_dir, &job->error);
}

static void finish_removal(repl_job *job, int code)
{
    repl__journal *journal = REPL__OWNER(job, repl__journal, removal);
    journal->working = false;
    journal->removal_code = code;
    for (unsigned i = 0; i < REPL__JOURNAL_FILES && !code; i++) {
        journal->budget->used_bytes -= journal->files[i].length;
        journal->files[i].length = 0;
        journal->files[i].is_durable = journal->files[i].is_flushing = false;
    }
    if (code || journal->phase == REPL__JOURNAL_CLOSING)
        journal->phase = REPL__JOURNAL_OFF;
    else
        repl__journal_start(journal);
    journal->paused_until_ms = repl__now_ms(journal->engine) + PAUSE_MS;
    repl__budget_wake_all(journal->engine, journal->budget);
    repl__task_post(journal->engine, journal->owner);
    repl__task_post(journal->engine, &journal->advance);
}

static bool has_files(const repl__journal *journal)
{
    return journal->files[0].length || journal->files[1].length;
}

static bool all_are_free(const repl__journal *journal)
{
    return is_free(&journal->files[0]) && is_free(&journal->files[1]);
}

static void drop_round(repl__journal *journal)
{
    repl__round_free(journal->round, &journal->engine->env.mem);
    journal->round = NULL;
}

static void start_removal(repl__journal *journal)
{
    drop_round(journal);
    journal->working = true;
    repl__job_submit(journal->engine, &journal->removal, run_removal, finish_removal);
}

static void advance(repl__task *task)
{
    repl__journal *journal = REPL__OWNER(task, repl__journal, advance);
    if (journal->working)
        return;
    if (!repl__list_empty(&journal->waiting) && !start_round(journal))
        send_all_alone(journal);
    journal->is_shared = false;
    if (journal->phase == REPL__JOURNAL_DRAINING && all_are_free(journal))
        start_removal(journal);
}

void repl__journal_init(repl__journal *journal, repl_engine *engine, const char *data_dir,
                        repl__disk_budget *budget, repl__task *owner)
{
    *journal = (repl__journal){.engine = engine,
                               .data_dir = data_dir,
                               .budget = budget,
                               .owner = owner,
                               .advance.run = advance};
    repl__list_init(&journal->waiting);
    repl__list_init(&journal->alone);
    for (unsigned file = 0; file < REPL__JOURNAL_FILES; file++)
        repl__list_init(&journal->files[file].holders);
}

void repl__journal_start(repl__journal *journal)
{
    journal->phase = REPL__JOURNAL_ON;
    /* Random, so that no record's content can pass for a round. */
    journal->generation = (int64_t)(repl__random(journal->engine) >> 2);
    begin_file(journal, 0);
}

bool repl__journal_close(repl__journal *journal)
{
    bool is_first_call = !journal->has_tried_to_close;
    journal->has_tried_to_close = true;
    if (!journal->working && is_first_call && has_files(journal) && all_are_free(journal))
        start_removal(journal);
    journal->phase = journal->working ? REPL__JOURNAL_CLOSING : REPL__JOURNAL_OFF;
    if (journal->working)
        return false;
    drop_round(journal);
    repl__task_cancel(&journal->advance);
    return true;
}

int repl__journal_close_result(const repl__journal *journal, repl_error *err)
{
    return journal->removal_code ? repl__error_copy(err, &journal->removal.error) : 0;
}

bool repl__journal_wants_token(const repl_log *log)
{
    const repl__journal *journal = log->journal.journal;
    return journal && !log->journal.token_is_durable && takes_rounds(journal);
}

void repl__journal_set_token(repl_log *log, uint64_t token)
{
    log->journal.token = token;
    log->journal.token_is_durable = token != 0;
    log->journal.tip = (repl__anchor){0};
}

void repl__journal_sync(repl_log *log)
{
    repl__journal *journal = log->journal.journal;
    if (!journal || journal->phase != REPL__JOURNAL_ON || !may_join(log)) {
        sync_alone(log);
        return;
    }
    /* A log that outruns its own syncs gains from the journal's, which are quicker. And once the
     * journal has some of it, a sync of its own would first have to write all that. */
    journal->is_shared |= (log->journal.is_alone && log->offsets.end > log->journal.asked_offset) ||
                          log->offsets.flushed < log->offsets.durable;
    repl__list_append(&journal->waiting, &log->journal.link);
    log->journal.is_alone = false;
    if (!journal->working && !repl__linked(&journal->advance.link))
        repl__task_post(journal->engine, &journal->advance);
}

static void let_go(repl_log *log, unsigned file)
{
    repl__journal *journal = log->journal.journal;
    repl__unlink(&log->journal.holds[file].link);
    if (journal->phase == REPL__JOURNAL_DRAINING)
        repl__task_post(journal->engine, &journal->advance);
}

void repl__journal_note_flushed(repl_log *log)
{
    if (!log->journal.journal)
        return;
    if (log->journal.is_alone)
        repl__unlink(&log->journal.link);
    log->journal.is_alone = false;
    for (unsigned file = 0; file < REPL__JOURNAL_FILES; file++) {
        if (log->journal.holds[file].next_offset <= log->sync.anchor.next_offset)
            let_go(log, file);
    }
}

void repl__journal_leave(repl_log *log, bool is_deleted)
{
    repl__journal *journal = log->journal.journal;
    if (!journal)
        return;
    repl__unlink(&log->journal.link);
    for (unsigned file = 0; file < REPL__JOURNAL_FILES; file++) {
        journal->files[file].is_needed |=
            !is_deleted && repl__linked(&log->journal.holds[file].link);
        let_go(log, file);
    }
}

bool repl__journal_give_room(repl_log *log)
{
    repl__journal *journal = log->journal.journal;
    if (!journal || !has_files(journal) || journal->phase == REPL__JOURNAL_OFF)
        return false;
    drain(journal);
    for (unsigned file = 0; file < REPL__JOURNAL_FILES; file++) {
        REPL__LIST_EACH (link, &journal->files[file].holders) {
            const repl_log *holder = holder_of(link, file);
            if (repl__log_is_offline(holder) || holder->sync.failed)
                return false;
        }
        if (journal->files[file].is_needed)
            return false;
    }
    return true;
}
