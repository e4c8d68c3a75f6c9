/* Repairs that draw on the metadata log, under faults. test/system/test_repair.py has the cases. */
#include <errno.h>

#include "base/engine.h"
#include "fixture.h"
#include "support/meta_script.h"

#define METADATA DATA "/__cluster_metadata-0"
#define TOPIC_ID DATA "/t-0/partition.metadata"

static world *damaged_world(uint64_t seed)
{
    world *w = world_new(seed, 0);
    write_clean_log(w, 3);
    remove_private_files(w, DATA "/t-0");
    repl__buffer batches = repl__buffer_on(&w->engine->env.mem);
    script_batches(w->engine, &(script_log){.epoch = 1},
                   "FEATURE_LEVEL name=metadata.version feature_level=21|"
                   "REGISTER_BROKER@3 broker_id=4 broker_epoch=1|TOPIC name=t topic_id=#1;"
                   "PARTITION@0 topic_id=#1 partition_id=0 replicas=[4] isr=[4] leader=4",
                   &batches);
    memfs_put(w->disk, METADATA "/00000000000000000000.log", batches.data, batches.length);
    repl__buffer_release(&batches);
    put_text(w, METADATA "/00000000000000000002-0000000001.checkpoint", "cut");
    put_text(w, DATA "/meta.properties", "version=1\ncluster.id=c\nno");
    put_text(w, TOPIC_ID, "");
    return w;
}

TEST(verify_replays_the_metadata_log_with_host_jobs_too)
{
    world *w = damaged_world(1);
    world_restart(w, REPL_ENV_HOST_JOBS);
    repl_verify_summary summary = {.size = sizeof summary};
    OK(repl_verify(w->engine, DATA, NULL, &summary, ERR));
    ck_assert_uint_eq(summary.damaged, 3);
    ck_assert_uint_eq(summary.damage_left, 0);
    world_free(w);
}

/* Allocations that fail, file calls that fail, and power cuts. */
TEST_LOOP(a_repair_from_the_metadata_can_be_interrupted_anywhere, 3)
{
    const repl_verify_options options = {.size = sizeof options, .flags = REPL_REPAIR_APPLY};
    const repl_uuid id = script_id(1);
    char id_text[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&id, id_text);
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        world *w = damaged_world(nth);
        const uint64_t *counter = _i ? &memfs_count(w->disk)->calls : &w->allocations;
        uint64_t before = *counter;
        if (_i == 0)
            w->fail_allocation = before + nth;
        else if (_i == 1)
            memfs_fail(w->disk, nth, EIO, false);
        else
            memfs_stop_at(w->disk, nth);
        (void)repl_repair(w->engine, DATA, &options, NULL, NULL);
        reached = *counter - before >= nth;
        w->fail_allocation = 0;
        world_restart(w, 0);
        memfs_power_cut(w->disk, MEMFS_LOSE_SOME);
        repl_verify_summary summary = {.size = sizeof summary};
        OK(repl_repair(w->engine, DATA, &options, &summary, ERR));
        ck_assert_uint_eq(summary.damage_left, 0);
        ck_assert_str_eq(text_of(w, DATA "/meta.properties"),
                         "version=1\nnode.id=4\ncluster.id=c\n");
        ck_assert_ptr_nonnull(strstr(text_of(w, TOPIC_ID), id_text));
        world_free(w);
    }
}
