#include "coordinator/group/regex.h"

#include "base/pattern.h"
#include "coordinator/group/consumer.h"
#include "coordinator/group/requests.h"
#include "meta/image.h"
#include "protocol/copy.h"

#define LEAST_MS_BETWEEN_SEARCHES 1000

typedef struct repl__regex_search {
    repl__task task;
    repl__groups *groups;
    repl__pattern *pattern; /* NULL once it is done. */
    repl_meta_image *image; /* The names that it has found point into this. */
    size_t next;
    repl__span_array found;
    size_t capacity;
    bool failed;
} search;

static repl__regex *find(const repl__group *group, repl__span text)
{
    return text.length ? repl__named_find(&group->home->space, &group->consumer.resolved, text)
                       : NULL;
}

static repl__regex *enter(repl__group *group, repl__span text)
{
    repl__regex *regex = find(group, text);
    if (!regex && (regex = repl__named_add(&group->home->space, &group->consumer.resolved, text,
                                           sizeof *regex)))
        regex->group = group;
    return regex;
}

repl__span_array repl__regex_topics(const repl__group *group, repl__span text)
{
    const repl__regex *regex = find(group, text);
    return regex && regex->value ? regex->value->topics : (repl__span_array){0};
}

static void forget_topics(repl__regex *regex)
{
    const repl__name_space *space = &regex->group->home->space;
    for (size_t i = 0; regex->value && i < regex->value->topics.count; i++)
        repl__tally_remove(space, &regex->group->topics, regex->value->topics.items[i]);
    repl__free(space->mem, regex->value);
    regex->value = NULL;
}

static void end_search(repl__regex *regex)
{
    search *self = regex->search;
    if (!self)
        return;
    repl__task_cancel(&self->task);
    repl__pattern_free(self->pattern);
    repl_meta_image_release(self->image);
    repl__free(self->groups->space.mem, self->found.items);
    repl__free(self->groups->space.mem, self);
    regex->search = NULL;
}

void repl__regex_free(repl__regex *regex)
{
    end_search(regex);
    forget_topics(regex);
    repl__named_free(&regex->group->home->space, &regex->group->consumer.resolved, &regex->text);
}

bool repl__regex_replay(repl__group *group, repl__span text, const repl__regex_value *value)
{
    const repl__name_space *space = &group->home->space;
    if (!value || !text.length) {
        repl__regex *regex = find(group, text);
        if (regex)
            repl__regex_free(regex);
        return true;
    }
    repl__regex *regex = enter(group, text);
    if (!regex)
        return false;
    forget_topics(regex);
    regex->value =
        repl__codec_clone(space->mem, repl__group_schema(REPL__GROUP_RECORD_REGEX)->value, value);
    if (!regex->value)
        return false;
    repl__span_array *topics = &regex->value->topics;
    repl__names_sort(topics);
    size_t count = topics->count;
    for (topics->count = 0; topics->count < count; topics->count++)
        if (!repl__tally_add(space, &group->topics, topics->items[topics->count]))
            return false;
    return true;
}

void repl__regex_put_unused(repl__group *group)
{
    REPL__TABLE_EACH (node, &group->consumer.resolved) {
        repl__span text = ((repl__regex *)node)->text.name;
        if (!repl__tally_of(&group->home->space, &group->regexes, text))
            repl__group_put(group->home, REPL__GROUP_RECORD_REGEX, group->id.name, text, NULL);
    }
}

static void go_on(repl__task *task)
{
    search *self = REPL__OWNER(task, search, task);
    repl_engine *engine = self->groups->engine;
    repl_meta_topic topic = {.size = sizeof topic};
    while (!self->failed && !repl_meta_image_topic_at(self->image, self->next, &topic)) {
        if (repl__turn_is_spent(engine)) {
            repl__task_yield(engine, task);
            return;
        }
        self->next++;
        repl__span name = {topic.name, topic.name_length};
        repl__turn_spend(engine, repl__pattern_cost(self->pattern, name.length));
        if (!repl__pattern_matches(self->pattern, name))
            continue;
        self->failed = repl__grow(self->groups->space.mem, &self->found.items, &self->capacity,
                                  self->found.count + 1, sizeof name) != 0;
        if (!self->failed)
            self->found.items[self->found.count++] = name;
    }
    repl__pattern_free(self->pattern);
    self->pattern = NULL;
}

static void search_if_due(repl__regex *regex)
{
    repl__groups *groups = regex->group->home;
    int64_t now_ms = repl__now_ms(groups->engine);
    int64_t interval_ms = regex->topics_version == groups->totals->topics_version
                              ? repl__setting(groups->engine, REPL__CONSUMER_REGEX_REFRESH_MS)
                              : LEAST_MS_BETWEEN_SEARCHES;
    if (regex->search || (regex->topics_version && now_ms - regex->searched_ms < interval_ms))
        return;
    search *self = repl__calloc(groups->space.mem, 1, sizeof *self);
    if (!self)
        return;
    *self = (search){.task.run = go_on,
                     .groups = groups,
                     .image = repl_meta_image_retain(groups->shard->broker->image)};

    regex->search = self;
    /* A pattern that Kafka accepted and this node cannot compile keeps the topics that it has. */
    int rc = repl__pattern_new(groups->space.mem, regex->text.name, &self->pattern, NULL);
    self->failed = rc != 0;
    if (rc != REPL_ENOMEM)
        regex->topics_version = groups->totals->topics_version;
    regex->searched_ms = now_ms;
    go_on(&self->task);
}

int16_t repl__regex_refresh(repl__group *group, repl__span text, const repl__request *request,
                            int32_t epoch_before)
{
    repl__groups *groups = group->home;
    repl__regex *regex = enter(group, text);
    if (!regex)
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    search_if_due(regex);
    search *self = regex->search;
    if (!self || self->pattern)
        return 0;
    repl__regex_value value = {
        {self->found.items, 0}, self->image->provenance.offset, repl__wall_ms(groups->engine)};
    for (size_t i = 0; i < self->found.count; i++)
        if (repl__may_describe_topic(request, self->found.items[i]))
            value.topics.items[value.topics.count++] = self->found.items[i];
    repl__names_sort(&value.topics);
    bool differs = !repl__name_lists_equal(value.topics, repl__regex_topics(group, text));
    if (!self->failed && (differs || !regex->value)) {
        repl__group_put(groups, REPL__GROUP_RECORD_REGEX, group->id.name, text, &value);
        if (differs && group->consumer.epoch == epoch_before)
            repl__consumer_put_epoch(group, repl__consumer_next_epoch(group),
                                     group->consumer.metadata_hash);
        group->consumer.topics_version = 0;
    }
    bool ran_out = self->failed && self->next;
    end_search(regex);
    int16_t code = repl__shard_write(groups->shard);
    if (code || ran_out)
        regex->topics_version = 0;
    return code;
}
