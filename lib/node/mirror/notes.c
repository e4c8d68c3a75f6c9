/* Each note is made of the one before it and the survey, so it keeps what the source has deleted or
 * failed to tell, also across the loss of the mirror's disk. */
#include "node/mirror/mirror.h"
#include "tier/replicated.h"
#include "tier/tail_object.h"

/* A group that moves between brokers during a survey is in no list. And a deleted topic's offsets
 * go before the mirror hears of the deletion. */
#define OFFSET_GRACE_MS 60000
#define FIRST_OFFSETS_PATIENCE_MS 5000

bool repl__mirror_takes_notes(const repl__mirror *self)
{
    const repl_tier *tier = repl__mirror_node(self)->broker.tier;
    return tier && repl__tier_takes_notes(tier);
}

static void note_topic(const repl__mirror *self, repl__source_topic *topic,
                       const repl__noted_topic *old, repl__noted_topic *noted)
{
    *noted =
        old ? *old
            : (repl__noted_topic){.name = repl__span_of(topic->name),
                                  .id = topic->id,
                                  .first_seen_ms = repl__wall_ms(repl__mirror_node(self)->engine)};
    /* If the two differ, the topic was made anew while the mirror was down. */
    if (repl__uuid_is_zero(&noted->source_id))
        noted->source_id = topic->source_id;
    else
        topic->source_id = noted->source_id;
    noted->partition_count = REPL__MAX(noted->partition_count, topic->partition_count);
    noted->leader_epoch = REPL__MAX(noted->leader_epoch, topic->leader_epoch);
    noted->is_gone = false;
    noted->is_unreadable = topic->is_unreadable;
    noted->has_configs |= topic->has_configs;
    if (topic->has_configs)
        noted->configs = topic->configs;
}

static int make_cluster_note(repl__mirror *self, const repl__cluster_note *old,
                             repl__cluster_note *note, repl_error *err)
{
    repl__survey *survey = &self->survey;
    *note = (repl__cluster_note){
        .cluster_id = repl__span_of(repl__mirror_node(self)->node_file.source_cluster_id),
        .has_acls = old->has_acls || survey->has_acls,
        .acls = survey->has_acls ? survey->found_acls : old->acls};
    note->topics.items = repl__arena_alloc(
        &survey->arena, old->topics.count + self->topics_by_name.count, sizeof *note->topics.items);
    if (!note->topics.items)
        return repl__fail_memory(err);
    for (; note->topics.count < old->topics.count; note->topics.count++) {
        note->topics.items[note->topics.count] = old->topics.items[note->topics.count];
        note->topics.items[note->topics.count].is_gone = true;
    }
    REPL__LIST_EACH (link, &self->topics) {
        repl__source_topic *topic = REPL__OWNER(link, repl__source_topic, link);
        if (!repl__source_topic_is_live(self, topic))
            continue;
        const repl__noted_topic *before = repl__noted_topic_find(old, &topic->id);
        size_t index = before ? (size_t)(before - old->topics.items) : note->topics.count++;
        note_topic(self, topic, before, &note->topics.items[index]);
    }
    repl__sort(note->topics.items, note->topics.count, sizeof *note->topics.items,
               repl__noted_topic_order);
    return 0;
}

/* Returns whether an offset that the survey did not find is kept. */
static bool carry_over(const repl__mirror *self, const repl__cluster_note *cluster,
                       repl__noted_offset *offset)
{
    const repl__noted_topic *topic = repl__noted_topic_find(cluster, &offset->topic_id);
    int64_t now_ms = repl__wall_ms(repl__mirror_node(self)->engine);
    if (!topic || topic->is_gone || !self->survey.has_all_groups || self->survey.hides_groups ||
        self->survey.hides_acls)
        return true;
    if (!offset->missing_since_ms)
        offset->missing_since_ms = now_ms;
    return now_ms - offset->missing_since_ms < OFFSET_GRACE_MS;
}

static int make_offsets_note(repl__mirror *self, const repl__cluster_note *cluster,
                             const repl__offsets_note *old, repl__offsets_note *note,
                             repl_error *err)
{
    repl__survey *survey = &self->survey;
    repl__noted_offset *merged = repl__arena_alloc(
        &survey->arena, old->offsets.count + survey->offset_count, sizeof *merged);
    if (!merged)
        return repl__fail_memory(err);
    repl__sort(survey->offsets, survey->offset_count, sizeof *merged, repl__noted_offset_order);
    size_t count = 0;
    for (size_t i = 0, k = 0; i < survey->offset_count || k < old->offsets.count;) {
        bool is_found =
            i < survey->offset_count &&
            (k == old->offsets.count ||
             repl__noted_offset_order(&survey->offsets[i], &old->offsets.items[k]) <= 0);
        merged[count] = is_found ? survey->offsets[i++] : old->offsets.items[k++];
        bool repeats = count && !repl__noted_offset_order(&merged[count - 1], &merged[count]);
        count += !repeats && (is_found || carry_over(self, cluster, &merged[count]));
    }
    *note = (repl__offsets_note){{merged, count}};
    return 0;
}

/* The first note also stands for every earlier time, where a group that it lacks would skip
 * records. So it waits a while for a source whose coordinators are loading, and says nothing until
 * it has something to say. */
static bool is_premature(const repl__mirror *self, const repl__buffer *old_bytes,
                         const repl__offsets_note *note)
{
    int64_t waited_ms = repl__now_ms(repl__mirror_node(self)->engine) - self->survey.complete_ms;
    return !old_bytes->length && !self->survey.has_all_groups &&
           (!note->offsets.count ||
            (waited_ms < FIRST_OFFSETS_PATIENCE_MS && !self->stop_timer.armed));
}

int repl__mirror_write_notes(repl__mirror *self, repl_error *err)
{
    repl_node *node = repl__mirror_node(self);
    repl_tier *tier = node->broker.tier;
    repl__arena *arena = &self->survey.arena;
    const repl__buffer *old_cluster_bytes = NULL;
    const repl__buffer *old_offsets_bytes = NULL;
    /* A topic that is still being made would pass for one that is gone. */
    if (!self->has_source || repl__lone_is_importing(&self->lone) ||
        repl__tier_note(tier, REPL__NOTE_CLUSTER, &old_cluster_bytes) ||
        repl__tier_note(tier, REPL__NOTE_OFFSETS, &old_offsets_bytes))
        return REPL_EAGAIN;
    repl__cluster_note old_cluster;
    repl__cluster_note cluster;
    repl__offsets_note old_offsets;
    repl__offsets_note offsets;
    repl__buffer cluster_bytes = repl__buffer_on(node->mem);
    repl__buffer offsets_bytes = repl__buffer_on(node->mem);
    int rc = arena->failed ? repl__fail_memory(err) : 0;
    if (!rc && !(rc = repl__cluster_note_decode(old_cluster_bytes, arena, &old_cluster, err)) &&
        !(rc = repl__offsets_note_decode(old_offsets_bytes, arena, &old_offsets, err)) &&
        !(rc = make_cluster_note(self, &old_cluster, &cluster, err)) &&
        !(rc = make_offsets_note(self, &cluster, &old_offsets, &offsets, err)) &&
        !(rc = repl__cluster_note_encode(&cluster, &cluster_bytes, err)) &&
        !(rc = repl__offsets_note_encode(&offsets, &offsets_bytes, err))) {
        repl__tier_set_note(tier, REPL__NOTE_CLUSTER, &cluster_bytes);
        if (!is_premature(self, old_offsets_bytes, &offsets))
            repl__tier_set_note(tier, REPL__NOTE_OFFSETS, &offsets_bytes);
    }
    repl__buffer_release(&cluster_bytes);
    repl__buffer_release(&offsets_bytes);
    return rc;
}
