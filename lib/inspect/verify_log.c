/* Checks one partition: its segments in order, and then what they imply for the other files. */
#include <inttypes.h>

#include "inspect/verifier.h"
#include "log/producer_snapshot.h"
#include "meta/snapshot_files.h"

#define TEXT_MOST_BYTES REPL__CHECKPOINT_MOST_BYTES

int repl__verify_segment_path(char *path, const repl__verified_log *log, size_t index,
                              repl_error *err)
{
    if (log->lone_path)
        return repl__path(path, "", err, "%s", log->lone_path);
    return repl__segment_path(path, log->dir, log->segments[index].base_offset, REPL__PART_LOG,
                              REPL__STAGE_LIVE, err);
}

static const repl_allocator *mem_of(const repl__verified_log *log)
{
    return &log->verifier->env->mem;
}

static repl__verified_log log_on(repl__verifier *verifier, const char *dir)
{
    return (repl__verified_log){
        .verifier = verifier,
        .dir = dir,
        .checkpoints = {-1, -1, -1, -1},
        .synced_offset = -1,
        .next_offset = -1,
        .lost_through = -1,
        .last_epoch = -1,
        .restart_offset = -1,
        .lost_start = -1,
        .choice = repl__cluster_choose(&verifier->cluster, NULL, false, verifier->options.flags),
        .file_remedies_before = verifier->file_remedies,
        .markers.batches = repl__buffer_on(&verifier->env->mem),
        .producers = repl__producers_on(&verifier->env->mem, verifier->engine->hash_seed)};
}

static void release_log(repl__verified_log *log)
{
    const repl_allocator *mem = mem_of(log);
    repl__listing_release(log->verifier->env, &log->listing);
    repl__producers_release(&log->producers);
    repl__epochs_release(&log->saved_epochs, mem);
    repl__epochs_release(&log->seen_epochs, mem);
    repl__free(mem, log->segments);
    repl__free(mem, log->edits);
    repl__free(mem, log->markers.txns);
    repl__buffer_release(&log->markers.batches);
    repl__free(mem, log->gaps.items);
    repl__evidence_release(&log->evidence);
    repl__free(mem, log->gaps_to_accept.items);
    repl__free(mem, log->bad_snapshots.items);
}

static int add_segment(repl__verified_log *log, int64_t base_offset, uint32_t parts,
                       repl_error *err)
{
    if (repl__grow(mem_of(log), &log->segments, &log->segment_capacity, log->segment_count + 1,
                   sizeof *log->segments))
        return repl__fail_memory(err);
    repl__verified_segment *segment = &log->segments[log->segment_count];
    *segment = (repl__verified_segment){.base_offset = base_offset, .parts = parts};
    char path[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    int rc = repl__verify_segment_path(path, log, log->segment_count, err);
    if (!rc)
        rc = repl__fs_stat(log->verifier->env, path, &info, err);
    segment->length = info.length_bytes;
    log->segment_count += rc == 0;
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

/* Copies of it, and other partitions of its topic, are not what Kafka loads. */
static bool is_metadata_log(const repl__verified_log *log)
{
    return log->is_metadata && strcmp(repl__path_name(log->dir), REPL__METADATA_DIRECTORY) == 0;
}

static int check_other_file(repl__verified_log *log, const char *name, repl_error *err)
{
    if (repl__starts_with(name, REPL__KEPT_PREFIX))
        return 0;
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, log->dir, err, "%s", name);
    if (rc)
        return rc;
    if (log->verifier->only_path)
        return 0;
    if (repl__name_stops_kafka(name))
        return repl__verify_stray_name(log->verifier, path, err);
    if (repl__ends_with(name, REPL__SNAPSHOT_SUFFIX))
        return is_metadata_log(log) ? 0 : repl__verify_snapshot(log->verifier, path, err);
    rc = repl__verify_foreign_file(log->verifier, path, err);
    return rc == REPL_EEND ? 0 : rc;
}

/* The listing is sorted, so the files of one segment stand together. */
static int find_segments(repl__verified_log *log, repl_error *err)
{
    int64_t base_offset = -1;
    uint32_t parts = 0;
    bool swapping = false;
    int rc = 0;
    for (size_t i = 0; i < log->listing.count && !rc; i++) {
        const repl__dir_entry *entry = &log->listing.entries[i];
        repl__segment_name name;
        if (entry->kind == REPL_FILE_DIRECTORY)
            continue;
        if (!repl__segment_name_parse(entry->name, &name)) {
            rc = check_other_file(log, entry->name, err);
            continue;
        }
        swapping |= name.stage == REPL__STAGE_SWAP;
        if (name.stage != REPL__STAGE_LIVE)
            continue;
        parts = (name.base_offset == base_offset ? parts : 0) | 1U << name.part;
        base_offset = name.base_offset;
        if (name.part == REPL__PART_LOG)
            rc = add_segment(log, base_offset, parts, err);
        else if (log->segment_count &&
                 log->segments[log->segment_count - 1].base_offset == base_offset)
            log->segments[log->segment_count - 1].parts = parts;
    }
    if (swapping)
        repl__verify_report(log->verifier, log, REPL__FINDING(REPL_FINDING_NOTE, "swap", log->dir),
                            "a compaction is unfinished; its .swap files are not checked");
    return rc;
}

static void read_checkpoints(repl__verified_log *log)
{
    const repl__verifier *verifier = log->verifier;
    log->is_metadata = log->named && repl__span_is(log->name.topic, REPL__METADATA_TOPIC);
    log->named = log->named && !log->is_metadata && verifier->has_data_dir &&
                 (log->name.use == REPL__PARTITION_LIVE || log->name.use == REPL__PARTITION_FUTURE);
    log->clean = log->named && verifier->clean;
    log->choice = repl__cluster_choose(&verifier->cluster, log->named ? &log->name : NULL,
                                       log->is_metadata, verifier->options.flags);
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT && log->named; file++) {
        const repl__offset_entry *entry =
            repl__offset_table_find(&verifier->tables[file], log->name.topic, log->name.partition);
        log->checkpoints[file] = entry ? entry->offset : -1;
    }
}

static bool is_being_reset(repl__verified_log *log)
{
    for (size_t i = 0; i < log->listing.count; i++) {
        if (strcmp(log->listing.entries[i].name, REPL__RESET_FILE) == 0) {
            repl__verify_report(log->verifier, log,
                                REPL__FINDING(REPL_FINDING_NOTE, "reset", log->dir),
                                "a reset is unfinished, and the next load replaces these files");
            return true;
        }
    }
    return false;
}

static int parse_epochs(repl__verified_log *log, const char *path, repl_error *cause)
{
    repl__buffer text = repl__buffer_on(mem_of(log));
    int rc = repl__fs_read_text(log->verifier->env, path, TEXT_MOST_BYTES, &text, cause);
    if (!rc)
        rc = repl__epochs_parse(&log->saved_epochs, mem_of(log), repl__text_of(&text), cause);
    repl__buffer_release(&text);
    return rc ? rc : repl__verify_plain_checkpoint(log->verifier->env, path, cause);
}

static int check_text_files(repl__verified_log *log, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl__verify_topic_id(log, err);
    if (!rc)
        rc = repl__path(path, log->dir, err, REPL__EPOCHS_FILE);
    if (rc)
        return rc;
    rc = parse_epochs(log, path, &cause);
    log->has_epoch_file = rc != REPL_ENOTFOUND;
    if (!rc || rc == REPL_ENOTFOUND)
        return 0;
    log->epochs_reported = log->rewrite_epochs = true;
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "bad-epochs", path);
    finding.remedy = "rebuild it from the batches";
    return repl__verify_report_error(log->verifier, log, finding, &cause, err);
}

/* Whether the one file that was asked about has anything to do with this segment. */
static bool is_wanted(const repl__verified_log *log, size_t index)
{
    repl__segment_name name;
    const char *only = log->verifier->only_path;
    if (!only || log->lone_path || strcmp(repl__path_name(only), REPL__EPOCHS_FILE) == 0)
        return true;
    return repl__segment_name_parse(repl__path_name(only), &name) &&
           name.part != REPL__PART_SNAPSHOT && name.base_offset == log->segments[index].base_offset;
}

static int check_segments(repl__verified_log *log, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < log->segment_count && !rc; i++) {
        log->segments[i].drop = log->ended;
        if (log->ended)
            continue;
        if (!is_wanted(log, i)) {
            log->lost_through = log->segments[i].base_offset;
            log->next_offset = -1;
            continue;
        }
        log->verifier->summary.segments++;
        char path[REPL__PATH_BYTES];
        repl_error cause = REPL__ERROR_INIT;
        rc = repl__verify_segment_path(path, log, i, err);
        if (rc || !repl__verify_batches(log, i, &cause))
            continue;
        rc = repl__verify_report_error(
            log->verifier, log, REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path), &cause, err);
        /* What follows cannot be judged against a segment that was not read. */
        log->lost_through = REPL__MAX(log->lost_through, log->segments[i].base_offset);
        log->next_offset = -1;
    }
    return rc;
}

static int parse_snapshot(const repl__verified_log *log, const char *path, int64_t offset,
                          repl_error *cause)
{
    repl__buffer content = repl__buffer_on(mem_of(log));
    repl__producers producers = repl__producers_on(mem_of(log), log->verifier->engine->hash_seed);
    int rc =
        repl__fs_read_file(log->verifier->env, path, REPL__SNAPSHOT_MOST_BYTES, &content, cause);
    if (!rc)
        rc = repl__producer_snapshot_parse(&producers, content.data, content.length, cause);
    REPL__TABLE_EACH (node, &producers.table) {
        const repl__producer *producer = REPL__OWNER(node, repl__producer, node);
        if (producer->txn_first_offset >= offset ||
            (producer->batch_count && producer->batches[0].last_offset >= offset))
            rc = repl__fail(cause, REPL_ECORRUPT,
                            "producer %" PRId64 " has a batch above the snapshot's own offset",
                            producer->id);
    }
    repl__producers_release(&producers);
    repl__buffer_release(&content);
    return rc;
}

static int check_snapshots(repl__verified_log *log, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < log->listing.count && !rc; i++) {
        repl__segment_name name;
        if (!repl__segment_name_parse(log->listing.entries[i].name, &name) ||
            name.part != REPL__PART_SNAPSHOT || name.stage != REPL__STAGE_LIVE)
            continue;
        char path[REPL__PATH_BYTES];
        repl_error cause = REPL__ERROR_INIT;
        rc = repl__path(path, log->dir, err, "%s", log->listing.entries[i].name);
        if (rc || !parse_snapshot(log, path, name.base_offset, &cause))
            continue;
        repl_finding finding =
            REPL__FINDING(repl__verify_severity(log, name.base_offset - 1), "bad-snapshot", path);
        finding.remedy = "remove it, and rebuild the producers' state from the batches";
        rc = repl__verify_report_error(log->verifier, log, finding, &cause, err);
        if (!rc)
            rc = repl__ranges_add(&log->bad_snapshots, mem_of(log), name.base_offset,
                                  name.base_offset, err);
    }
    return rc;
}

static int check_partition(repl__verified_log *log, repl_error *err)
{
    /* In this order, a live log is never behind what is known about it. */
    read_checkpoints(log);
    int rc = repl__resume_read(&(repl__dir){log->verifier->env, log->dir}, &log->resume, err);
    if (!rc)
        rc = repl__fs_list(log->verifier->env, log->dir, &log->listing, err);
    if (rc || is_being_reset(log))
        return rc;
    if (!log->listing.count && log->checkpoints[REPL__RECOVERY_POINTS] >= 0)
        return repl__verify_lost_folder(log, true, err);
    rc = repl__verify_replay_journal(log, err);
    if (!rc)
        rc = find_segments(log, err);
    if (!rc)
        rc = check_text_files(log, err);
    if (!rc)
        rc = repl__verify_weigh_evidence(log, err);
    if (!rc)
        repl__verify_weigh_journal(log);
    if (!rc && is_metadata_log(log) && !log->verifier->only_path)
        rc = repl__verify_find_snapshot(log, err);
    if (!rc)
        rc = check_segments(log, err);
    if (!rc)
        rc = repl__verify_gaps(log, err);
    if (!rc)
        rc = check_snapshots(log, err);
    if (!rc)
        rc = repl__verify_end(log, err);
    if (!rc)
        repl__verify_doubt_journal(log);
    if (!rc && log->starts_at_snapshot)
        rc = repl__verify_plan_new_start(log, err);
    return rc ? rc : repl__markers_plan(log, err);
}

/* A plan that rests on a partial reading is not carried out. */
static int finish(repl__verified_log *log, const repl_verify_summary *before, int rc,
                  repl_error *err)
{
    repl__verifier *verifier = log->verifier;
    if (verifier->summary.unreadable > before->unreadable || log->refused) {
        uint64_t done = verifier->file_remedies - log->file_remedies_before;
        verifier->summary.remedies = before->remedies + done;
        verifier->summary.damage_left =
            before->damage_left + verifier->summary.damaged - before->damaged - done;
    } else if (!rc && log->planned && verifier->repair) {
        rc = verifier->repair(verifier, log, err);
        /* The mended log may replay further. One that was cut is better known as it was. */
        if (!rc && is_metadata_log(log) && !log->loses_records)
            rc = repl__verify_load_cluster(verifier, err);
    }
    if (!rc && is_metadata_log(log) && !verifier->only_path)
        rc = repl__verify_metadata(verifier, log->dir, err);
    release_log(log);
    return rc;
}

int repl__verify_partition(repl__verifier *verifier, const char *dir, const char *dir_name,
                           repl_error *err)
{
    const repl_verify_summary before = verifier->summary;
    repl__verified_log log = log_on(verifier, dir);
    log.named = repl__partition_name_parse(dir_name, &log.name);
    repl_error cause = REPL__ERROR_INIT;
    verifier->summary.partitions++;
    int rc = check_partition(&log, &cause);
    if (rc) {
        log.planned = false;
        rc = repl__verify_report_error(
            verifier, &log, REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", dir), &cause, err);
    }
    return finish(&log, &before, rc, err);
}

int repl__verify_missing_partition(repl__verifier *verifier, const char *dir,
                                   const repl__offset_entry *entry, repl_error *err)
{
    const repl_verify_summary before = verifier->summary;
    repl__verified_log log = log_on(verifier, dir);
    log.named = true;
    log.name = (repl__partition_name){entry->topic, entry->partition, REPL__PARTITION_LIVE};
    read_checkpoints(&log);
    return finish(&log, &before, repl__verify_lost_folder(&log, false, err), err);
}

int repl__verify_lone_segment(repl__verifier *verifier, const char *dir, const char *path,
                              repl_error *err)
{
    const repl_verify_summary before = verifier->summary;
    repl__verified_log log = log_on(verifier, dir);
    log.lone_path = path;
    log.evidence.listing = &log.listing;
    repl__segment_name name;
    bool has_base = repl__segment_name_parse(repl__path_name(path), &name);
    int rc = add_segment(&log, has_base ? name.base_offset : -1, 0, err);
    if (!rc)
        rc = check_segments(&log, err);
    return finish(&log, &before, rc, err);
}
