/* replctl verify and replctl repair, which print the same findings. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/json.h"
#include "replctl/duplicates.h"
#include "replctl/operator.h"

/* Quick checks show no bar. */
#define QUIET_MS 500
/* A copy of a live directory has the same note for every partition. */
#define NOTES_OF_A_KIND 5
#define MOST_KINDS 24

typedef struct note_count {
    char kind[32];
    uint64_t count;
} note_count;

typedef struct check {
    bool repair, apply, cut, salvage, json, all_notes;
    const char *metadata_path, *cluster_id;
    int64_t node_id;
    progress_bar bar;
    note_count notes[MOST_KINDS];

} check;

static const char *severity_name(uint32_t severity)
{
    if (severity == REPL_FINDING_NOTE)
        return "note";
    return severity == REPL_FINDING_DAMAGE ? "damage" : "unreadable";
}

static void print_finding_json(const repl_finding *finding)
{
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_string(&out, "event", "finding");
    json_string(&out, "severity", severity_name(finding->severity));
    json_string(&out, "kind", finding->kind);
    json_string(&out, "file", finding->path);
    json_int(&out, "position", finding->position);
    json_int(&out, "bytes", finding->length_bytes);
    json_int(&out, "first_offset", finding->first_offset);
    json_int(&out, "last_offset", finding->last_offset);
    json_string(&out, "message", finding->message);
    json_string(&out, "remedy", finding->remedy);
    json_end_object(&out);
}

/* Whatever touches a log's bytes is always shown. */
static bool is_repetitive(check *state, const repl_finding *finding)
{
    if (state->all_notes || finding->severity != REPL_FINDING_NOTE || finding->length_bytes >= 0)
        return false;
    for (note_count *note = state->notes; note < state->notes + MOST_KINDS; note++) {
        if (!note->count)
            snprintf(note->kind, sizeof note->kind, "%s", finding->kind);
        if (strcmp(note->kind, finding->kind) == 0)
            return ++note->count > NOTES_OF_A_KIND;
    }
    return false;
}

static void on_finding(void *user, const repl_finding *finding)
{
    check *state = user;
    if (state->json) {
        print_finding_json(finding);
        return;
    }
    if (is_repetitive(state, finding))
        return;
    char position[48] = "";
    char length[48] = "";
    char offsets[80] = "";
    if (finding->position >= 0)
        snprintf(position, sizeof position, ", position %" PRId64, finding->position);
    if (finding->length_bytes >= 0)
        snprintf(length, sizeof length, ", %" PRId64 " byte%s", finding->length_bytes,
                 plural((uint64_t)finding->length_bytes));
    if (finding->last_offset > finding->first_offset)
        snprintf(offsets, sizeof offsets, ", offsets %" PRId64 "-%" PRId64, finding->first_offset,
                 finding->last_offset);
    else if (finding->first_offset >= 0)
        snprintf(offsets, sizeof offsets, ", %soffset %" PRId64,
                 finding->last_offset < finding->first_offset ? "from " : "",
                 finding->first_offset);
    progress_clear(&state->bar);
    print_line(stdout, "%s: %s%s%s%s: %s", severity_name(finding->severity), finding->path,
               position, length, offsets, finding->message);
    if (state->repair && finding->remedy)
        print_line(stdout, "  %s: %s", state->apply ? "repair" : "plan", finding->remedy);
    else if (state->repair && finding->severity != REPL_FINDING_NOTE)
        print_line(stdout, "  no repair%s",
                   strcmp(finding->kind, "foreign") == 0 ? ": move it out of the data directory"
                                                         : "");
    fflush(stdout);
}

static void on_kept(void *user, const char *path)
{
    check *state = user;
    if (!state->json) {
        progress_clear(&state->bar);
        print_line(stdout, "kept the old bytes in %s", path);
        return;
    }
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_string(&out, "event", "kept");
    json_string(&out, "file", path);
    json_end_object(&out);
}

static int on_progress(void *user, const repl_progress *progress)
{
    check *state = user;
    if (!state->json && progress->elapsed_ms >= QUIET_MS)
        progress_show(&state->bar, "checking", progress->bytes_done, progress->bytes_total,
                      progress->remaining_ms, NULL);
    return 0;
}

static void print_summary_json(const check *state, const char *path,
                               const repl_verify_summary *summary)
{
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_string(&out, "event", "summary");
    json_string(&out, "path", path);
    json_int(&out, "partitions", (int64_t)summary->partitions);
    json_int(&out, "segments", (int64_t)summary->segments);
    json_int(&out, "batches", (int64_t)summary->batches);
    json_int(&out, "records", (int64_t)summary->records);
    json_int(&out, "bytes", (int64_t)summary->length_bytes);
    json_int(&out, "notes", (int64_t)summary->notes);
    json_int(&out, "damaged", (int64_t)summary->damaged);
    json_int(&out, "unreadable", (int64_t)summary->unreadable);
    json_int(&out, "remedies", (int64_t)summary->remedies);
    json_int(&out, "damage_left", (int64_t)summary->damage_left);
    json_bool(&out, "applied", state->apply);
    json_end_object(&out);
}

static void print_verdict(const check *state, const repl_verify_summary *summary)
{
    uint64_t remedies = summary->remedies;
    if (summary->unreadable)
        printf("%" PRIu64 " file%s could not be read, so the check is incomplete.\n",
               summary->unreadable, plural(summary->unreadable));
    if (summary->damaged)
        printf("Damage in %" PRIu64 " place%s.%s\n", summary->damaged, plural(summary->damaged),
               !state->repair && summary->damaged > summary->damage_left
                   ? " 'replctl repair' shows what would mend it."
                   : "");
    else if (!summary->unreadable)
        puts("No damage.");
    if (state->repair && !remedies)
        puts("Nothing to change.");
    else if (state->apply)
        printf("Made %" PRIu64 " repair%s.\n", remedies, plural(remedies));
    else if (state->repair)
        printf("Nothing was changed. Add --apply to make %" PRIu64 " repair%s.\n", remedies,
               plural(remedies));
    if (state->repair && summary->damage_left)
        printf("Damage in %" PRIu64 " place%s cannot be repaired here.\n", summary->damage_left,
               plural(summary->damage_left));
}

static void print_summary(const check *state, const char *path, const repl_verify_summary *summary)
{
    for (const note_count *note = state->notes; note < state->notes + MOST_KINDS; note++) {
        if (note->count > NOTES_OF_A_KIND)
            printf("note: %" PRIu64 " more of the kind %s; --all shows them\n",
                   note->count - NOTES_OF_A_KIND, note->kind);
    }
    print_line(stdout,
               "%s: checked %" PRIu64 " partition%s, %" PRIu64 " segment%s, %" PRIu64
               " record%s, %s",
               path, summary->partitions, plural(summary->partitions), summary->segments,
               plural(summary->segments), summary->records, plural(summary->records),
               size_text(summary->length_bytes).text);
    print_verdict(state, summary);
}

/* The library finds a partition's checkpoints and lock by the names in the path, so a path that
 * hides them, such as "." or a link under another name, is resolved first. */
static const char *revealing_path(const char *path, char *resolved)
{
    struct stat info;
    if (!realpath(path, resolved) || stat(resolved, &info) != 0)
        return path;
    const char *tail = strrchr(resolved, '/');
    while (!S_ISDIR(info.st_mode) && tail > resolved && *--tail != '/')
        continue;
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    size_t tail_length = strlen(tail);
    bool shown =
        length >= tail_length && memcmp(path + length - tail_length, tail, tail_length) == 0;
    bool in_this_directory = length == tail_length - 1 && memcmp(path, tail + 1, length) == 0;
    return shown || in_this_directory ? path : resolved;
}

static int check_path(check *state, repl_engine *engine, const char *given)
{
    char resolved[PATH_MAX];
    const char *path = revealing_path(given, resolved);
    const repl_verify_options options = {
        .size = sizeof options,
        .flags = (state->apply ? REPL_REPAIR_APPLY : 0U) | (state->cut ? REPL_REPAIR_CUT : 0U) |
                 (state->salvage ? REPL_REPAIR_SALVAGE : 0U) |
                 (state->node_id >= 0 ? REPL_REPAIR_NODE_ID : 0U),
        .user = state,
        .finding = on_finding,
        .progress = on_progress,
        .kept = on_kept,
        .metadata_path = state->metadata_path,
        .cluster_id = state->cluster_id,
        .node_id = state->node_id < 0 ? 0 : (int32_t)state->node_id};
    repl_verify_summary summary = {.size = sizeof summary};
    repl_error err = {.size = sizeof err};
    memset(state->notes, 0, sizeof state->notes);
    int rc = (state->repair ? repl_repair : repl_verify)(engine, path, &options, &summary, &err);
    progress_end(&state->bar);
    if (rc)
        return command_failed(&err);
    (state->json ? print_summary_json : print_summary)(state, path, &summary);
    if (state->apply ? summary.damage_left : summary.damaged)
        return STATUS_DAMAGE;
    return summary.unreadable ? STATUS_FAILED : STATUS_OK;
}

static int run(check *state, const usage *spec, int argc, char **argv)
{
    int status = flags_parse(spec, argc, argv, NULL);
    if (status != FLAGS_GO_ON)
        return status;
    repl_error err = {.size = sizeof err};
    repl_engine *engine = NULL;
    status = STATUS_OK;
    if (state->cut && state->salvage)
        return usage_error(spec, "give only one of --cut and --salvage");
    if (operator_engine(&state->bar, &engine, &err))
        status = command_failed(&err);
    for (char **path = argv + 1; *path && engine; path++) {
        int outcome = check_path(state, engine, *path);
        status = outcome > status ? outcome : status;
    }
    if (engine && report_duplicates(engine, argv + 1, on_finding, state) && status == STATUS_OK)
        status = STATUS_DAMAGE;
    repl_engine_free(engine);
    return status;
}

int command_verify(int argc, char **argv)
{
    check state = {.node_id = -1};
    const flag flags[] = {
        {"--metadata", "DIR", "the node's metadata log, if it is in another directory",
         .text = &state.metadata_path},
        {"--all", NULL, "show every note, not just the first few of a kind",
         .on = &state.all_notes},
        {"--json", NULL, "print one object a line", .on = &state.json},
        {0},
    };
    const usage spec = {.name = "replctl verify",
                        .operands = "PATH...",
                        .summary = "Checks a data directory, a partition directory or one file.",
                        .notes = "It never writes, and works on a live or read-only directory.",
                        .example = "kafka-logs",
                        .flags = flags,
                        .least_operands = 1,
                        .most_operands = ANY_OPERANDS};
    return run(&state, &spec, argc, argv);
}

int command_repair(int argc, char **argv)
{
    check state = {.repair = true, .node_id = -1};
    const flag flags[] = {
        {"--apply", NULL, "make the repairs; without it, only show the plan", .on = &state.apply},
        {"--cut", NULL, "end a log at its first loss; the default where other replicas exist",
         .on = &state.cut},
        {"--salvage", NULL, "keep the batches after a loss; the default for an only copy",
         .on = &state.salvage},
        {"--cluster-id", "ID", "for a meta.properties that has lost it", .text = &state.cluster_id},
        {"--node-id", "N", "likewise", .number = &state.node_id, .most = INT32_MAX},
        {"--metadata", "DIR", "the node's metadata log, if it is in another directory",
         .text = &state.metadata_path},
        {"--all", NULL, "show every note, not just the first few of a kind",
         .on = &state.all_notes},
        {"--json", NULL, "print one object a line", .on = &state.json},
        {0},
    };
    const usage spec = {
        .name = "replctl repair",
        .operands = "PATH",
        .summary = "Shows what would mend a data directory, partition or segment.",
        .notes = "Whatever a repair removes is kept beside it, in files named repl.removed.*.",
        .example = "--apply kafka-logs/orders-0",
        .flags = flags,
        .least_operands = 1,
        .most_operands = 1};
    return run(&state, &spec, argc, argv);
}
