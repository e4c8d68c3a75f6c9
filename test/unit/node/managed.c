#include "managed.h"

#include "protocol/metadata.h"

site *managed_site(rig *r)
{
    site *s = site_new(r, 1);
    OK(combined_start(s));
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "t"));
    return s;
}

int manage(site *s, const repl_admin_request *request)
{
    repl_admin *admin = NULL;
    int rc = repl_admin_start(s->node, request, &admin, ERR);
    net_run(s->rig->n);
    if (!rc)
        rc = repl_admin_status(admin, ERR);
    repl_admin_free(admin);
    return rc;
}

const char *managed_setting(const site *s, const char *topic, const char *name)
{
    static char value[64];
    OK(repl_node_get_setting(s->node, topic, name, value, sizeof value, ERR));
    return value;
}

int64_t managed_offset(const site *s)
{
    repl_meta_provenance provenance = {.size = sizeof provenance};
    OK(repl_meta_image_provenance(repl_node_image(s->node), &provenance));
    return provenance.offset;
}

int guest_alter(guest *g, int kind, const char *resource, const char *name, const char *value)
{
    repl__alterable_config change = {.name = repl__span_of(name), .operation = REPL__CONFIG_DELETE};
    if (value)
        change = (repl__alterable_config){change.name, REPL__CONFIG_SET, repl__span_of(value)};
    repl__alterable_resource entry = {(int8_t)kind, repl__span_of(resource), {&change, 1}};
    repl__alter_configs_response response;
    guest_call(g, &repl__incremental_alter_configs_api, 1,
               &(repl__alter_configs_request){.resources = {&entry, 1}}, &response);
    return response.resources.items->error;
}

repl__describe_configs_result guest_describe(guest *g, int kind, const char *resource,
                                             const char *name)
{
    repl__span key = repl__span_of(name ? name : "");
    repl__describe_configs_resource entry = {
        (int8_t)kind, repl__span_of(resource), {&key, name != NULL}};
    repl__describe_configs_response response;
    guest_call(
        g, &repl__describe_configs_api, 4,
        &(repl__describe_configs_request){.resources = {&entry, 1}, .include_synonyms = true},
        &response);
    return response.results.items[0];
}

repl__metadata_topic guest_use(guest *g, const char *topic)
{
    repl__metadata_request_topic entry = {.name = repl__span_of(topic)};
    repl__metadata_request request = {
        .topics = {&entry, 1}, .allow_auto_creation = true, .include_topic_operations = true};
    repl__metadata_response response;
    guest_call(g, &repl__metadata_api, 13, &request, &response);
    return response.topics.items[0];
}
