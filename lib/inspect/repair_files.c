/* Mends single files, as soon as a finding about one has been reported. What a file held is kept
 * beside it, under a name that neither Kafka nor librepl reads. */
#include "inspect/verifier.h"

void repl__repair_announce_kept(repl__verifier *verifier, const char *path)
{
    if (!verifier->options.kept)
        return;
    repl__callback_begin(verifier->engine);
    verifier->options.kept(verifier->options.user, path);
    repl__callback_end(verifier->engine);
}

static int free_kept_path(const repl__verifier *verifier, const char *dir, const char *path,
                          char *kept, repl_error *err)
{
    for (unsigned number = 1;; number++) {
        repl_file_info info = {.size = sizeof info};
        int rc = repl__path(kept, dir, err, REPL__KEPT_PREFIX "file.%.200s.%u",
                            repl__path_name(path), number);
        if (!rc)
            rc = repl__fs_stat(verifier->env, kept, &info, err);
        if (rc)
            return rc == REPL_ENOTFOUND ? 0 : rc;
    }
}

int repl__repair_set_aside(repl__verifier *verifier, const char *path, repl_error *err)
{
    if (!verifier->repair)
        return 0;
    char dir[REPL__PATH_BYTES];
    char kept[REPL__PATH_BYTES];
    repl__path_parent(dir, path);
    int rc = free_kept_path(verifier, dir, path, kept, err);
    if (!rc)
        rc = repl__fs_rename(verifier->env, path, kept, err);
    if (!rc)
        rc = repl__fs_sync_dir(verifier->env, dir, err);
    if (!rc)
        repl__repair_announce_kept(verifier, kept);
    return rc;
}

int repl__repair_rewrite(repl__verifier *verifier, const char *path, const repl__buffer *old_text,
                         const repl__buffer *new_text, repl_error *err)
{
    if (!verifier->repair)
        return 0;
    char dir[REPL__PATH_BYTES];
    char kept[REPL__PATH_BYTES];
    repl__path_parent(dir, path);
    int rc = new_text->failed ? repl__fail_memory(err) : 0;
    if (!rc && old_text->length && !(rc = free_kept_path(verifier, dir, path, kept, err)) &&
        !(rc = repl__fs_replace_file(verifier->env, kept, old_text->data, old_text->length, err)))
        repl__repair_announce_kept(verifier, kept);
    return rc ? rc
              : repl__fs_replace_file(verifier->env, path, new_text->data, new_text->length, err);
}
