/* Checks what a metadata log has beyond a partition's files: its snapshots, quorum-state, and that
 * it all replays. Kafka exits on a fault in any of them. */
#include <inttypes.h>

#include "inspect/verifier.h"
#include "meta/snapshot_files.h"

/* Whether the log and the good snapshots hold all that this one did. A bootstrap snapshot serves
 * only until the log has a metadata.version. */
static bool is_superfluous(const repl__cluster *cluster, const char *path)
{
    repl__snapshot_id id = {0};
    repl_meta_provenance reached = {.size = sizeof reached};
    if (!cluster->image || repl_meta_image_provenance(cluster->image, &reached) ||
        !repl_meta_image_feature(cluster->image, "metadata.version"))
        return false;
    repl__snapshot_name_parse(repl__path_name(path), &id);
    return reached.offset + 1 >= id.end_offset;
}

int repl__verify_snapshot(repl__verifier *verifier, const char *path, repl_error *err)
{
    repl_meta_image *image;
    repl_error cause = REPL__ERROR_INIT;
    int code = repl_meta_image_load(verifier->engine, path, &image, &cause);
    if (!code && strcmp(repl__path_name(path), REPL__BOOTSTRAP_FILE) == 0 &&
        !repl_meta_image_feature(image, "metadata.version"))
        code = repl__fail(&cause, REPL_ECORRUPT, "it has no metadata.version");
    repl_meta_image_release(image);
    if (!code) {
        int rc = repl__verify_foreign_file(verifier, path, err);
        return rc == REPL_EEND ? 0 : rc;
    }
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path);
    if ((code == REPL_ECORRUPT || code == REPL_ELIMIT) && is_superfluous(&verifier->cluster, path))
        finding.remedy = "set it aside; the metadata log holds all that it did";
    if (strcmp(cause.message, verifier->cluster.replay_fault.message) == 0)
        verifier->cluster.fault_is_reported = true;
    /* A later Kafka may have written it, so it stays; but this release's Kafka exits on it. */
    if (code == REPL_EUNSUPPORTED)
        cause.code = REPL_ECORRUPT;
    int rc = repl__verify_report_error(verifier, NULL, finding, &cause, err);
    return rc || !finding.remedy ? rc : repl__repair_set_aside(verifier, path, err);
}

int repl__verify_find_snapshot(repl__verified_log *log, repl_error *err)
{
    for (repl__snapshot_id id = repl__snapshot_newest(&log->listing, INT64_MAX); id.end_offset;
         id = repl__snapshot_newest(&log->listing, id.end_offset - 1)) {
        char path[REPL__PATH_BYTES];
        repl_meta_image *image = NULL;
        int rc = repl__snapshot_path(path, log->dir, id, NULL);
        if (!rc)
            rc = repl_meta_image_load(log->verifier->engine, path, &image, NULL);
        repl_meta_image_release(image);
        if (rc == REPL_ENOMEM)
            return repl__fail_memory(err);
        if (!rc) {
            log->snapshot_end = id.end_offset;
            break;
        }
    }
    return 0;
}

int repl__verify_plan_new_start(repl__verified_log *log, repl_error *err)
{
    const repl__batch_place start = log->snapshot_place;
    if (start.offset != log->snapshot_end) {
        log->refused = true;
        repl__verify_report(
            log->verifier, log, REPL__FINDING(REPL_FINDING_DAMAGE, "unreplayable", log->dir),
            "no good batch begins or ends at offset %" PRId64 ", where the snapshot ends",
            log->snapshot_end);
        return 0;
    }
    size_t later = 0;
    while (later < log->edit_count && (log->edits[later].segment < start.segment ||
                                       (log->edits[later].segment == start.segment &&
                                        log->edits[later].position < start.position)))
        later++;
    size_t kept = log->edit_count - later;
    if (repl__grow(&log->verifier->env->mem, &log->edits, &log->edit_capacity, kept + 1,
                   sizeof *log->edits))
        return repl__fail_memory(err);
    size_t first = start.position > 0;
    memmove(log->edits + first, log->edits + later, kept * sizeof *log->edits);
    if (first)
        log->edits[0] = (repl__repair_edit){.segment = start.segment,
                                            .length = start.position,
                                            .first_offset = -1,
                                            .last_offset = -1};
    log->edit_count = first + kept;
    for (size_t i = 0; i <= start.segment; i++)
        log->segments[i].reindex = true;
    log->lost_start = -1;
    log->resume.sequence = 0;
    return 0;
}

/* Kafka reads one line of JSON, whose values it takes only as numbers and ids. */
static const char *quorum_state_fault(const repl__cluster *cluster)
{
    static const char *const numbers[] = {"leaderId", "leaderEpoch", "votedId", "data_version"};
    const repl__buffer *text = &cluster->quorum_state;
    if (text->length <= 1)
        return "the file is empty";
    const char *line = (const char *)text->data;
    repl__span trimmed = repl__span_trim((repl__span){line, strcspn(line, "\r\n")});
    if (trimmed.length < 2 || trimmed.data[0] != '{' || trimmed.data[trimmed.length - 1] != '}')
        return "its first line is not a JSON object";
    size_t quotes = 0;
    for (size_t i = 0; i < trimmed.length; i++) {
        quotes += trimmed.data[i] == '"';
        if (trimmed.data[i] < ' ' || trimmed.data[i] > '~')
            return "it is not plain text";
    }
    if (quotes % 2)
        return "its first line is not a JSON object";
    int64_t number = 0;
    for (size_t i = 0; i < REPL__COUNT(numbers); i++) {
        if (!repl__quorum_state_number(repl__quorum_state_value(cluster, NULL, numbers[i]),
                                       &number))
            return "it lacks a leaderId, leaderEpoch, votedId or data_version";
    }
    if (number != 0 && number != 1)
        return "its data_version is neither 0 nor 1";
    const char *id = repl__quorum_state_value(cluster, NULL, "votedDirectoryId");
    repl_uuid parsed;
    if (number == 1 &&
        (!id || *id != '"' ||
         !repl__uuid_from_span((repl__span){id + 1, strcspn(id + 1, "\"")}, &parsed)))
        return "its votedDirectoryId is not an id";
    return NULL;
}

static int check_quorum_state(repl__verifier *verifier, const char *path, repl_error *err)
{
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path);
    if (!verifier->cluster.quorum_state.length) {
        repl__verify_report(verifier, NULL,
                            REPL__FINDING(REPL_FINDING_UNREADABLE, "unreadable", path),
                            "the file cannot be read");
        return 0;
    }
    const char *fault = quorum_state_fault(&verifier->cluster);
    if (!fault)
        return 0;
    if (repl__cluster_quorum_role(&verifier->cluster) == REPL__QUORUM_MAY_VOTE) {
        repl__verify_report(verifier, NULL, finding,
                            "%s, so Kafka will not start. Without the file this node could vote "
                            "twice in one epoch: remove it once the other voters have a leader",
                            fault);
        return 0;
    }
    finding.remedy = "set it aside; no other voter depends on this node's vote";
    repl__verify_report(verifier, NULL, finding, "%s, so Kafka will not start", fault);
    return repl__repair_set_aside(verifier, path, err);
}

/* Kafka takes the offset and epoch out of every name with one of these endings. */
static bool is_misnamed_snapshot(const char *name)
{
    bool has_ending = repl__ends_with(name, REPL__SNAPSHOT_SUFFIX) ||
                      repl__ends_with(name, REPL__SNAPSHOT_SUFFIX ".part") ||
                      repl__ends_with(name, REPL__SNAPSHOT_SUFFIX ".deleted");
    return has_ending &&
           !(strspn(name, "0123456789") == 20 && strspn(name + 21, "0123456789") >= 10);
}

static int check_replay(repl__verifier *verifier, const char *dir, const repl__listing *listing,
                        repl_error *err)
{
    const repl__cluster *cluster = &verifier->cluster;
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "unreplayable", dir);
    repl_meta_provenance reached = {.size = sizeof reached};
    int64_t start = 0;
    if (!cluster->image || cluster->fault_is_reported)
        return 0;
    if (cluster->replay_fault.code == REPL_EIO)
        return repl__verify_report_error(verifier, NULL, finding, &cluster->replay_fault, err);
    repl_meta_image_provenance(cluster->image, &reached);
    repl__next_segment(listing, 0, &start);
    if (cluster->replay_fault.code)
        repl__verify_report(verifier, NULL, finding, "Kafka will not start: %s",
                            cluster->replay_fault.message);
    else if (start > reached.offset + 1)
        repl__verify_report(verifier, NULL, finding,
                            "Kafka will not start: no snapshot reaches the log's start, %" PRId64,
                            start);
    return 0;
}

int repl__verify_metadata(repl__verifier *verifier, const char *dir, repl_error *err)
{
    repl__listing listing;
    repl_error cause = REPL__ERROR_INIT;
    /* The check of the partition has reported it. */
    if (repl__fs_list(verifier->env, dir, &listing, &cause))
        return cause.code == REPL_ENOMEM ? repl__fail_memory(err) : 0;
    int rc = 0;
    for (size_t i = 0; i < listing.count && !rc; i++) {
        const char *name = listing.entries[i].name;
        char path[REPL__PATH_BYTES];
        rc = repl__path(path, dir, err, "%s", name);
        if (!rc && is_misnamed_snapshot(name))
            rc = repl__verify_stray_name(verifier, path, err);
        else if (!rc && repl__ends_with(name, REPL__SNAPSHOT_SUFFIX))
            rc = repl__verify_snapshot(verifier, path, err);
        else if (!rc && strcmp(name, REPL__QUORUM_STATE_FILE) == 0)
            rc = check_quorum_state(verifier, path, err);
    }
    if (!rc)
        rc = check_replay(verifier, dir, &listing, err);
    repl__listing_release(verifier->env, &listing);
    return rc;
}
