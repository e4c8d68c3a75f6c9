#include <stdio.h>

#include "base/engine.h"
#include "support/test.h"
#include "support/world.h"

static const char *value_of(const repl_engine *engine, const char *name)
{
    static char value[256];
    OK(repl_engine_get(engine, name, value, sizeof value, ERR));
    return value;
}

TEST(every_default_is_valid_and_every_name_has_one_row)
{
    world *w = world_new(1, 0);
    for (int id = 0; id < REPL__SETTING_COUNT; id++) {
        const repl__setting_row *row = repl__setting_row_of((repl__setting_id)id);
        ck_assert_msg(!repl__setting_was_set(w->engine, (repl__setting_id)id), "%s", row->name);
        OK(repl_engine_set(w->engine, row->name, repl__setting_default(row), ERR));
        ck_assert_msg(repl__setting_was_set(w->engine, (repl__setting_id)id), "%s", row->name);
        ck_assert_str_eq(value_of(w->engine, row->name), repl__setting_default(row));
    }
    for (const repl__setting_alias *alias = repl__setting_aliases(); alias->name; alias++)
        OK(repl_engine_set(w->engine, alias->name, "1", ERR));
    world_free(w);
}

TEST(bad_setting_names_the_cause_and_changes_nothing)
{
    world *w = world_new(1, 0);
    OK(repl_engine_set(w->engine, "node.id", " 7 ", ERR));
    FAILS(repl_engine_set(w->engine, "node.id", "-1", ERR), REPL_EINVAL, "from 0 to 2147483647");
    FAILS(repl_engine_set(w->engine, "segment.byte", "1", ERR), REPL_ENOTFOUND,
          "did you mean \"segment.bytes\"");
    FAILS(repl_engine_set(w->engine, "cleanup.policy", "keep", ERR), REPL_EINVAL, "compact");
    FAILS(repl_engine_set(w->engine, "min.cleanable.dirty.ratio", "0,5", ERR), REPL_EINVAL, "0,5");
    ck_assert_str_eq(value_of(w->engine, "node.id"), "7");
    char tiny[1];
    FAILS(repl_engine_get(w->engine, "node.id", tiny, sizeof tiny, ERR), REPL_ELIMIT, "2 bytes");
    OK(repl_engine_set(w->engine, "node.id", NULL, ERR));
    ck_assert_str_eq(value_of(w->engine, "node.id"), "0");
    world_free(w);
}

TEST(values_are_taken_in_kafkas_spellings)
{
    world *w = world_new(1, 0);
    OK(repl_engine_set(w->engine, "min.cleanable.dirty.ratio", "1.0E-4", ERR));
    ck_assert_str_eq(value_of(w->engine, "min.cleanable.dirty.ratio"), "0.0001");
    OK(repl_engine_set(w->engine, "log.cleanup.policy", " Compact, delete", ERR));
    ck_assert_int_eq(repl__setting(w->engine, REPL__CLEANUP_POLICY), 3);
    OK(repl_engine_set(w->engine, "cleanup.policy", "", ERR));
    ck_assert_int_eq(repl__setting(w->engine, REPL__CLEANUP_POLICY), 0);
    world_free(w);
}

TEST(finest_unit_wins_in_any_order)
{
    world *w = world_new(1, 0);
    OK(repl_engine_set(w->engine, "log.retention.hours", "2", ERR));
    ck_assert_str_eq(value_of(w->engine, "retention.ms"), "7200000");
    OK(repl_engine_set(w->engine, "log.retention.minutes", "-1", ERR));
    OK(repl_engine_set(w->engine, "log.retention.hours", "3", ERR));
    ck_assert_str_eq(value_of(w->engine, "retention.ms"), "-1");
    world_free(w);
}

TEST(override_hides_the_engines_value_until_unset)
{
    world *w = world_new(1, 0);
    const repl_allocator *mem = &w->engine->env.mem;
    repl__overrides own = {0};
    OK(repl_engine_set(w->engine, "log.segment.bytes", "5000", ERR));
    OK(repl__overrides_set(&own, mem, "segment.bytes", "4000", ERR));
    ck_assert_int_eq(repl__topic_setting(w->engine, &own, REPL__SEGMENT_BYTES), 4000);
    OK(repl__overrides_set(&own, mem, "segment.bytes", NULL, ERR));
    ck_assert_int_eq(repl__topic_setting(w->engine, &own, REPL__SEGMENT_BYTES), 5000);
    FAILS(repl__overrides_set(&own, mem, "node.id", "1", ERR), REPL_ENOTFOUND, "topic setting");
    repl__overrides_release(&own, mem);
    world_free(w);
}

TEST_LOOP(properties_file_may_be_saved_in_any_unicode_form, 3)
{
    static const struct {
        const char *bytes;
        size_t length;
    } files[] = {
        {"\xef\xbb\xbfnode.id=4\r\n", 14},
        {"\xff\xfen\0o\0d\0e\0.\0i\0d\0=\0004\0", 20},
        {"\xfe\xff\0n\0o\0d\0e\0.\0i\0d\0=\0004", 20},
    };
    world *w = world_new(1, 0);
    memfs_put(w->disk, "/server.properties", files[_i].bytes, files[_i].length);
    OK(repl_engine_load_properties(w->engine, "/server.properties", ERR));
    ck_assert_str_eq(value_of(w->engine, "node.id"), "4");
    world_free(w);
}

TEST(properties_file_warns_of_unknown_names_and_fails_on_bad_values)
{
    static const char text[] = "num.network.threads=3\nnode.id=x\n";
    world *w = world_new(1, 0);
    memfs_put(w->disk, "/p", text, sizeof text - 1);
    FAILS(repl_engine_load_properties(w->engine, "/p", ERR), REPL_EINVAL, "/p: line 2: node.id");
    ck_assert_ptr_nonnull(strstr(w->messages, "line 1 is ignored"));
    FAILS(repl_engine_load_properties(w->engine, "/q", ERR), REPL_ENOTFOUND, "cannot open /q");
    world_free(w);
}

static int load_text(world *w, const char *path, const char *text)
{
    memfs_put(w->disk, path, text, strlen(text));
    return repl_engine_load_properties(w->engine, path, ERR);
}

/* It is a broker's by its name, or by a key anywhere in it. */
TEST_LOOP(a_brokers_file_ignores_the_names_of_topic_settings, 3)
{
    static const char *const paths[] = {"/server.properties", "/kafka.conf", "/kafka.conf"};
    static const char *const last_lines[] = {"", "process.roles=broker", "zookeeper.connect=z"};
    char text[256];
    snprintf(text, sizeof text,
             "log.retention.hours=1\nlog.retention.minutes=2\nretention.ms=5\nsegment.bytes=x\n"
             "remote.storage.enable=true\nmin.insync.replicas=2\n%s",
             last_lines[_i]);
    world *w = world_new(1, 0);
    OK(load_text(w, paths[_i], text));
    ck_assert_str_eq(value_of(w->engine, "retention.ms"), "120000");
    ck_assert_str_eq(value_of(w->engine, "remote.storage.enable"), "false");
    ck_assert_str_eq(value_of(w->engine, "min.insync.replicas"), "2");
    ck_assert_ptr_nonnull(strstr(w->messages, "line 3 is ignored, as Kafka ignores it"));
    ck_assert_ptr_nonnull(strstr(w->messages, "its name is log.retention.ms"));
    world_free(w);
}

TEST(another_file_may_not_give_one_setting_two_values)
{
    world *w = world_new(1, 0);
    FAILS(load_text(w, "/p", "node.id=3\nlog.retention.hours=876000\nretention.ms=7200000"),
          REPL_EINVAL, "log.retention.hours=876000 on line 2 and retention.ms=7200000 on line 3");
    ck_assert_str_eq(value_of(w->engine, "node.id"), "0");
    FAILS(load_text(w, "/p", "cleanup.policy=compact\nlog.cleanup.policy=delete"), REPL_EINVAL,
          "different values");
    FAILS(load_text(w, "/server.properties", "repl.peers=::1\nlog.dir=a\nlog.dirs=b"), REPL_EINVAL,
          "different values");
    OK(load_text(w, "/p", "retention.ms=1\nlog.retention.hours=2\nretention.ms = 7200000 "));
    ck_assert_str_eq(value_of(w->engine, "retention.ms"), "7200000");
    world_free(w);
}
