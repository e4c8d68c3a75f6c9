/* The text that librepl-host parses. Input: a byte that picks the parser, then the text. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/harness.h"
#include "host/s3/credentials.h"
#include "host/s3/profile.h"
#include "host/tls/key_stores.h"
#include "host/tls/mapping.h"

/* The rules, and after a newline a subject. */
static void map_subject(char *text)
{
    const char *rules = strsep(&text, "\n");
    repl__mapping *mapping = NULL;
    char *name = NULL;
    if (!repl__mapping_new(rules, &mapping, ERR) && text &&
        !repl__mapping_apply(mapping, text, &name, ERR))
        REQUIRE(name);
    free(name);
    repl__mapping_free(mapping);
}

static void read_pem(char *text)
{
    repl__store_source source = {
        .setting = "text", .text = text, .store_password = "", .key_password = ""};
    repl__key_store store = {0};
    REQUIRE(!repl__openssl_load(ERR));
    int rc = repl__key_store_read(&store, &source, ERR);
    REQUIRE(!rc || rc == REPL_EINVAL);
    repl__key_store_release(&store);
}

static void read_keys(char *text)
{
    s3_credentials keys = {0};
    if (!repl__s3_credentials_parse(&keys, text, "text", ERR))
        REQUIRE(keys.access_key[0] && !strpbrk(keys.session_token, " \r\n"));
}

static void read_profile(char *text)
{
    int fd = memfd_create("profile", 0);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    REQUIRE(write(fd, text, strlen(text)) >= 0 && !setenv("AWS_CONFIG_FILE", path, 1) &&
            !setenv("AWS_SHARED_CREDENTIALS_FILE", path, 1) && !unsetenv("AWS_PROFILE"));
    s3_profile profile = {0};
    REQUIRE(!repl__s3_profile_read(&profile, ERR));
    const char *region = repl__s3_profile_get(&profile, "region");
    REQUIRE(!region || strstr(text, region));
    repl__s3_profile_release(&profile);
    close(fd);
}

static const struct {
    void (*parse)(char *text);
    const char *seed;
} parsers[] = {
    {map_subject, "RULE:^CN=(.*?),O=(a\\/b)$/$1@$23\\$/L, DEFAULT\nCN=x,O=a/b"},
    {read_pem,
     "-----BEGIN CERTIFICATE----- MIIB AA== -----END CERTIFICATE-----\n"
     "-----BEGIN EC PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n-----END EC PRIVATE KEY-----"},
    {read_keys,
     "{\"a\":[{}],\"AccessKeyId\":\"k\\u0041\",\"SecretAccessKey\":\"s\\/\",\"Token\":\"t\","
     "\"Expiration\":\"2999-01-01T00:00:00.5+01:00\"}"},
    {read_profile, "[profile \"default\"]\r\nregion = a ; b\ns3 =\n  region = c\n[default]\n# d"},
};

void fuzz_input(world *w, repl__cursor in)
{
    size_t parser = (uint8_t)repl__take_i8(&in) % REPL__COUNT(parsers);
    if (!repl__cursor_left(&in))
        return;
    char *text = repl__strndup(&w->engine->env.mem, (const char *)in.at, repl__cursor_left(&in));
    parsers[parser].parse(text);
    fuzz_free(w, text);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    for (size_t i = 0; i < REPL__COUNT(parsers); i++) {
        repl__put_format(&seed, "%c%s", (int)i, parsers[i].seed);
        fuzz_seed(&seed);
    }
}
