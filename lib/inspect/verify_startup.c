/* Checks what Kafka reads of a partition before its segments: the names of its files, and its small
 * text files. librepl forgives much in those that stops Kafka from starting. */
#include <stdio.h>

#include "inspect/verifier.h"

#define STOPS_KAFKA "Kafka will not start"
#define SET_ASIDE "set it aside"

uint32_t repl__verify_startup_severity(const repl__verifier *verifier)
{
    bool is_kafkas =
        verifier->cluster.identity.flags & REPL_IDENTITY_KAFKA || verifier->has_metadata_log;
    return is_kafkas ? REPL_FINDING_DAMAGE : REPL_FINDING_NOTE;
}

static bool is_padded(repl__span line)
{
    return repl__span_trim(line).length != line.length;
}

int repl__verify_plain_checkpoint(const repl__env *env, const char *path, repl_error *err)
{
    repl__buffer text = repl__buffer_on(&env->mem);
    int rc = repl__fs_read_file(env, path, REPL__CHECKPOINT_MOST_BYTES, &text, err);
    repl__span rest = repl__text_of(&text);
    repl__span line;
    for (int number = 1; !rc && repl__next_line(&rest, &line); number++) {
        /* Blanks may follow an entry, but not the version or the count. */
        bool is_plain = line.length && line.data[0] > ' ' && line.data[0] <= '~' &&
                        !(number <= 2 && is_padded(line));
        if (!is_plain)
            rc = repl__fail_at(err, REPL_ECORRUPT, path, -1, -1,
                               "line %d: Kafka takes no blank line, stray blank or byte order mark",
                               number);
    }
    repl__buffer_release(&text);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

/* Kafka splits each of the first two lines at a colon and blanks, and trims nothing. */
static bool kafka_reads_topic_id(const repl__buffer *raw)
{
    repl__span rest = repl__text_of(raw);
    repl__span line;
    for (int i = 0; i < 2; i++) {
        const char *colon =
            repl__next_line(&rest, &line) ? memchr(line.data, ':', line.length) : NULL;
        if (!colon || colon + 1 == line.data + line.length || !strchr(" \t", colon[1]) ||
            (unsigned char)line.data[line.length - 1] <= ' ' || memchr(line.data, 0, line.length))
            return false;
    }
    return true;
}

/* Fills raw with the file and id with what librepl makes of it. REPL_ECORRUPT if Kafka fails. */
static int read_topic_id(const repl__env *env, const char *path, repl__buffer *raw, repl_uuid *id,
                         repl_error *cause)
{
    repl__buffer text = repl__buffer_on(&env->mem);
    int rc = repl__fs_read_file(env, path, REPL__CHECKPOINT_MOST_BYTES, raw, cause);
    repl__put(&text, raw->data, rc ? 0 : raw->length);
    if (!rc)
        rc = text.failed ? repl__fail_memory(cause) : repl__text_normalize(&text, cause);
    if (!rc)
        rc = repl__partition_metadata_parse(repl__text_of(&text), id, cause);
    repl__buffer_release(&text);
    if (!rc && repl__uuid_is_zero(id))
        return repl__fail(cause, REPL_ECORRUPT, "the file is empty");
    if (!rc && !kafka_reads_topic_id(raw))
        return repl__fail(cause, REPL_ECORRUPT, "it has stray blanks or lines, or is not UTF-8");
    return rc;
}

/* The id under which this node is to hold the partition. False if nothing tells. */
static bool assigned_topic_id(const repl__verified_log *log, repl_uuid *id)
{
    const repl__cluster *cluster = &log->verifier->cluster;
    repl_meta_partition state;
    if (log->is_metadata) {
        *id = (repl_uuid){{[15] = 1}};
        return true;
    }
    bool is_independent = cluster->node_file.kind == REPL__NODE_FILE_STANDALONE ||
                          cluster->node_file.kind == REPL__NODE_FILE_MIRROR;
    return log->named && !is_independent && !cluster->replay_fault.code &&
           repl__cluster_partition(cluster, &log->name, id, &state) &&
           (cluster->identity.node_id < 0 ||
            repl__ids_include(state.replicas, state.replica_count, cluster->identity.node_id));
}

static bool holds_bytes(const repl__verified_log *log)
{
    for (size_t i = 0; i < log->segment_count; i++) {
        if (log->segments[i].length)
            return true;
    }
    return false;
}

static int mend_topic_id(repl__verified_log *log, const char *path, const repl__buffer *raw,
                         const repl_error *cause, repl_error *err)
{
    repl_uuid id = repl__uuid_is_zero(&log->topic_id) ? log->resume.topic_id : log->topic_id;
    bool is_known = !repl__uuid_is_zero(&id) || assigned_topic_id(log, &id);
    char id_text[REPL_UUID_TEXT_SIZE];
    char remedy[80];
    repl_uuid_format(&id, id_text);
    (void)snprintf(remedy, sizeof remedy, "write it again, with the topic id %s", id_text);
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path);
    finding.remedy = is_known ? remedy : NULL;
    if (cause->code == REPL_ENOTFOUND)
        repl__verify_report(log->verifier, NULL, finding,
                            "the file is missing, so Kafka will set the partition aside as a stray "
                            "and start it empty");
    else
        repl__verify_report(log->verifier, NULL, finding, "%s, so " STOPS_KAFKA "%s",
                            cause->message,
                            is_known ? ""
                                     : "; copy it from another replica, or give the repair "
                                       "the metadata log, which has the topic id");
    if (!is_known)
        return 0;
    log->topic_id = id;
    repl__buffer text = repl__buffer_on(raw->mem);
    repl__partition_metadata_format(&id, &text);
    int rc = repl__repair_rewrite(log->verifier, path, raw, &text, err);
    repl__buffer_release(&text);
    return rc;
}

int repl__verify_topic_id(repl__verified_log *log, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, log->dir, err, REPL__PARTITION_METADATA_FILE);
    if (rc)
        return rc;
    repl__buffer raw = repl__buffer_on(&log->verifier->env->mem);
    repl_error cause = REPL__ERROR_INIT;
    repl_uuid assigned;
    bool is_assigned = !log->is_metadata && assigned_topic_id(log, &assigned);
    int code = read_topic_id(log->verifier->env, path, &raw, &log->topic_id, &cause);
    /* Kafka writes the file only before the first append. */
    if (code == REPL_ECORRUPT || (code == REPL_ENOTFOUND && is_assigned && holds_bytes(log)))
        rc = mend_topic_id(log, path, &raw, &cause, err);
    else if (code && code != REPL_ENOTFOUND)
        rc = repl__verify_report_error(
            log->verifier, log, REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path), &cause, err);
    else if (!code && is_assigned && !repl__uuid_equal(&assigned, &log->topic_id))
        repl__verify_report(log->verifier, NULL, REPL__FINDING(REPL_FINDING_NOTE, "stray", path),
                            "the metadata has another id for this topic, so Kafka will set the "
                            "partition aside and start it empty");
    else if (!code && log->is_metadata && assigned_topic_id(log, &assigned) &&
             !repl__uuid_equal(&assigned, &log->topic_id)) {
        log->topic_id = assigned;
        repl__error_set(&cause, REPL_ECORRUPT, "this is not the metadata log's id");
        rc = mend_topic_id(log, path, &raw, &cause, err);
    }
    repl__buffer_release(&raw);
    return rc;
}

int repl__verify_stray_name(repl__verifier *verifier, const char *path, repl_error *err)
{
    repl_finding finding = REPL__FINDING(repl__verify_startup_severity(verifier), "foreign", path);
    finding.remedy = finding.severity == REPL_FINDING_DAMAGE ? SET_ASIDE : NULL;
    repl__verify_report(verifier, NULL, finding, STOPS_KAFKA " while a file of this name is here");
    return finding.remedy ? repl__repair_set_aside(verifier, path, err) : 0;
}

static int parse_unserved_file(const repl__env *env, const char *path, repl_error *cause)
{
    repl__buffer text = repl__buffer_on(&env->mem);
    repl__epochs epochs = {0};
    repl_uuid id;
    int rc = 0;
    if (strcmp(repl__path_name(path), REPL__PARTITION_METADATA_FILE) == 0)
        rc = read_topic_id(env, path, &text, &id, cause);
    else if (strcmp(repl__path_name(path), REPL__EPOCHS_FILE) == 0 &&
             !(rc = repl__verify_plain_checkpoint(env, path, cause)) &&
             !(rc = repl__fs_read_text(env, path, REPL__CHECKPOINT_MOST_BYTES, &text, cause)))
        rc = repl__epochs_parse(&epochs, &env->mem, repl__text_of(&text), cause);
    repl__epochs_release(&epochs, &env->mem);
    repl__buffer_release(&text);
    return rc;
}

int repl__verify_unserved(repl__verifier *verifier, const char *dir, repl_error *err)
{
    repl__listing listing;
    repl_error cause = REPL__ERROR_INIT;
    if (repl__fs_list(verifier->env, dir, &listing, &cause))
        return repl__verify_report_error(
            verifier, NULL, REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", dir), &cause, err);
    int rc = 0;
    for (size_t i = 0; i < listing.count && !rc; i++) {
        char path[REPL__PATH_BYTES];
        rc = repl__path(path, dir, err, "%s", listing.entries[i].name);
        if (rc || listing.entries[i].kind == REPL_FILE_DIRECTORY)
            continue;
        if (repl__name_stops_kafka(listing.entries[i].name)) {
            rc = repl__verify_stray_name(verifier, path, err);
        } else if (parse_unserved_file(verifier->env, path, &cause)) {
            repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path);
            finding.remedy = SET_ASIDE "; Kafka loads this partition, but does not serve it";
            rc = repl__verify_report_error(verifier, NULL, finding, &cause, err);
            if (!rc && (cause.code == REPL_ECORRUPT || cause.code == REPL_ELIMIT))
                rc = repl__repair_set_aside(verifier, path, err);
        }
    }
    repl__listing_release(verifier->env, &listing);
    return rc;
}

void repl__verify_single_future(repl__verifier *verifier, size_t index, const char *path)
{
    const repl__dir_entry *entries = verifier->listing.entries;
    const char *name = entries[index].name;
    size_t stem = (size_t)(strrchr(name, '.') - name) + 1;
    for (size_t i = index; i-- > 0 && strncmp(entries[i].name, name, stem) == 0;) {
        if (repl__ends_with(entries[i].name, "-future") && !strchr(entries[i].name + stem, '.'))
            repl__verify_report(
                verifier, NULL, REPL__FINDING(REPL_FINDING_DAMAGE, "duplicate", path),
                "%s is the same partition, so " STOPS_KAFKA "; move one of them away",
                entries[i].name);
    }
}
