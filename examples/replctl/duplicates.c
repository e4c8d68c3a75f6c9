#include "replctl/duplicates.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "replctl/meta_show.h"

/* Two directories with one id are copies of each other. */
static bool are_siblings(repl_engine *engine, const char *first, const char *second)
{
    repl_identity a = {.size = sizeof a};
    repl_identity b = {.size = sizeof b};
    return !repl_identity_read(engine, first, &a, NULL) &&
           !repl_identity_read(engine, second, &b, NULL) && a.node_id >= 0 &&
           a.node_id == b.node_id && strcmp(a.cluster_id, b.cluster_id) == 0 &&
           memcmp(&a.directory_id, &b.directory_id, sizeof a.directory_id) != 0;
}

/* A future, stray or deleted copy has a word at its end. */
static bool is_served_partition(const char *name)
{
    const char *hyphen = strrchr(name, '-');
    return hyphen && hyphen[1] && !hyphen[1 + strspn(hyphen + 1, "0123456789")];
}

static size_t compare(const char *first, const char *second,
                      void (*report)(void *user, const repl_finding *finding), void *user)
{
    DIR *listing = opendir(second);
    size_t count = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char other[PATH_MAX];
        char path[PATH_MAX];
        char message[PATH_MAX + 80];
        snprintf(other, sizeof other, "%s/%s", first, entry->d_name);
        snprintf(path, sizeof path, "%s/%s", second, entry->d_name);
        if (!is_served_partition(entry->d_name) || !is_directory(path) || !is_directory(other))
            continue;
        snprintf(message, sizeof message,
                 "%s is the same partition, so Kafka will not start; move one of them away", other);
        report(user, &(repl_finding){.size = sizeof(repl_finding),
                                     .severity = REPL_FINDING_DAMAGE,
                                     .position = -1,
                                     .length_bytes = -1,
                                     .first_offset = -1,
                                     .last_offset = -1,
                                     .path = path,
                                     .kind = "duplicate",
                                     .message = message});
        count++;
    }
    if (listing)
        closedir(listing);
    return count;
}

size_t report_duplicates(repl_engine *engine, char *const *paths,
                         void (*report)(void *user, const repl_finding *finding), void *user)
{
    size_t count = 0;
    for (char *const *second = paths; *second; second++) {
        for (char *const *first = paths; first < second; first++) {
            if (is_directory(*second) && is_directory(*first) &&
                are_siblings(engine, *first, *second))
                count += compare(*first, *second, report, user);
        }
    }
    return count;
}
