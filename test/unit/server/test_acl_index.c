/* The index of ACLs, against a reading of Kafka's rules that looks at every ACL. */
#include <stdio.h>

#include "server/acls.h"
#include "support/meta_script.h"
#include "support/test.h"
#include "support/world.h"

#define PICK(w, list) (list)[world_random(w, REPL__COUNT(list))]

static const char *const names[] = {"a", "ab", "aba", "abb", "abab", "b", "ba", "*", "abc"};
static const char *const principals[] = {"User:x", "User:y", "User:*", "Group:x"};
static const char *const hosts[] = {"*", "*", "10.0.0.1", "10.0.0.2"};
static const int operations[] = {REPL__ACL_ALL,           REPL__ACL_READ,
                                 REPL__ACL_DESCRIBE,      REPL__ACL_CREATE,
                                 REPL__ACL_ALTER_CONFIGS, REPL__ACL_DESCRIBE_CONFIGS};

static repl__acl_verdict verdict_of(const repl__acl_record *acl, const repl__action *action)
{
    const char *name = action->resource_name.data;
    const char *pattern = acl->resource_name.data;
    bool applies = acl->pattern_type == REPL__PATTERN_PREFIXED
                       ? !strncmp(name, pattern, strlen(pattern))
                       : !strcmp(name, pattern) || !strcmp(pattern, "*");
    if (!applies || acl->resource_type != (int8_t)action->resource_type)
        return REPL__ACL_NONE_FOUND;
    bool allows = acl->permission_type == REPL__ACL_ALLOW;
    int wanted = (int)action->operation;
    bool is_implied =
        (wanted == REPL__ACL_DESCRIBE && acl->operation == REPL__ACL_READ) ||
        (wanted == REPL__ACL_DESCRIBE_CONFIGS && acl->operation == REPL__ACL_ALTER_CONFIGS);
    if ((!repl__span_is(acl->principal, "User:x") && !repl__span_is(acl->principal, "User:*")) ||
        repl__span_is(acl->host, "10.0.0.2") ||
        !(acl->operation == REPL__ACL_ALL || acl->operation == wanted || (allows && is_implied)))
        return REPL__ACL_NONE_APPLIES;
    return allows ? REPL__ACL_ALLOWED : REPL__ACL_DENIED;
}

static void compare_verdicts(const repl__map *index, const repl_meta_image *image)
{
    repl__acl_subject subject = {repl__span_of("User:x"), repl__ip_parse(repl__span_of("10.0.0.1")),
                                 false};
    const repl__map *all = &image->state.entries.sections[REPL__ACLS];
    for (size_t n = 0; n < REPL__COUNT(names); n++) {
        for (size_t o = 1; o < REPL__COUNT(operations); o++) {
            repl__action action = {(repl__acl_operation)operations[o], REPL__RESOURCE_TOPIC,
                                   repl__span_of(names[n])};
            repl__acl_verdict expected = REPL__ACL_NONE_FOUND;
            const repl_meta_record *entry;
            for (size_t i = 0; (entry = repl__map_at(all, i)); i++)
                expected = REPL__MAX(expected, verdict_of(entry->body, &action));
            if (repl__acl_judge(index, &subject, &action) != expected)
                ck_abort_msg("operation %d on %s should get verdict %d", operations[o], names[n],
                             expected);
        }
    }
}

static void advance(world *w, repl__map *index, repl_meta_image **image, const char *script)
{
    repl_meta_image *next = script_image(w->engine, *image, script);
    OK(repl__acl_index_update(index, &w->engine->env.mem, *image, next));
    repl_meta_image_release(*image);
    *image = next;
}

TEST_LOOP(the_index_agrees_with_a_scan_while_acls_come_and_go, 8)
{
    world *w = world_new((uint64_t)_i + 1, 0);
    repl__map index = repl__acl_index_new();
    repl_meta_image *image = NULL;
    bool exists[16] = {false};
    for (int step = 0; step < 200; step++) {
        char script[256];
        int id = (int)world_random(w, 4 + (uint64_t)_i);
        (void)snprintf(script, sizeof script, "REMOVE_ACCESS_CONTROL_ENTRY id=#%d", id + 1);
        if ((exists[id] = !exists[id]))
            (void)snprintf(
                script, sizeof script,
                "ACCESS_CONTROL_ENTRY id=#%d resource_type=%d resource_name='%s pattern_type=%d "
                "principal='%s host='%s operation=%d permission_type=%d",
                id + 1, world_random(w, 5) ? 2 : 3, PICK(w, names), 3 + (int)world_random(w, 2),
                PICK(w, principals), PICK(w, hosts), PICK(w, operations),
                world_random(w, 3) ? 3 : 2);
        advance(w, &index, &image, script);
        compare_verdicts(&index, image);
    }
    repl__map_release(&index, &w->engine->env.mem);
    repl_meta_image_release(image);
    world_free(w);
}

static const struct {
    const char *host, *client;
    bool matches;
} host_cases[] = {
    {"10.0.0.1", "::ffff:10.0.0.1", true}, {"10.0.0.1", "10.0.0.10", false},
    {"0:0:0:0:0:0:0:1", "::1", true},      {"::1", "::1", false},
    {"10.0.0.0/9", "10.127.3.4", true},    {"10.0.0.0/9", "10.128.0.0", false},
    {"0.0.0.0/0", "::1", false},           {"2001:db8::/32", "2001:db8:1::7", true},
    {"10.0.0.1/33", "10.0.0.1", false},    {"0.0.0.0", "a.name", false},
};

TEST_LOOP(a_host_is_an_address_as_java_writes_it_or_a_network, REPL__COUNT(host_cases))
{
    world *w = world_new(1, 0);
    repl__map index = repl__acl_index_new();
    repl_meta_image *image = NULL;
    char script[256];
    (void)snprintf(script, sizeof script,
                   "ACCESS_CONTROL_ENTRY id=#1 resource_type=2 resource_name=t pattern_type=3 "
                   "principal='User:x host='%s operation=3 permission_type=3",
                   host_cases[_i].host);
    advance(w, &index, &image, script);
    repl__acl_subject subject = {repl__span_of("User:x"),
                                 repl__ip_parse(repl__span_of(host_cases[_i].client)), false};
    repl__action read = {REPL__ACL_READ, REPL__RESOURCE_TOPIC, repl__span_of("t")};
    ck_assert_int_eq(repl__acl_judge(&index, &subject, &read) == REPL__ACL_ALLOWED,
                     host_cases[_i].matches);
    repl__map_release(&index, &w->engine->env.mem);
    repl_meta_image_release(image);
    world_free(w);
}
