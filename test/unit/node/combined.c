#include "combined.h"

#include "protocol/create_topics.h"
#include "protocol/delete_topics.h"

#include <stdio.h>

#define CREATE_VERSION 7
#define DELETE_VERSION 6

int combined_start(site *s)
{
    site_set(s, "process.roles", "broker,controller");
    site_set(s, "controller.listener.names", "controller");
    s->options.cluster_id = "ours";
    char listeners[200];
    (void)snprintf(listeners, sizeof listeners, "PLAINTEXT://%s,CONTROLLER://%s", s->address,
                   s->address);
    site_set(s, "listeners", listeners);
    s->options.flags |= REPL_NODE_LISTENERS;
    s->listener = "PLAINTEXT";
    return site_start(s, REPL_NODE_BROKER, NULL);
}

uint32_t combined_state(const site *s)
{
    uint32_t state = 0;
    (void)repl_node_status(s->node, &state, NULL);
    return state;
}

guest *combined_peer(site *s)
{
    s->listener = "CONTROLLER";
    guest *g = guest_new(s);
    s->listener = "PLAINTEXT";
    return g;
}

int combined_create(guest *g, const char *topic, const char *setting, const char *value)
{
    repl__creatable_config config = {0};
    if (setting)
        config = (repl__creatable_config){repl__span_of(setting), repl__span_of(value)};
    repl__creatable_topic entry = {.name = repl__span_of(topic),
                                   .partition_count = 1,
                                   .replication_factor = 1,
                                   .configs = {&config, setting != NULL}};
    guest_send(g, &repl__create_topics_api, CREATE_VERSION,
               &(repl__create_topics_request){.topics = {&entry, 1}, .timeout_ms = 60000});
    return combined_created(g);
}

int combined_created(guest *g)
{
    repl__create_topics_response response;
    if (!guest_receive(g, &repl__create_topics_api, CREATE_VERSION, &response))
        return NO_ANSWER;
    return response.topics.items->error;
}

int combined_delete(guest *g, const char *topic)
{
    repl__deletable_topic entry = {.name = repl__span_of(topic)};
    repl__delete_topics_response response;
    guest_send(g, &repl__delete_topics_api, DELETE_VERSION,
               &(repl__delete_topics_request){.topics = {&entry, 1}, .timeout_ms = 60000});
    if (!guest_receive(g, &repl__delete_topics_api, DELETE_VERSION, &response))
        return NO_ANSWER;
    return response.topics.items->error;
}

repl__quorum_response_partition combined_quorum(guest *g)
{
    repl__quorum_request_partition partition = {0};
    repl__quorum_request_topic topic = {repl__span_of("__cluster_metadata"), {&partition, 1}};
    repl__quorum_response response = {0};
    guest_call(g, &repl__describe_quorum_api, 2, &(repl__quorum_request){{&topic, 1}}, &response);
    ck_assert_uint_eq(response.topics.count, 1);
    return response.topics.items->partitions.items[0];
}
