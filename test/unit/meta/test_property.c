/* The image does not depend on how records are cut into deltas, batches and feeds, nor on where a
 * snapshot round trip or an aborted transaction falls. */
#include <stdio.h>

#include "fixture.h"

#define RECORDS 600
#define LINE_BYTES 256

/* Each ? becomes a digit from 1 to 4, so that records often meet; each $ a larger number. */
static const char *const patterns[] = {
    "TOPIC name=t? topic_id=#?",
    "TOPIC name=u$ topic_id=#$",
    "REMOVE_TOPIC topic_id=#?",
    "REMOVE_TOPIC topic_id=#$",
    "PARTITION topic_id=#? partition_id=? replicas=[?,?] directories=[#?,#$] leader=?",
    "PARTITION@0 topic_id=#? partition_id=$ replicas=[?] isr=[?] leader_epoch=$",
    "PARTITION_CHANGE topic_id=#? partition_id=? leader=? isr=[?,?]",
    "PARTITION_CHANGE topic_id=#? partition_id=? eligible_leader_replicas=[?] last_known_elr=[]",
    "PARTITION_CHANGE topic_id=#? partition_id=? replicas=[?,?,?] directories=[#0,#?,#?]",
    "PARTITION_CHANGE@0 topic_id=#? partition_id=$ replicas=[?,?] leader_recovery_state=1",
    "CLEAR_ELR topic_name=t?",
    "CLEAR_ELR",
    "CONFIG resource_type=2 resource_name=t? name=k? value=v$",
    "CONFIG resource_type=2 resource_name=t? name=k? value=null",
    "CONFIG resource_type=32 resource_name=long-group-$ name=k? value='",
    "REGISTER_BROKER broker_id=? broker_epoch=? log_dirs=[#?,#$]",
    "REGISTER_BROKER@1 broker_id=? broker_epoch=1 rack=r?",
    "BROKER_REGISTRATION_CHANGE broker_id=? broker_epoch=1 fenced=-1 cordoned_log_dirs=[]",
    "BROKER_REGISTRATION_CHANGE broker_id=? broker_epoch=? log_dirs=[#$,#?]",
    "UNREGISTER_BROKER broker_id=?",
    "REGISTER_CONTROLLER controller_id=? incarnation_id=#$",
    "UNREGISTER_CONTROLLER controller_id=?",
    "CLIENT_QUOTA entity.0.entity_type=e? entity.1.entity_type=user key=k value=$.5",
    "CLIENT_QUOTA entity.0.entity_type=user entity.1.entity_type=e? key=k remove=1",
    "ACCESS_CONTROL_ENTRY id=#$ principal=User:p?",
    "REMOVE_ACCESS_CONTROL_ENTRY id=#$",
    "USER_SCRAM_CREDENTIAL name=n? mechanism=1 salt=s$",
    "REMOVE_USER_SCRAM_CREDENTIAL name=n? mechanism=1",
    "DELEGATION_TOKEN token_id=d? renewers=[r?]",
    "REMOVE_DELEGATION_TOKEN token_id=d?",
    "PRODUCER_IDS broker_id=? next_producer_id=$",
    "FEATURE_LEVEL name=f? feature_level=?",
    "FEATURE_LEVEL name=f? feature_level=0",
};

static void invent(world *w, char *line)
{
    size_t length = 0;
    const char *pattern = patterns[world_random(w, REPL__COUNT(patterns))];
    if (!world_random(w, 100))
        pattern = world_random(w, 2) ? VERSION_33
                                     : "FEATURE_LEVEL name=metadata.version feature_level=30";
    for (; *pattern; pattern++) {
        if (*pattern == '?' || *pattern == '$')
            length += (size_t)snprintf(line + length, LINE_BYTES - length, "%d",
                                       1 + (int)world_random(w, *pattern == '?' ? 4 : 40));
        else
            line[length++] = *pattern;
    }
    line[length] = '\0';
}

/* Invents records that replay, and returns the image that they make in a single delta. */
static repl_meta_image *invent_history(world *w, char (*lines)[LINE_BYTES])
{
    repl_meta_image *image = script_image(w->engine, NULL, VERSION_33);
    repl_meta_delta *delta;
    OK(repl_meta_delta_new(image, 0, &delta, ERR));
    repl_meta_image_release(image);
    for (int i = 0; i < RECORDS;) {
        invent(w, lines[i]);
        i += script_replay(w->engine, delta, lines[i], NULL) == 0;
    }
    OK(repl_meta_delta_apply(delta, NULL, &image, ERR));
    repl_meta_delta_free(delta);
    return image;
}

static void round_trip(rig *r)
{
    repl__buffer snapshot = snapshot_of(r->w->engine, repl_meta_loader_image(r->loader), NULL);
    repl_meta_image *loaded;
    OK(image_of(r->w->engine, &snapshot, r->log.next_offset, &loaded));
    OK(repl_meta_loader_reset(r->loader, loaded, ERR));
    repl_meta_image_release(loaded);
    repl__buffer_release(&snapshot);
}

static void feed_some(rig *r, char (*lines)[LINE_BYTES], int count, const char *opening,
                      const char *closing)
{
    repl__buffer script = repl__buffer_on(r->batches.mem);
    repl__put_format(&script, "%s", opening);
    for (int i = 0; i < count; i++)
        repl__put_format(&script, "%c%s", world_random(r->w, 3) ? ';' : '|', lines[i]);
    repl__put_format(&script, ";%s", closing);
    OK(rig_feed(r, (const char *)script.data));
    repl__buffer_release(&script);
}

/* Follows the number of things in the image from the changes alone. */
static int count_change(void *user, const repl_meta_change *change)
{
    int64_t *counts = user;
    counts[change->kind] +=
        (change->action == REPL_META_ADDED) - (change->action == REPL_META_REMOVED);
    return 0;
}

static int check_counts(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                        const repl_meta_manifest *manifest)
{
    (void)manifest;
    int64_t *counts = user;
    repl_meta_delta_changes(delta, count_change, counts);
    bool agrees = true;
    for (int32_t kind = 0; kind <= REPL_META_UNREGISTER_CONTROLLER; kind++)
        agrees &= kind == REPL_META_PARTITION ||
                  counts[kind] == (int64_t)repl_meta_image_count(image, kind);
    ck_assert(agrees);
    return 0;
}

TEST_LOOP(the_image_does_not_depend_on_cuts_or_round_trips, 25)
{
    rig *r = rig_started(0, NULL);
    r->w->random_state = (uint64_t)_i;
    int64_t counts[REPL_META_UNREGISTER_CONTROLLER + 1] = {0};
    repl_meta_publisher counter = {
        .size = sizeof counter, .name = "counter", .user = counts, .publish = check_counts};
    OK(repl_meta_loader_add(r->loader, &counter, ERR));
    static char lines[RECORDS][LINE_BYTES];
    repl_meta_image *expected = invent_history(r->w, lines);
    for (int done = 0, count; done < RECORDS; done += count) {
        count = 1 + (int)world_random(r->w, _i % 2 ? 4 : 40);
        count = REPL__MIN(count, RECORDS - done);
        uint64_t choice = world_random(r->w, 8);
        if (choice == 0)
            round_trip(r);
        if (choice == 1)
            feed_some(r, lines + done, count, "BEGIN_TRANSACTION", "ABORT_TRANSACTION");
        if (choice == 2)
            feed_some(r, lines + done, count, "NO_OP;BEGIN_TRANSACTION", "END_TRANSACTION");
        else
            feed_some(r, lines + done, count, "NO_OP", "NO_OP");
    }
    expect_same_content(r->w->engine, expected, repl_meta_loader_image(r->loader));
    repl_meta_image_release(expected);
    rig_free(r);
}
