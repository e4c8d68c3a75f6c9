/* Prints the work that a broker would be given as a metadata log is replayed.
 *
 *     metadata_publisher LOG_DIRECTORY BROKER_ID [FROM_OFFSET]
 *
 * The first publication is the whole image as of FROM_OFFSET; the rest of the log follows. */
#include <inttypes.h>
#include <librepl/repl.h>
#include <stdio.h>
#include <stdlib.h>

static int print_task(void *user, const repl_meta_local_change *change)
{
    (void)user;
    if (change->role == REPL_META_LOCAL_DELETE)
        printf("  delete %s-%d\n", change->topic, change->partition);
    else if (change->role == REPL_META_LOCAL_LEADER)
        printf("  lead %s-%d in epoch %d\n", change->topic, change->partition,
               change->state->leader_epoch);
    else
        printf("  follow %s-%d, led by %d\n", change->topic, change->partition,
               change->state->leader);
    return 0;
}

static int publish(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                   const repl_meta_manifest *manifest)
{
    const int32_t *broker_id = user;
    repl_meta_provenance provenance = {.size = sizeof provenance};
    repl_meta_image_provenance(image, &provenance);
    printf("offset %" PRId64 ", from %s: %zu topics\n", provenance.offset,
           manifest->source == REPL_META_FROM_LOG ? "the log" : "a snapshot",
           repl_meta_image_count(image, REPL_META_TOPIC));
    return repl_meta_delta_local_changes(delta, *broker_id, print_task, NULL);
}

static int replay(repl_meta_loader *loader, const char *directory, int32_t *broker_id,
                  int64_t from_offset, repl_error *err)
{
    repl_meta_publisher publisher = {
        .size = sizeof publisher, .name = "printer", .user = broker_id, .publish = publish};
    int rc = repl_meta_loader_add(loader, &publisher, err);
    if (!rc)
        rc = repl_meta_loader_read(loader, directory, from_offset, err);
    /* Nothing is published until the loader has caught up with the high watermark. */
    if (!rc)
        rc = repl_meta_loader_set_watermark(loader, 0, err);
    return rc ? rc : repl_meta_loader_read(loader, directory, -1, err);
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 4) {
        fputs("usage: metadata_publisher LOG_DIRECTORY BROKER_ID [FROM_OFFSET]\n", stderr);
        return 2;
    }
    int32_t broker_id = (int32_t)strtol(argv[2], NULL, 10);
    int64_t from_offset = argc > 3 ? strtoll(argv[3], NULL, 10) : -1;
    repl_error err = {.size = sizeof err};
    repl_engine *engine = NULL;
    repl_meta_loader *loader = NULL;
    int rc = repl_engine_new(NULL, &engine, &err);
    if (!rc)
        rc = repl_meta_loader_new(engine, NULL, &loader, &err);
    if (!rc)
        rc = replay(loader, argv[1], &broker_id, from_offset, &err);
    if (rc)
        fprintf(stderr, "metadata_publisher: %s\n", err.message);
    repl_meta_loader_free(loader);
    repl_engine_free(engine);
    return rc ? 1 : 0;
}
