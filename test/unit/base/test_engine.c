#include <errno.h>

#include "base/engine.h"
#include "base/kafka_errors.h"
#include "support/test.h"
#include "support/world.h"

TEST(defaults_need_no_env)
{
    repl_engine *engine = NULL;
    OK(repl_engine_new(NULL, &engine, NULL));
    ck_assert_int_eq(repl_engine_timeout_ms(engine), -1);
    ck_assert_int_gt(repl__wall_ms(engine), 1600000000000);
    OK(repl_engine_tick(engine, ERR));
    repl_engine_free(engine);
    repl_engine_free(NULL);
}

TEST(env_from_a_newer_header_is_taken_if_its_new_fields_are_zero)
{
    struct {
        repl_env env;
        uint64_t later;
    } newer = {.env.size = sizeof newer};
    repl_engine *engine = NULL;
    OK(repl_engine_new(&newer.env, &engine, ERR));
    repl_engine_free(engine);
    newer.later = 1;
    FAILS(repl_engine_new(&newer.env, &engine, ERR), REPL_EUNSUPPORTED, "repl_env");
    ck_assert_ptr_null(engine);
}

TEST(incomplete_env_is_refused)
{
    repl_engine *engine = NULL;
    repl_env env = {0};
    FAILS(repl_engine_new(&env, &engine, ERR), REPL_EINVAL, "repl_env.size is 0");
    env = (repl_env){.size = sizeof env, .flags = 64};
    FAILS(repl_engine_new(&env, &engine, ERR), REPL_EINVAL, "unknown flag");
    repl_fs fs = *repl_fs_posix();
    fs.sync_dir = NULL;
    env = (repl_env){.size = sizeof env, .fs = &fs};
    FAILS(repl_engine_new(&env, &engine, ERR), REPL_EINVAL, "lacks a required hook");
}

TEST(result_struct_is_written_no_further_than_its_size)
{
    uint32_t local[3] = {sizeof local, 7, 8};
    uint32_t older[3] = {8, 0, 99};
    OK(repl__struct_out(older, local, sizeof local, ERR));
    ck_assert(older[0] == 8 && older[1] == 7 && older[2] == 99);
    uint32_t newer[4] = {sizeof newer, 0, 0, 99};
    OK(repl__struct_out(newer, local, sizeof local, ERR));
    ck_assert(newer[0] == sizeof local && newer[2] == 8 && newer[3] == 99);
}

TEST(zeroed_error_is_filled)
{
    repl_error err = {0};
    repl_env env = {0};
    repl_engine *engine = NULL;
    ck_assert_int_eq(repl_engine_new(&env, &engine, &err), REPL_EINVAL);
    ck_assert_int_eq(err.code, REPL_EINVAL);
    ck_assert_str_eq(err.message, "repl_env.size is 0; set it to sizeof(repl_env)");
}

TEST(default_file_hooks_fit_the_struct_of_release_1_0)
{
    ck_assert_uint_eq(repl_fs_posix()->size, offsetof(repl_fs, open_limit) + sizeof(void *));
}

TEST(error_names_place_and_cause)
{
    FAILS(repl__fail_at(ERR, REPL_ECORRUPT, "/d/0.log", 61, 7, "bad %s", "CRC"), REPL_ECORRUPT, "");
    ck_assert_str_eq(test_error.message, "/d/0.log, position 61, offset 7: bad CRC");
    ck_assert(test_error.position == 61 && test_error.offset == 7);
    FAILS(repl__fail_os(ERR, ENOSPC, "write", "/d"), REPL_ENOSPC, "cannot write /d: No space");
    ck_assert(test_error.os_errno == ENOSPC && test_error.offset == -1);
    ck_assert_str_eq(repl_strerror(REPL_ELOCKED), "directory is locked");
    ck_assert_str_eq(repl_strerror(INT32_MIN), "unknown error");
    ck_assert_str_eq(repl__kafka_error_name(74), "FENCED_LEADER_EPOCH");
}

TEST(long_path_does_not_crowd_out_the_cause)
{
    char path[3000];
    memset(path, 'x', sizeof path);
    memcpy(path + sizeof path - 7, "/0.log", 7);
    FAILS(repl__fail_at(ERR, REPL_EIO, path, -1, -1, "the cause"), REPL_EIO, "/0.log: the cause");
}

TEST(messages_carry_no_terminal_controls)
{
    world *w = world_new(1, 0);
    repl__say(w->engine, REPL_LEVEL_INFO, "%s", "a\x1b[2J\n\xc2\x9b\xc3\xa9");
    ck_assert_str_eq(w->messages, "a\\x1b[2J\\x0a\\x9b\xc3\xa9\n");
    world_free(w);
}

static void reenter(void *user, int32_t level, const char *text)
{
    (void)level;
    (void)text;
    FAILS(repl_engine_tick(*(repl_engine **)user, ERR), REPL_EMISUSE, "inside a callback");
}

TEST(reentry_from_a_callback_is_refused)
{
    repl_engine *engine = NULL;
    repl_env env = {.size = sizeof env, .user = &engine, .message = reenter};
    OK(repl_engine_new(&env, &engine, ERR));
    repl__say(engine, REPL_LEVEL_INFO, "news");
    ck_assert_int_eq(test_error.code, REPL_EMISUSE);
    OK(repl_engine_tick(engine, ERR));
    repl_engine_free(engine);
}
