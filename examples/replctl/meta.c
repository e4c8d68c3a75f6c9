/* replctl meta: shows, compares and rewrites a cluster's metadata. */
#include <inttypes.h>

#include "replctl/commands.h"
#include "replctl/meta_live.h"
#include "replctl/meta_show.h"

typedef struct request {
    const char *path, *controllers, *store_url, *base_path, *write_path;
    int64_t offset, base_offset, metadata_version, timeout_ms;
    bool watch, records, allow_loss;
    meta_style style;
    bool met_damage;
} request;

static int load_from_disk(repl_engine *engine, request *wanted, const char *path, int64_t offset,
                          repl_meta_image **image, repl_error *err)
{
    if (offset < 0 && !is_directory(path))
        return repl_meta_image_load(engine, path, image, err);
    const repl_meta_loader_options options = {.size = sizeof options,
                                              .flags = REPL_META_LOADER_SKIP_BAD_SNAPSHOTS};
    repl_meta_loader *loader;
    int rc = repl_meta_loader_new(engine, &options, &loader, err);
    if (!rc && !(rc = repl_meta_loader_read(loader, path, offset, err))) {
        repl_meta_loader_state state = {.size = sizeof state};
        repl_meta_loader_status(loader, &state, NULL);
        wanted->met_damage |= (state.flags & REPL_META_SKIPPED_SNAPSHOT) != 0;
        if (state.flags & REPL_META_IN_TRANSACTION)
            print_line(stderr,
                       "replctl: a metadata transaction is open at offset %" PRId64
                       "; its records are left out",
                       state.next_offset - 1);
        *image = repl_meta_image_retain(repl_meta_loader_image(loader));
    }
    repl_meta_loader_free(loader);
    return rc;
}

typedef struct watcher {
    const request *wanted;
    repl_meta_image *first_image;
    bool done;
    int rc;
    repl_error *err;
} watcher;

static int on_publish(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                      const repl_meta_manifest *manifest)
{
    (void)manifest;
    watcher *self = user;
    bool is_first = !self->first_image;
    if (is_first)
        self->first_image = repl_meta_image_retain(image);
    if (self->wanted->watch && is_first)
        self->rc = show_image(image, &self->wanted->style, self->err);
    else if (self->wanted->watch)
        show_changes(delta, image, &self->wanted->style);
    self->done = !self->wanted->watch || self->rc || fflush(stdout) != 0;
    return 0;
}

/* *image stays NULL if a signal came first. */
static int follow(repl_host *host, const request *wanted, repl_meta_image **image, repl_error *err)
{
    watcher self = {.wanted = wanted, .err = err};
    repl_meta_publisher publisher = {
        .size = sizeof publisher, .name = "replctl", .user = &self, .publish = on_publish};
    repl_meta_loader *loader;
    int rc = repl_meta_loader_new(repl_host_engine(host), NULL, &loader, err);
    if (!rc && !(rc = repl_meta_loader_add(loader, &publisher, err)))
        rc = meta_follow(host, loader, wanted->controllers, wanted->store_url, wanted->timeout_ms,
                         &self.done, err);
    repl_meta_loader_free(loader);
    *image = self.first_image;
    if (!rc && !*image && !wanted->watch) {
        snprintf(err->message, sizeof err->message, "interrupted before the metadata had arrived");
        return err->code = REPL_ECANCELED;
    }
    return rc ? rc : self.rc;
}

static int compare(repl_engine *engine, request *wanted, const repl_meta_image *image,
                   repl_error *err)
{
    repl_meta_image *base = NULL;
    repl_meta_delta *delta = NULL;
    const char *path = wanted->base_path ? wanted->base_path : wanted->path;
    int rc = load_from_disk(engine, wanted, path, wanted->base_offset, &base, err);
    if (!rc && !(rc = repl_meta_delta_between(base, image, &delta, err)) &&
        !show_changes(delta, image, &wanted->style) && !wanted->style.as_json)
        fputs("The two images hold the same metadata.\n", stderr);
    repl_meta_delta_free(delta);
    repl_meta_image_release(base);
    return rc;
}

typedef struct loss_report {
    json *out; /* NULL for text. */
    bool is_silent;
    size_t count;
} loss_report;

static int on_loss(void *user, int32_t metadata_version, const char *what)
{
    loss_report *report = user;
    report->count++;
    if (!report->is_silent && report->out)
        json_string(report->out, NULL, what);
    else if (!report->is_silent)
        print_line(stdout, "metadata.version %d cannot hold %s", metadata_version, what);
    return 0;
}

/* Without a path, it only finds the losses. */
static int run_writer(repl_engine *engine, const repl_meta_image *image, int32_t level,
                      loss_report *report, const char *path, repl_error *err)
{
    repl_meta_writer_options options = {
        .size = sizeof options, .metadata_version = level, .user = report, .loss = on_loss};
    repl_meta_writer *writer;
    int rc = repl_meta_writer_new(engine, image, &options, &writer, err);
    if (!rc && path)
        rc = repl_meta_writer_save(writer, path, err);
    const uint8_t *data;
    size_t length;
    while (!rc && !path)
        rc = repl_meta_writer_next(writer, &data, &length, err);
    repl_meta_writer_free(writer);
    return rc == REPL_EEND ? 0 : rc;
}

static int write_snapshot(repl_engine *engine, const request *wanted, const repl_meta_image *image,
                          repl_error *err)
{
    int32_t level = wanted->metadata_version ? (int32_t)wanted->metadata_version
                                             : repl_meta_image_feature(image, "metadata.version");
    json out = json_on(stdout);
    loss_report report = {.out = wanted->style.as_json ? &out : NULL};
    if (report.out) {
        json_object(&out, NULL);
        json_int(&out, "metadata_version", level);
        json_array(&out, "losses");
    }
    int rc = run_writer(engine, image, level, &report, NULL, err);
    if (!rc && report.count && !wanted->allow_loss) {
        snprintf(err->message, sizeof err->message,
                 "nothing was written; --allow-loss writes the snapshot without what is listed");
        rc = err->code = REPL_EUNSUPPORTED;
    }
    report.is_silent = true;
    if (!rc)
        rc = run_writer(engine, image, level, &report, wanted->write_path, err);
    if (report.out) {
        json_end_array(&out);
        json_bool(&out, "written", !rc);
        json_end_object(&out);
    } else if (!rc) {
        print_line(stdout, "Wrote a snapshot at metadata.version %d to %s", level,
                   wanted->write_path);
    }
    return rc;
}

static bool compares(const request *wanted)
{
    return wanted->base_path || wanted->base_offset >= 0;
}

static bool is_live(const request *wanted)
{
    return wanted->controllers || wanted->store_url;
}

static int serve(repl_host *host, request *wanted, repl_error *err)
{
    repl_engine *engine = repl_host_engine(host);
    if (wanted->records)
        return show_log(engine, wanted->path, wanted->offset, &wanted->style, err);
    repl_meta_image *image = NULL;
    int rc = is_live(wanted)
                 ? follow(host, wanted, &image, err)
                 : load_from_disk(engine, wanted, wanted->path, wanted->offset, &image, err);
    if (!rc && compares(wanted))
        rc = compare(engine, wanted, image, err);
    else if (!rc && wanted->write_path)
        rc = write_snapshot(engine, wanted, image, err);
    else if (!rc && !wanted->watch)
        rc = show_image(image, &wanted->style, err);
    repl_meta_image_release(image);
    return rc;
}

static const char *find_conflict(const request *wanted)
{
    if (!!wanted->path + !!wanted->controllers + !!wanted->store_url != 1)
        return "give either a PATH or --controller, or else --cluster";
    if (wanted->watch + wanted->records + compares(wanted) + !!wanted->write_path > 1)
        return "give only one of --watch, --records, --compare and --write";
    if (wanted->watch && !is_live(wanted))
        return "--watch needs --controller or --cluster";
    if (is_live(wanted) && (wanted->records || wanted->offset >= 0))
        return "--records and --offset need a PATH";
    if (is_live(wanted) && compares(wanted) && !wanted->base_path)
        return "with --controller, --compare-offset needs --compare";
    if ((wanted->metadata_version || wanted->allow_loss) && !wanted->write_path)
        return "--metadata-version and --allow-loss need --write";
    return NULL;
}

int command_meta(int argc, char **argv)
{
    request wanted = {.offset = -1, .base_offset = -1, .timeout_ms = 10000};
    const char *config = NULL;
    const flag flags[] = {
        {"--offset", "N", "stop after the record at this offset", .number = &wanted.offset},
        {"--records", NULL, "list the records, not the image", .on = &wanted.records},
        {"--compare", "BASE", "list the changes since the image in BASE",
         .text = &wanted.base_path},
        {"--compare-offset", "N", "take BASE, or else PATH, as of this offset",
         .number = &wanted.base_offset},
        {"--write", "FILE", "write a new snapshot file; in a directory it gets Kafka's name",
         .text = &wanted.write_path},
        {"--metadata-version", "LEVEL", "write it at this level",
         .number = &wanted.metadata_version, .least = REPL_META_VERSION_LOWEST,
         .most = REPL_META_VERSION_HIGHEST},
        {"--allow-loss", NULL, "write it without what that level cannot hold",
         .on = &wanted.allow_loss},
        {"--controller", "HOST:PORT", "ask a live quorum; commas separate several addresses",
         .text = &wanted.controllers},
        {"--config", "FILE", "a Kafka client's properties, for TLS and SASL", .text = &config},
        {"--cluster", "URL", "read the store of a cluster of repld nodes",
         .text = &wanted.store_url},
        {"--watch", NULL, "then print each change as it is committed", .on = &wanted.watch},
        {"--timeout-ms", "MS", "give up on a silent quorum after this long (10000)",
         .number = &wanted.timeout_ms, .least = 1, .most = INT32_MAX},
        {"--secrets", NULL, "show credentials, and settings that may be secret",
         .on = &wanted.style.with_secrets},
        {"--json", NULL, "print JSON", .on = &wanted.style.as_json},
        {0}};
    const usage spec = {.name = "replctl meta",
                        .operands = "[PATH]",
                        .summary = "Shows the metadata in a snapshot file, a metadata log "
                                   "directory or a live quorum.",
                        .example = "--compare-offset 1000 kafka-logs/__cluster_metadata-0",
                        .flags = flags,
                        .most_operands = 1};
    int status = flags_parse(&spec, argc, argv, NULL);
    if (status != FLAGS_GO_ON)
        return status;
    wanted.path = argv[1];
    const char *conflict = find_conflict(&wanted);
    if (conflict)
        return usage_error(&spec, "%s", conflict);
    repl_error err = {.size = sizeof err};
    repl_host *host = NULL;
    int rc = command_host(&host, &err);
    if (!rc && config)
        rc = repl_engine_load_properties(repl_host_engine(host), config, &err);
    if (!rc)
        rc = serve(host, &wanted, &err);
    repl_host_close(host, NULL);
    if (rc)
        return command_failed(&err);
    return wanted.met_damage ? STATUS_DAMAGE : STATUS_OK;
}
