/* A survey asks one broker for topics' settings and for ACLs, and each broker for the groups that
 * it coordinates and their offsets. These are requests that any client may make. What goes
 * unanswered keeps the value that it had. */
#include "base/kafka_errors.h"
#include "node/mirror/mirror.h"
#include "protocol/describe_configs.h"
#include "protocol/group_offsets.h"
#include "protocol/listings.h"

/* A survey's age adds to that of the upload that takes it. */
#define SURVEYS_PER_UPLOAD 4
#define WITHOUT_NOTES_MS 10000
#define TIMEOUT_MS 5000
#define RETRY_MS 50
/* Kafka answers with every setting of a topic, so a large cluster's topics take turns. */
#define TOPICS_PER_SURVEY 250
#define GROUPS_PER_REQUEST 100
#define MANY_GROUPS_SINCE 8
#define ALL_OFFSETS_SINCE 2
#define NAMED_TOPICS_UNTIL 9
#define SET_ON_TOPIC 1 /* A setting's source. */

static repl_engine *engine_of(const repl__mirror *self)
{
    return repl__mirror_node(self)->engine;
}

static void finish(repl__mirror *self)
{
    repl__survey *survey = &self->survey;
    repl_engine *engine = engine_of(self);
    repl_error cause = REPL__ERROR_INIT;
    bool takes_notes = repl__mirror_takes_notes(self);
    int rc = takes_notes ? repl__mirror_write_notes(self, &cause) : 0;
    if (rc && rc != REPL_EAGAIN)
        repl__node_warn(repl__mirror_node(self), cause.message);
    if (!rc && survey->has_all_groups)
        survey->complete_ms = survey->began_ms;
    if (survey->hides_groups && !survey->hid_groups_before)
        repl__say(engine, REPL_LEVEL_WARNING,
                  "some groups' offsets are not copied: the mirror's user may not describe them");
    survey->hid_groups_before = survey->hides_groups;
    REPL__LIST_EACH (link, &self->topics)
        REPL__OWNER(link, repl__source_topic, link)->has_configs = false;
    repl__arena_reset(&survey->arena);
    int64_t period_ms = takes_notes
                            ? repl__setting(engine, REPL__TAIL_INTERVAL_MS) / SURVEYS_PER_UPLOAD
                            : WITHOUT_NOTES_MS;
    /* The first notes wait only for the tier's own to be read, unless the store is down. */
    survey->postponements = rc == REPL_EAGAIN ? survey->postponements + 1 : 0;
    if (survey->postponements)
        period_ms = REPL__MIN(period_ms, (int64_t)survey->postponements * RETRY_MS);
    repl__timer_start(engine, &survey->timer, survey->is_wanted ? 0 : REPL__MAX(period_ms, 1));
    if (self->stop_timer.armed && !survey->is_wanted && !survey->postponements)
        repl__timer_start(engine, &self->stop_timer, 0);
}

static void call_ended(repl__mirror *self)
{
    if (!--self->survey.calls_out)
        finish(self);
}

static void submit(repl__mirror *self, repl__client *client, repl__call *call)
{
    self->survey.calls_out++;
    call->timeout_ms = TIMEOUT_MS;
    repl__client_submit(client, call);
}

static repl__span keep(repl__mirror *self, repl__span text)
{
    return repl__arena_keep(&self->survey.arena, text);
}

static int write_configs(repl__call *call, repl_output *out, repl_error *err)
{
    repl__mirror *self = REPL__OWNER(call, repl__mirror, survey.configs);
    repl__describe_configs_request request = {0};
    size_t count = self->topics_by_name.count;
    request.resources.items =
        repl__arena_alloc(repl__call_arena(call), count, sizeof *request.resources.items);
    if (!request.resources.items)
        return repl__fail_memory(err);
    repl__link asked;
    repl__list_init(&asked);
    REPL__LIST_EACH (link, &self->topics) {
        const repl__source_topic *topic = REPL__OWNER(link, repl__source_topic, link);
        bool is_new = topic->policy == REPL__SOURCE_POLICY_UNKNOWN && !topic->hides_configs;
        if (!repl__source_topic_is_live(self, topic) ||
            request.resources.count >= (size_t)TOPICS_PER_SURVEY * (is_new ? 4 : 1))
            continue;
        request.resources.items[request.resources.count++] = (repl__describe_configs_resource){
            .kind = REPL_META_RESOURCE_TOPIC, .name = repl__span_of(topic->name)};
        repl__list_append(&asked, link);
    }
    for (repl__link *link; (link = repl__list_pop(&asked));)
        repl__list_append(&self->topics, link);
    return repl__call_encode(call, &request, out, err);
}

static void hide_configs(const repl__mirror *self, repl__source_topic *topic, const char *cause)
{
    if (!topic->hides_configs)
        repl__say(engine_of(self), REPL_LEVEL_WARNING,
                  "the settings of topic %s are not copied, and as it may be compacted, the "
                  "mirror's retention spares it: %s",
                  topic->name, cause);
    topic->hides_configs = true;
}

/* Of a broker's defaults only compaction is taken, since the records mean nothing without it. */
static void take_configs(repl__mirror *self, repl__source_topic *topic,
                         const repl__describe_configs_result *result)
{
    repl__noted_configs *configs = &topic->configs;
    *configs = (repl__noted_configs){
        repl__arena_alloc(&self->survey.arena, result->entries.count, sizeof *configs->items), 0};
    bool compacts = false;
    for (size_t i = 0; configs->items && i < result->entries.count; i++) {
        const repl__describe_configs_entry *entry = &result->entries.items[i];
        bool is_policy = repl__span_is(entry->name, "cleanup.policy");
        repl__span item;
        for (repl__span rest = entry->value;
             is_policy && rest.data && repl__next_item(&rest, &item);)
            compacts |= repl__span_is(item, "compact");
        if (entry->value.data && (entry->source == SET_ON_TOPIC || (is_policy && compacts)))
            configs->items[configs->count++] =
                (repl__noted_config){keep(self, entry->name), keep(self, entry->value)};
    }
    if (self->survey.arena.failed)
        return;
    repl__sort(configs->items, configs->count, sizeof *configs->items, repl__noted_config_order);
    topic->has_configs = true;
    topic->hides_configs = false;
    (void)repl__mirror_set_policy(self, topic,
                                  compacts ? REPL__SOURCE_COMPACTS : REPL__SOURCE_DELETES, NULL);
}

static void configs_answered(repl__call *call, const void *response, const repl_error *failure)
{
    repl__mirror *self = REPL__OWNER(call, repl__mirror, survey.configs);
    const repl__describe_configs_response *answer = response;
    if (failure && failure->code == REPL_EUNSUPPORTED)
        REPL__LIST_EACH (link, &self->topics)
            hide_configs(self, REPL__OWNER(link, repl__source_topic, link), failure->message);
    for (size_t i = 0; answer && i < answer->results.count; i++) {
        const repl__describe_configs_result *result = &answer->results.items[i];
        repl__source_topic *topic = repl__source_topic_named(self, result->name);
        if (!topic || !repl__source_topic_is_live(self, topic))
            continue;
        if (!result->error)
            take_configs(self, topic, result);
        else if (result->error != KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
            hide_configs(self, topic, repl__kafka_error_name(result->error));
    }
    call_ended(self);
}

static int write_acls(repl__call *call, repl_output *out, repl_error *err)
{
    const repl__acl_filter any = {.resource_type = REPL__ACL_ANY,
                                  .pattern_type = REPL__ACL_ANY,
                                  .operation = REPL__ACL_ANY,
                                  .permission = REPL__ACL_ANY};
    return repl__call_encode(call, &any, out, err);
}

static void take_acls(repl__mirror *self, const repl__describe_acls_response *answer)
{
    repl__noted_acls *acls = &self->survey.found_acls;
    size_t count = 0;
    for (size_t i = 0; i < answer->resources.count; i++)
        count += answer->resources.items[i].acls.count;
    *acls =
        (repl__noted_acls){repl__arena_alloc(&self->survey.arena, count, sizeof *acls->items), 0};
    for (size_t i = 0; acls->items && i < answer->resources.count; i++) {
        const repl__acl_resource *resource = &answer->resources.items[i];
        repl__span name = keep(self, resource->resource_name);
        for (size_t k = 0; k < resource->acls.count; k++) {
            const repl__described_acl *acl = &resource->acls.items[k];
            acls->items[acls->count++] =
                (repl__acl_binding){resource->resource_type, name,
                                    resource->pattern_type,  keep(self, acl->principal),
                                    keep(self, acl->host),   acl->operation,
                                    acl->permission};
        }
    }
    self->survey.has_acls = !self->survey.arena.failed;
    if (self->survey.has_acls)
        repl__sort(acls->items, acls->count, sizeof *acls->items, repl__noted_acl_order);
}

static void acls_answered(repl__call *call, const void *response, const repl_error *failure)
{
    repl__mirror *self = REPL__OWNER(call, repl__mirror, survey.acls);
    const repl__describe_acls_response *answer = response;
    bool is_refused = answer ? answer->error && answer->error != KAFKA_SECURITY_DISABLED
                             : failure->code == REPL_EUNSUPPORTED;
    if (answer && !is_refused)
        take_acls(self, answer);
    if (is_refused && !self->survey.hides_acls)
        repl__say(engine_of(self), REPL_LEVEL_WARNING,
                  "ACLs are not copied, and some groups may be hidden; the mirror's user needs "
                  "DESCRIBE on the cluster: %s",
                  answer ? repl__kafka_error_name(answer->error) : failure->message);
    if (answer || is_refused)
        self->survey.hides_acls = is_refused;
    call_ended(self);
}

static void take_group(repl__mirror *self, repl__span group, int16_t error,
                       const repl__offset_fetch_answer_topic_array *topics)
{
    repl__survey *survey = &self->survey;
    survey->hides_groups |= error == KAFKA_GROUP_AUTHORIZATION_FAILED;
    survey->has_all_groups &=
        !error || error == KAFKA_GROUP_AUTHORIZATION_FAILED || error == KAFKA_GROUP_ID_NOT_FOUND;
    for (size_t i = 0; !error && i < topics->count; i++) {
        const repl__offset_fetch_answer_topic *entry = &topics->items[i];
        const repl__source_topic *topic = repl__source_topic_named(self, entry->name);
        if (!topic || !repl__source_topic_is_live(self, topic))
            continue;
        if (repl__grow(&engine_of(self)->env.mem, &survey->offsets, &survey->offset_capacity,
                       survey->offset_count + entry->partitions.count, sizeof *survey->offsets)) {
            survey->has_all_groups = false;
            return;
        }
        for (size_t k = 0; k < entry->partitions.count; k++) {
            const repl__offset_fetch_answer *found = &entry->partitions.items[k];
            if (!found->error && found->offset >= 0)
                survey->offsets[survey->offset_count++] =
                    (repl__noted_offset){.group = group,
                                         .topic_id = topic->id,
                                         .partition = found->index,
                                         .offset = found->offset,
                                         .metadata = keep(self, found->metadata)};
        }
    }
}

static int write_offsets(repl__call *call, repl_output *out, repl_error *err)
{
    repl__group_survey *broker = REPL__OWNER(call, repl__group_survey, call);
    size_t count = REPL__MIN(broker->groups.count - broker->asked_from,
                             call->version < MANY_GROUPS_SINCE ? 1U : GROUPS_PER_REQUEST);
    repl__offset_fetch_request request = {.group_id = broker->groups.items[broker->asked_from]};
    if (!REPL__ARRAY_ALLOC(repl__call_arena(call), request.groups, count))
        return repl__fail_memory(err);
    for (size_t i = 0; i < count; i++)
        request.groups.items[i] = (repl__offset_fetch_group){
            .group_id = broker->groups.items[broker->asked_from + i], .member_epoch = -1};
    broker->asked_end = broker->asked_from + count;
    return repl__call_encode(call, &request, out, err);
}

static void offsets_answered(repl__call *call, const void *response, const repl_error *failure);

static void ask_offsets(repl__group_survey *broker)
{
    broker->asked_from = broker->asked_end;
    if (broker->asked_from >= broker->groups.count)
        return;
    broker->call = (repl__call){.api = &repl__offset_fetch_api,
                                .min_version = ALL_OFFSETS_SINCE,
                                .max_version = NAMED_TOPICS_UNTIL,
                                .write = write_offsets,
                                .done = offsets_answered};
    submit(broker->mirror, broker->client, &broker->call);
}

static void offsets_answered(repl__call *call, const void *response, const repl_error *failure)
{
    repl__group_survey *broker = REPL__OWNER(call, repl__group_survey, call);
    repl__mirror *self = broker->mirror;
    const repl__offset_fetch_response *answer = response;
    if (answer && call->version < MANY_GROUPS_SINCE)
        take_group(self, broker->groups.items[broker->asked_from], answer->error, &answer->topics);
    for (size_t i = 0; answer && i < answer->groups.count; i++) {
        const repl__offset_fetch_answer_group *group = &answer->groups.items[i];
        take_group(self, keep(self, group->group_id), group->error, &group->topics);
    }
    if (failure)
        self->survey.has_all_groups = false;
    else
        ask_offsets(broker);
    call_ended(self);
}

static int write_groups(repl__call *call, repl_output *out, repl_error *err)
{
    return repl__call_encode(call, &(repl__list_groups_request){0}, out, err);
}

static void groups_answered(repl__call *call, const void *response, const repl_error *failure)
{
    repl__group_survey *broker = REPL__OWNER(call, repl__group_survey, call);
    repl__mirror *self = broker->mirror;
    const repl__list_groups_response *answer = response;
    bool is_refused = answer ? answer->error == KAFKA_CLUSTER_AUTHORIZATION_FAILED
                             : failure->code == REPL_EUNSUPPORTED;
    self->survey.hides_groups |= is_refused;
    self->survey.has_all_groups &= is_refused || (answer && !answer->error);
    broker->asked_end = 0;
    if (answer && REPL__ARRAY_ALLOC(&self->survey.arena, broker->groups, answer->groups.count)) {
        for (size_t i = 0; i < answer->groups.count; i++)
            broker->groups.items[i] = keep(self, answer->groups.items[i].id);
        ask_offsets(broker);
    }
    call_ended(self);
}

static void free_broker(repl__group_survey *broker)
{
    repl__client_free(broker->client);
    repl__unlink(&broker->link);
    repl__free(&engine_of(broker->mirror)->env.mem, broker);
}

static void begin(repl__timer *timer)
{
    repl__mirror *self = REPL__OWNER(timer, repl__mirror, survey.timer);
    repl__survey *survey = &self->survey;
    if (repl__mirror_node(self)->halted || !self->has_source)
        return;
    survey->is_wanted = survey->has_acls = survey->hides_groups = false;
    survey->has_all_groups = true;
    survey->offset_count = 0;
    survey->began_ms = repl__now_ms(engine_of(self));
    bool takes_notes = repl__mirror_takes_notes(self);
    REPL__LIST_EACH (link, &survey->brokers) {
        repl__group_survey *broker = REPL__OWNER(link, repl__group_survey, link);
        const repl__address *address =
            repl__metadata_client_broker(self->source, broker->broker_id);
        if (!address) {
            free_broker(broker);
            continue;
        }
        repl__client_move(broker->client, address);
        broker->call = (repl__call){
            .api = &repl__list_groups_api, .write = write_groups, .done = groups_answered};
        if (takes_notes)
            submit(self, broker->client, &broker->call);
    }
    if (repl__list_empty(&survey->brokers))
        return;
    /* The brokers take turns, so that one that is down delays nothing for long. */
    repl__link *first = survey->brokers.next;
    repl__list_append(&survey->brokers, first);
    repl__client *client = REPL__OWNER(first, repl__group_survey, link)->client;
    submit(self, client, &survey->configs);
    if (takes_notes)
        submit(self, client, &survey->acls);
}

void repl__survey_now(repl__mirror *self)
{
    self->survey.is_wanted = true;
    if (!self->survey.calls_out)
        repl__timer_start(engine_of(self), &self->survey.timer, 0);
}

static bool has_broker(const repl__survey *survey, int32_t id)
{
    REPL__LIST_EACH (link, &survey->brokers)
        if (REPL__OWNER(link, repl__group_survey, link)->broker_id == id)
            return true;
    return false;
}

int repl__survey_meet(repl__mirror *self, const repl__metadata_response *answer, repl_error *err)
{
    repl_engine *engine = engine_of(self);
    repl__survey *survey = &self->survey;
    for (size_t i = 0; i < answer->brokers.count; i++) {
        int32_t id = answer->brokers.items[i].node_id;
        const repl__address *address = repl__metadata_client_broker(self->source, id);
        if (!address || has_broker(survey, id))
            continue;
        repl__group_survey *broker = repl__calloc(&engine->env.mem, 1, sizeof *broker);
        int rc = broker ? repl__client_new(engine, address, &broker->client, err)
                        : repl__fail_memory(err);
        if (rc) {
            repl__free(&engine->env.mem, broker);
            return rc;
        }
        broker->mirror = self;
        broker->broker_id = id;
        repl__list_append(&survey->brokers, &broker->link);
    }
    if (!survey->calls_out && !survey->timer.armed)
        repl__survey_now(self);
    return 0;
}

void repl__survey_init(repl__mirror *self)
{
    repl__survey *survey = &self->survey;
    survey->timer.fire = begin;
    survey->arena = repl__notes_arena(&engine_of(self)->env.mem);
    survey->complete_ms = repl__now_ms(engine_of(self));
    survey->configs = (repl__call){
        .api = &repl__describe_configs_api, .write = write_configs, .done = configs_answered};
    survey->acls =
        (repl__call){.api = &repl__describe_acls_api, .write = write_acls, .done = acls_answered};
    repl__list_init(&survey->brokers);
}

void repl__survey_release(repl__mirror *self)
{
    repl__survey *survey = &self->survey;
    REPL__LIST_EACH (link, &survey->brokers)
        free_broker(REPL__OWNER(link, repl__group_survey, link));
    repl__timer_stop(engine_of(self), &survey->timer);
    repl__arena_release(&survey->arena);
    repl__free(&engine_of(self)->env.mem, survey->offsets);
}
