#include "replctl/operator.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static void print_message(void *user, int32_t level, const char *text)
{
    if (level > REPL_LEVEL_WARNING)
        return;
    progress_clear(user);
    print_line(stderr, "replctl: %s", text);
}

static void give_to_directory_owner(int fd, const char *path)
{
    char copy[PATH_MAX];
    struct stat dir;
    snprintf(copy, sizeof copy, "%s", path);
    if (stat(dirname(copy), &dir) == 0 && dir.st_uid != 0 &&
        fchown(fd, dir.st_uid, dir.st_gid) != 0)
        print_line(stderr, "replctl: %s still belongs to root", path);
}

static int open_as_root(void *user, const char *path, uint32_t flags, int64_t *file)
{
    const repl_fs *posix = repl_fs_posix();
    if (flags & REPL_OPEN_CREATE) {
        int error = posix->open_file(user, path, flags | REPL_OPEN_EXCLUSIVE, file);
        if (!error)
            give_to_directory_owner(posix->descriptor(user, *file), path);
        if (error != EEXIST)
            return error;
    }
    return posix->open_file(user, path, flags, file);
}

static repl_env operator_env(progress_bar *bar, repl_fs *fs)
{
    *fs = *repl_fs_posix();
    if (geteuid() == 0)
        fs->open_file = open_as_root;
    return (repl_env){.size = sizeof(repl_env), .fs = fs, .user = bar, .message = print_message};
}

int operator_engine(progress_bar *bar, repl_engine **out, repl_error *err)
{
    repl_fs fs;
    repl_env env = operator_env(bar, &fs);
    return repl_engine_new(&env, out, err);
}

int operator_host(progress_bar *bar, const char *settings, repl_host **out, repl_error *err)
{
    repl_fs fs;
    repl_env env = operator_env(bar, &fs);
    repl_host_options options = {.size = sizeof options, .settings = settings, .env = &env};
    return repl_host_new(&options, out, err);
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
