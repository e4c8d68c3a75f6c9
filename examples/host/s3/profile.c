#include "profile.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MOST_FILE_BYTES (16 << 20)
#define BLANKS " \t\r"

/* The newest comes first. value lies behind the name. */
typedef struct profile_entry {
    struct profile_entry *next;
    const char *value;
    char name[];
} profile_entry;

const char *repl__s3_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length && strchr(BLANKS, text[length - 1]))
        text[--length] = '\0';
    return text;
}

/* The config file has [profile NAME] where the other has [NAME]; [default] does for both. */
static bool is_section_of(char *line, const char *wanted, bool is_config)
{
    line[strcspn(line, "]")] = '\0';
    char *name = trim(line + 1);
    if (is_config && strncmp(name, "profile", 7) == 0 && (name[7] == ' ' || name[7] == '\t'))
        name = trim(name + 7);
    else if (is_config && strcmp(name, "default") != 0)
        return false;
    size_t length = strlen(name);
    if (is_config && length >= 2 && name[0] == '"' && name[length - 1] == '"') {
        name[length - 1] = '\0';
        name++;
    }
    return strcmp(name, wanted) == 0;
}

static int add_entry(s3_profile *profile, char *line, repl_error *err)
{
    char *value = strchr(line, '=');
    if (!value)
        return 0;
    *value++ = '\0';
    const char *name = trim(line);
    /* A comment may follow a value, after a blank. In a command that is left to the shell. */
    for (char *c = value; *c && strcasecmp(name, "credential_process") != 0; c++)
        if (strchr(BLANKS, c[0]) && (c[1] == '#' || c[1] == ';'))
            c[1] = '\0';
    value = trim(value);
    size_t name_bytes = strlen(name) + 1;
    size_t value_bytes = strlen(value) + 1;
    profile_entry *entry = malloc(sizeof *entry + name_bytes + value_bytes);
    if (!entry)
        return host_fail_memory(err);
    memcpy(entry->name, name, name_bytes);
    entry->value = memcpy(entry->name + name_bytes, value, value_bytes);
    entry->next = profile->entries;
    profile->entries = entry;
    return 0;
}

static int parse(s3_profile *profile, char *text, const char *wanted, bool is_config,
                 repl_error *err)
{
    bool is_inside = false;
    size_t indent = SIZE_MAX; /* Of the last setting. Lines that are deeper belong to that. */
    int rc = 0;
    while (!rc && text) {
        char *line = strsep(&text, "\n");
        size_t depth = strspn(line, BLANKS);
        line = trim(line);
        if (*line == '[') {
            is_inside = is_section_of(line, wanted, is_config);
            profile->exists |= is_inside;
            indent = SIZE_MAX;
        } else if (is_inside && *line && *line != '#' && *line != ';' && depth <= indent) {
            indent = depth;
            rc = add_entry(profile, line, err);
        }
    }
    return rc;
}

static int read_file(s3_profile *profile, const char *wanted, bool is_config, repl_error *err)
{
    const char *given =
        repl__s3_variable(is_config ? "AWS_CONFIG_FILE" : "AWS_SHARED_CREDENTIALS_FILE");
    const char *home = repl__s3_variable("HOME");
    if (!given)
        given = is_config ? "~/.aws/config" : "~/.aws/credentials";
    bool is_at_home = strncmp(given, "~/", 2) == 0;
    if (is_at_home && !home)
        return 0;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s%s", is_at_home ? home : "", given + is_at_home);
    char *text = NULL;
    size_t length = 0;
    int failure = repl__host_read_file(path, MOST_FILE_BYTES, &text, &length);
    if (failure)
        return failure == ENOENT || failure == ENOTDIR
                   ? 0
                   : host_fail_os(err, failure, "cannot read %.300s", path);
    int rc = strlen(text) < length
                 ? host_fail(err, REPL_EINVAL, "%.300s has NUL bytes: save it as UTF-8", path)
                 : parse(profile, strncmp(text, "\xef\xbb\xbf", 3) ? text : text + 3, wanted,
                         is_config, err);
    free(text);
    return rc;
}

int repl__s3_profile_read(s3_profile *profile, repl_error *err)
{
    const char *named = repl__s3_variable("AWS_PROFILE");
    const char *wanted = named ? named : "default";
    int rc = read_file(profile, wanted, true, err);
    if (!rc)
        rc = read_file(profile, wanted, false, err);
    if (!rc && named && !profile->exists)
        return host_fail(err, REPL_EINVAL, "AWS_PROFILE names no profile in the shared files");
    return rc;
}

const char *repl__s3_profile_get(const s3_profile *profile, const char *name)
{
    const profile_entry *entry = profile->entries;
    while (entry && strcasecmp(entry->name, name) != 0)
        entry = entry->next;
    return entry && entry->value[0] ? entry->value : NULL;
}

void repl__s3_profile_release(s3_profile *profile)
{
    for (profile_entry *entry; (entry = profile->entries); free(entry))
        profile->entries = entry->next;
}
