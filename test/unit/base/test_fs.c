#include <errno.h>
#include <unistd.h>

#include "base/engine.h"
#include "support/sweep.h"
#include "support/test.h"
#include "support/world.h"

TEST(parent_of_a_path)
{
    static const char *const cases[][2] = {
        {"a", "."}, {"/a", "/"}, {"/", "/"}, {"a/b/", "a"}, {"/a//b", "/a"}};
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        char parent[REPL__PATH_BYTES];
        repl__path_parent(parent, cases[i][0]);
        ck_assert_str_eq(parent, cases[i][1]);
    }
}

TEST_LOOP(replaced_file_is_old_or_new_after_a_power_cut_at_any_call, 20)
{
    for (uint64_t nth = 1, done = 0; !done; nth++) {
        world *w = world_new((uint64_t)_i, 0);
        memfs_put(w->disk, "/d/f", "old", 3);
        memfs_stop_at(w->disk, nth);
        done = !repl__fs_replace_file(&w->engine->env, "/d/f", "newer", 5, ERR);
        memfs_power_cut(w->disk, MEMFS_LOSE_SOME);
        size_t length = 0;
        const uint8_t *bytes = memfs_bytes(w->disk, "/d/f", &length);
        ck_assert((length == 5 && memcmp(bytes, "newer", 5) == 0) ||
                  (!done && length == 3 && memcmp(bytes, "old", 3) == 0));
        world_free(w);
    }
}

TEST(test_disk_loses_what_was_not_synced)
{
    world *w = world_new(1, 0);
    const repl__env *env = &w->engine->env;
    OK(repl__fs_make_dirs(env, "/a/b", ERR));
    OK(repl__fs_write_file(env, "/a/b/unlisted", "x", 1, ERR));
    OK(repl__fs_replace_file(env, "/a/kept", "12", 2, ERR));
    repl__fd fd;
    OK(repl__fd_open(&fd, env, "/a/kept", REPL_OPEN_WRITE, ERR));
    OK(repl__fd_write(&fd, 2, "3", 1, ERR));
    memfs_fail(w->disk, 1, EIO, false);
    FAILS(repl__fd_sync(&fd, ERR), REPL_EIO, "cannot sync /a/kept");
    OK(repl__fd_sync(&fd, ERR));
    OK(repl__fd_write(&fd, 1, "xyz", 3, ERR));
    memfs_power_cut(w->disk, MEMFS_LOSE_ALL);

    size_t length = 0;
    const uint8_t *bytes = memfs_bytes(w->disk, "/a/kept", &length);
    ck_assert(length == 3 && memcmp(bytes, "12", 2) == 0);
    ck_assert(memfs_exists(w->disk, "/a/b") && !memfs_exists(w->disk, "/a/b/unlisted"));
    world_free(w);
}

TEST(full_disk_is_named)
{
    world *w = world_new(1, 0);
    memfs_set_capacity(w->disk, 2);
    FAILS(repl__fs_replace_file(&w->engine->env, "/f", "abc", 3, ERR), REPL_ENOSPC, "No space");
    ck_assert(test_error.position == 2 && !memfs_exists(w->disk, "/f.tmp"));
    world_free(w);
}

TEST(removing_a_tree_does_not_follow_links)
{
    repl_engine *engine = NULL;
    OK(repl_engine_new(NULL, &engine, ERR));
    const repl__env *env = &engine->env;
    const char *root = test_temp_dir();
    const char *outside = test_temp_dir();
    char kept[REPL__PATH_BYTES];
    char path[REPL__PATH_BYTES];
    OK(repl__path(kept, outside, ERR, "kept"));
    OK(repl__fs_write_file(env, kept, "x", 1, ERR));
    OK(repl__path(path, root, ERR, "a/b/"));
    OK(repl__fs_make_dirs(env, path, ERR));
    OK(repl__path(path, root, ERR, "a/link"));
    ck_assert_int_eq(symlink(outside, path), 0);

    OK(repl__fs_remove_tree(env, root, ERR));
    repl_file_info info;
    FAILS(repl__fs_stat(env, root, &info, ERR), REPL_ENOTFOUND, root);
    OK(repl__fs_stat(env, kept, &info, ERR));
    FAILS(repl__fs_make_dirs(env, kept, ERR), REPL_EIO, "Not a directory");
    repl_engine_free(engine);
}

TEST_LOOP(directories_are_durable_even_if_a_call_that_failed_made_them, SWEEP_KINDS)
{
    for (sweep run = {.kind = _i}; sweep_next(&run);) {
        world *w = world_new(1, 0);
        sweep_arm(&run, w);
        int rc = repl__fs_make_dirs(&w->engine->env, "/a/b/c", ERR);
        sweep_mend(&run);
        SWEEP_CHECK(&run, run.fired ? sweep_caused(&run, rc) : !rc);
        OK(repl__fs_make_dirs(&w->engine->env, "/a/b/c", ERR));
        memfs_power_cut(w->disk, MEMFS_LOSE_ALL);
        SWEEP_CHECK(&run, memfs_exists(w->disk, "/a/b/c"));
        world_free(w);
    }
}
