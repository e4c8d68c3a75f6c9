/* A partition is known from its segments, its tail pieces, the cluster's description or the
 * mirror's disk. A directory can hold one generation of a topic: the one that lived at the restore
 * point. */
#include "inspect/restore/state.h"
#include "log/names.h"
#include "store/node_file.h"

int repl__restore_get_piece(repl_restore *work, const repl__tail_piece *piece,
                            repl__buffer *content, repl_error *err)
{
    int rc = repl__enter(work->engine, err);
    if (rc)
        return rc;
    while ((rc = repl__piece_get(&work->call, piece, content, err)) == REPL_EAGAIN &&
           repl__settle(work->engine))
        continue;
    return repl__leave(work->engine, rc);
}

int repl__restore_list_tails(repl_restore *work, repl_error *err)
{
    int rc = repl__enter(work->engine, err);
    if (rc)
        return rc;
    while ((rc = repl__tail_set_load(&work->tails, REPL__TAIL_PREFIX, err)) == REPL_EAGAIN &&
           repl__settle(work->engine))
        continue;
    work->lists_again = rc == REPL_EAGAIN;
    return repl__leave(work->engine, rc);
}

/* A time before the mirror's start takes the first. With no offsets, a group would begin where its
 * auto.offset.reset says, which by default skips everything. */
static const repl__tail_piece *note_at(const repl_restore *work, repl__piece_kind kind,
                                       int64_t until_ms)
{
    const repl__tail_series *series = repl__series_find(&work->tails, kind, NULL);
    int64_t first_ms = INT64_MAX;
    if (series)
        REPL__LIST_EACH (link, &series->pieces)
            first_ms = REPL__MIN(first_ms, REPL__OWNER(link, repl__tail_piece, link)->time_ms);
    return repl__latest_note(&work->tails, kind, REPL__MAX(first_ms, until_ms));
}

int repl__restore_fetch_note(repl_restore *work, repl__piece_kind kind, int64_t until_ms,
                             repl__buffer *content, repl_error *err)
{
    while (!content->length) {
        int rc = work->lists_again ? repl__restore_list_tails(work, err) : 0;
        const repl__tail_piece *piece = rc ? NULL : note_at(work, kind, until_ms);
        if (!piece)
            return rc;
        rc = repl__restore_get_piece(work, piece, content, err);
        if (rc != REPL_ECORRUPT && rc != REPL_ENOTFOUND)
            return rc;
        repl__buffer_clear(content);
        if (rc == REPL_ECORRUPT)
            repl__tail_condemn(&work->tails, piece->tail, err);
        else if (++work->passes > REPL__RESTORE_MOST_PASSES)
            return rc;
        work->lists_again = rc == REPL_ENOTFOUND;
    }
    return 0;
}

int repl__restore_read_cluster(repl_restore *work, repl_error *err)
{
    if (work->has_cluster)
        return 0;
    int rc = repl__restore_read_ledger(work, err);
    if (!rc)
        rc =
            repl__restore_fetch_note(work, REPL__NOTE_CLUSTER, INT64_MAX, &work->latest_bytes, err);
    if (!rc && work->options.until_ms)
        rc = repl__restore_fetch_note(work, REPL__NOTE_CLUSTER, work->until_ms, &work->then_bytes,
                                      err);
    /* Offsets that were committed after the records were read would be too new for them. */
    if (rc ||
        (rc = repl__restore_fetch_note(work, REPL__NOTE_OFFSETS, work->until_ms,
                                       &work->offsets_bytes, err)) ||
        (rc = repl__cluster_note_decode(&work->latest_bytes, &work->arena, &work->latest, err)) ||
        (rc = repl__cluster_note_decode(&work->then_bytes, &work->arena, &work->then, err)))
        return rc;
    if (!work->then_bytes.length)
        work->then = work->latest;
    if (work->latest_bytes.length &&
        !repl__latest_note(&work->tails, REPL__NOTE_CLUSTER, work->until_ms))
        repl__say(work->engine, REPL_LEVEL_WARNING,
                  "the backup began after that time, so it gives the first settings, ACLs and "
                  "groups' offsets that it has");
    work->has_cluster = true;
    work->info.flags = (work->latest_bytes.length ? REPL_RESTORE_HAS_CLUSTER : 0U) |
                       (work->then.has_acls ? REPL_RESTORE_HAS_ACLS : 0U);
    work->info.acl_count = work->then.acls.count;
    return 0;
}

bool repl__restore_topic(const repl_restore *work, const repl_uuid *id, repl__noted_topic *topic)
{
    const repl__noted_topic *latest = repl__noted_topic_find(&work->latest, id);
    const repl__noted_topic *then = repl__noted_topic_find(&work->then, id);
    if (latest)
        *topic = *latest;
    if (latest && then && then->has_configs)
        topic->configs = then->configs;
    return latest != NULL;
}

bool repl__noted_compaction(const repl__noted_topic *topic)
{
    for (size_t i = 0; i < topic->configs.count; i++) {
        repl__span rest = topic->configs.items[i].value;
        repl__span item;
        while (repl__span_is(topic->configs.items[i].name, "cleanup.policy") &&
               repl__next_item(&rest, &item))
            if (repl__span_is(item, "compact"))
                return true;
    }
    return false;
}

static int add_part(repl_restore *work, const repl_tier_partition *name, bool has_segments,
                    repl_error *err)
{
    if (repl__grow(work->mem, &work->parts, &work->part_capacity, work->part_count + 1,
                   sizeof *work->parts))
        return repl__fail_memory(err);
    work->parts[work->part_count++] =
        (repl__restored_part){.name = *name,
                              .info = {.size = sizeof(repl_tier_log_info),
                                       .layout = REPL_TIER_LAYOUT_LIBREPL,
                                       .hole_offset = -1},
                              .limit = INT64_MAX,
                              .last_records = repl__buffer_on(work->mem),
                              .reversals = repl__buffer_on(work->mem),
                              .has_segments = has_segments,
                              .is_due = true};
    return 0;
}

static int add_noted_parts(repl_restore *work, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < work->latest.topics.count; i++) {
        const repl__noted_topic *topic = &work->latest.topics.items[i];
        repl_tier_partition name = {.size = sizeof name, .topic_id = topic->id};
        memcpy(name.topic, topic->name.data, topic->name.length);
        for (; !rc && name.partition < topic->partition_count; name.partition++)
            rc = add_part(work, &name, false, err);
    }
    return rc;
}

static int add_mirrors_part(repl_restore *work, const char *folder, repl_error *err)
{
    repl__partition_name parsed;
    if (!repl__partition_name_parse(folder, &parsed) || parsed.use != REPL__PARTITION_LIVE ||
        !repl__topic_name_valid(parsed.topic) ||
        repl__span_is(parsed.topic, REPL__METADATA_TOPIC) ||
        repl__span_is(parsed.topic, REPL__OFFSETS_TOPIC))
        return 0;
    repl_tier_partition name = {.size = sizeof name, .partition = parsed.partition};
    memcpy(name.topic, parsed.topic.data, parsed.topic.length);
    char path[REPL__PATH_BYTES];
    repl__buffer text = repl__buffer_on(work->mem);
    int rc = repl__path(path, work->options.mirror_directory, err,
                        "%s/" REPL__PARTITION_METADATA_FILE, folder);
    if (!rc && !(rc = repl__fs_read_text(&work->engine->env, path, 1024, &text, err)))
        rc = repl__partition_metadata_parse((repl__span){(const char *)text.data, text.length},
                                            &name.topic_id, err);
    repl__buffer_release(&text);
    if (rc == REPL_ENOTFOUND || rc == REPL_ECORRUPT || (!rc && repl__uuid_is_zero(&name.topic_id)))
        return 0;
    return rc ? rc : add_part(work, &name, false, err);
}

static int add_mirrors_parts(repl_restore *work, repl_error *err)
{
    const char *dir = work->options.mirror_directory;
    repl__node_file node_file;
    repl__listing listing = {0};
    int rc = repl__fs_list(&work->engine->env, dir, &listing, err);
    if (!rc)
        rc = repl__node_file_read(&work->engine->env, dir, &node_file, err);
    if (!rc && (node_file.kind != REPL__NODE_FILE_MIRROR ||
                (work->latest.cluster_id.length &&
                 !repl__span_is(work->latest.cluster_id, node_file.source_cluster_id))))
        rc = repl__fail(err, REPL_EINVAL, "%s is not the directory of a mirror of this cluster",
                        dir);
    for (size_t i = 0; !rc && i < listing.count; i++)
        rc = add_mirrors_part(work, listing.entries[i].name, err);
    repl__listing_release(&work->engine->env, &listing);
    return rc;
}

static int compare_parts(const void *a, const void *b)
{
    return repl__partition_order(&((const repl__restored_part *)a)->name,
                                 &((const repl__restored_part *)b)->name);
}

static int gather_parts(repl_restore *work, repl_error *err)
{
    int rc = add_noted_parts(work, err);
    for (size_t i = 0; !rc && i < work->tier->partition_count; i++)
        rc = add_part(work, &work->tier->partitions[i], true, err);
    REPL__TABLE_EACH (node, &work->tails.series) {
        const repl__tail_series *series = REPL__OWNER(node, repl__tail_series, node);
        if (!rc && series->kind == REPL__PIECE_BATCHES)
            rc = add_part(work, &series->name, false, err);
    }
    if (!rc && work->options.mirror_directory)
        rc = add_mirrors_parts(work, err);
    repl__sort(work->parts, work->part_count, sizeof *work->parts, compare_parts);
    size_t count = 0;
    for (size_t i = 0; i < work->part_count; i++) {
        if (count && !compare_parts(&work->parts[count - 1], &work->parts[i]))
            work->parts[count - 1].has_segments |= work->parts[i].has_segments;
        else
            work->parts[count++] = work->parts[i];
    }
    work->part_count = count;
    return rc;
}

static bool has_id(const repl_tier_partition *name, const char *text)
{
    repl_uuid id;
    return repl__uuid_from_span(repl__span_of(text), &id) && repl__uuid_equal(&id, &name->topic_id);
}

static bool is_asked_for(const repl_restore *work, const repl_tier_partition *name, bool by_id)
{
    for (size_t i = 0; i < work->options.topic_count; i++)
        if (by_id ? has_id(name, work->options.topics[i])
                  : !strcmp(name->topic, work->options.topics[i]))
            return true;
    return false;
}

static int check_topics_exist(const repl_restore *work, repl_error *err)
{
    for (size_t i = 0; i < work->options.topic_count; i++) {
        const char *asked = work->options.topics[i];
        bool found = false;
        for (size_t k = 0; !found && k < work->part_count; k++)
            found =
                !strcmp(work->parts[k].name.topic, asked) || has_id(&work->parts[k].name, asked);
        if (!found)
            return repl__fail(err, REPL_ENOTFOUND, "the tier has no topic '%s'", asked);
    }
    if (work->part_count || work->latest_bytes.length)
        return 0;
    if (work->tails.damage.code)
        return repl__error_copy(err, &work->tails.damage);
    return repl__fail(err, REPL_ENOTFOUND,
                      "the tier holds no segments; is it the right bucket and prefix?");
}

/* The greatest wins; equal ones cannot be told apart. 0 leaves the topic out. */
static int64_t rank_of(const repl_restore *work, const repl_tier_partition *name)
{
    const int64_t middle = INT64_MAX / 2;
    if (is_asked_for(work, name, true))
        return INT64_MAX;
    bool is_named = is_asked_for(work, name, false);
    /* The offsets in the description are held to the restored ends, which a plain copy's are not.
     */
    bool is_replaced = work->options.directory && work->offsets_bytes.length &&
                       !strcmp(name->topic, REPL__OFFSETS_TOPIC);
    if (!is_named && (work->options.topic_count || is_replaced))
        return 0;
    const repl__noted_topic *topic = repl__noted_topic_find(&work->latest, &name->topic_id);
    if (!topic)
        return 1;
    int64_t seen_ms = REPL__MIN(REPL__MAX(topic->first_seen_ms, 0), middle / 2);
    return seen_ms <= work->until_ms ? middle + seen_ms : middle - seen_ms;
}

/* The parts from first to end have one name. */
static int choose_generation(repl_restore *work, size_t first, size_t end, repl_error *err)
{
    const repl_tier_partition *best = &work->parts[first].name;
    for (size_t i = first; i < end; i++)
        if (rank_of(work, &work->parts[i].name) > rank_of(work, best))
            best = &work->parts[i].name;
    int64_t best_rank = rank_of(work, best);
    for (size_t i = first; i < end; i++) {
        repl__restored_part *part = &work->parts[i];
        int64_t rank = rank_of(work, &part->name);
        bool is_best = repl__uuid_equal(&part->name.topic_id, &best->topic_id);
        part->is_due = rank && (is_best || !work->options.directory);
        if (!rank || part->is_due ||
            (i > first && repl__uuid_equal(&part->name.topic_id, &part[-1].name.topic_id)))
            continue;
        char best_id[REPL_UUID_TEXT_SIZE];
        char other_id[REPL_UUID_TEXT_SIZE];
        repl_uuid_format(&best->topic_id, best_id);
        repl_uuid_format(&part->name.topic_id, other_id);
        if (rank == best_rank)
            return repl__fail(err, REPL_EEXIST,
                              "the tier has two topics named %s, with ids %s and %s: choose one "
                              "with --topic ID",
                              best->topic, best_id, other_id);
        repl__say(work->engine, REPL_LEVEL_WARNING,
                  "topic %s is restored in generation %s; --topic %s restores another", best->topic,
                  best_id, other_id);
    }
    return 0;
}

static void count_topic(repl_restore *work, const repl_tier_partition *name)
{
    /* A new topic's records may reach the tier before the note that describes it. */
    repl__noted_topic topic = {0};
    (void)repl__restore_topic(work, &name->topic_id, &topic);
    work->info.topic_count++;
    if (!work->latest_bytes.length || (!topic.is_unreadable && topic.has_configs))
        return;
    work->info.incomplete_topics++;
    repl__say(work->engine, REPL_LEVEL_WARNING, "the mirror could not read the %s of topic %s",
              topic.is_unreadable ? "records" : "settings", name->topic);
}

static void find_backup_time(repl_restore *work)
{
    for (size_t i = 0; i < work->tails.count; i++)
        for (size_t k = 0; k < work->tails.tails[i]->count; k++)
            work->info.backup_ms =
                REPL__MAX(work->info.backup_ms, work->tails.tails[i]->pieces[k].time_ms);
}

int repl__restore_choose(repl_restore *work, repl_error *err)
{
    if (work->has_chosen) {
        for (size_t i = 0; i < work->part_count; i++)
            work->parts[i].has_segments = true;
        return 0;
    }
    work->has_chosen = true;
    int rc = gather_parts(work, err);
    if (!rc)
        rc = check_topics_exist(work, err);
    for (size_t first = 0, end = 0; !rc && first < work->part_count; first = end) {
        while (end < work->part_count &&
               !strcmp(work->parts[end].name.topic, work->parts[first].name.topic))
            end++;
        rc = choose_generation(work, first, end, err);
    }
    size_t count = 0;
    for (size_t i = 0; !rc && i < work->part_count; i++) {
        const repl_tier_partition *name = &work->parts[i].name;
        if (!work->parts[i].is_due)
            continue;
        if (!count || !repl__uuid_equal(&work->parts[count - 1].name.topic_id, &name->topic_id))
            count_topic(work, name);
        work->parts[count++] = work->parts[i];
    }
    work->info.partition_count = work->part_count = count;
    find_backup_time(work);
    return rc;
}
