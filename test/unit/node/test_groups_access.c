#include "group_client.h"
#include "protocol/acls.h"
#include "server/authorizer.h"

#define CLIENT "User:ANONYMOUS"

/* The client is a super user for as long as that takes. */
static void grant(repl__acl_operation operation, repl__resource_type type, const char *name)
{
    repl__acl_binding acl = {(int8_t)type,          repl__span_of(name), REPL__PATTERN_PREFIXED,
                             repl__span_of(CLIENT), repl__span_of("*"),  (int8_t)operation,
                             REPL__ACL_ALLOW};
    repl__create_acls_response response;
    site_set(group_site, "super.users", CLIENT);
    guest_call(group_admin, &repl__create_acls_api, 3, &(repl__create_acls_request){{&acl, 1}},
               &response);
    IS(response.results.items->error, 0);
    site_set(group_site, "super.users", "User:other");
}

TEST(a_client_needs_rights_to_the_group_and_to_each_topic)
{
    groups_start();
    IS(client_commit(client_new(""), 0, 4), 0);
    group_site->accept_flags = 0;
    groups_set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
    groups_fail_over();
    client *classic = client_new("");
    client *consumer = client_new("a");
    IS(client_join(classic), KAFKA_GROUP_AUTHORIZATION_FAILED);
    IS(client_heartbeat(classic), KAFKA_GROUP_AUTHORIZATION_FAILED);
    IS(client_sync(classic, NULL, NULL, 0), KAFKA_GROUP_AUTHORIZATION_FAILED);
    IS(client_leave(classic), KAFKA_GROUP_AUTHORIZATION_FAILED);
    IS(client_commit(classic, 0, 5), KAFKA_GROUP_AUTHORIZATION_FAILED);
    IS(client_fetch(classic, 0, false), FETCH_ERROR(KAFKA_GROUP_AUTHORIZATION_FAILED));
    IS(client_beat(consumer), KAFKA_GROUP_AUTHORIZATION_FAILED);
    ck_assert_str_eq(group_state("g"), "none");

    grant(REPL__ACL_READ, REPL__RESOURCE_GROUP, "g");
    ck_assert_str_eq(group_state("g"), "classic Empty");
    IS(group_delete("g"), KAFKA_GROUP_AUTHORIZATION_FAILED);
    IS(client_commit(classic, 0, 5), KAFKA_TOPIC_AUTHORIZATION_FAILED);
    IS(client_fetch(classic, 0, false), FETCH_ERROR(KAFKA_TOPIC_AUTHORIZATION_FAILED));
    IS(client_beat(consumer), KAFKA_TOPIC_AUTHORIZATION_FAILED);
    consumer->regex = "t";
    site_set(group_site, "group.consumer.regex.refresh.interval.ms", "2000");
    IS(client_beat(consumer), 0);
    IS(consumer->owned, 0);

    grant(REPL__ACL_DESCRIBE, REPL__RESOURCE_TOPIC, "t");
    groups_wait(2000);
    IS(client_beat(consumer), 0);
    IS(consumer->owned, ALL_PARTITIONS);
    IS(client_fetch(consumer, 0, false), 4);
    IS(client_commit(consumer, 0, 5), KAFKA_TOPIC_AUTHORIZATION_FAILED);
    groups_finish();
}
