/* One pass over a session's active entries: reading them within the byte limits, writing the
 * response, and recording what the client now knows. */
#include "base/kafka_errors.h"
#include "fetch/cache_state.h"
#include "record/batch.h"

#define STORAGE_ERROR_SINCE 6
#define LEADER_HINT_SINCE 16
/* A round cannot be split over turns, so partitions past this many get their records in the next
 * one, as those past the byte limit do. */
#define MOST_FILES 1024
/* What one of them counts towards a turn. */
#define FILE_WORK 8

typedef struct repl__cache_visit {
    uint64_t sequence;
    repl__cache_entry *entry;
    repl__fetch_response_partition *listed; /* NULL if there is nothing to report. */
    repl__file *file;
    uint64_t position, stable_bytes;
    bool settled;    /* Once this is reported, another read would find nothing. */
    bool unreadable; /* Its file failed while the response was written. */
} visit;

int64_t repl__fetch_read_bound(const repl__fetch_read *read)
{
    if (read->query.replica_id >= 0)
        return read->answer.log_end_offset;
    return read->query.flags & REPL_FETCH_COMMITTED ? read->answer.last_stable_offset
                                                    : read->answer.high_watermark;
}

/* Keeps the whole batches that lie below the read bound and fit. */
static void trim_records(repl__fetch_read *read)
{
    repl_fetch_answer *answer = &read->answer;
    int64_t bound = repl__fetch_read_bound(read);
    int64_t next_offset = read->query.offset;
    size_t kept = 0;
    while (kept < answer->records_length) {
        const uint8_t *batch = answer->records + kept;
        size_t size;
        repl__batch_state state = repl__batch_frame(batch, answer->records_length - kept, &size);
        if (state != REPL__BATCH_GOOD && !kept)
            answer->kafka_code = KAFKA_CORRUPT_MESSAGE;
        if (state != REPL__BATCH_GOOD || repl__batch_base_offset(batch) >= bound)
            break;
        if (kept + size > (size_t)read->query.max_bytes && (kept || !read->at_least_one))
            break;
        kept += size;
        next_offset = repl__batch_next_offset(batch);
    }
    answer->records_length = kept;
    read->cut = next_offset < bound;
}

static bool redirects(const repl_fetch_answer *answer)
{
    return answer->diverging_end_offset >= 0 || answer->preferred_replica >= 0;
}

static void resolve(repl__cache_entry *entry)
{
    entry->partition = repl__cache_partition(entry->session->cache, entry->key, entry->index);
    if (entry->partition)
        repl__list_append(&entry->partition->watchers, &entry->watcher);
}

static void prepare_read(repl__fetch_read *read, const repl_fetch_channel *channel,
                         const repl__cache_entry *entry)
{
    const repl__fetcher_identity *fetcher = &entry->session->fetcher;
    const repl__topic_key *key = entry->key;
    *read = (repl__fetch_read){
        .query = {.size = sizeof read->query,
                  .flags = fetcher->read_committed ? REPL_FETCH_COMMITTED : 0,
                  .offset = entry->offset,
                  .log_start_offset = entry->log_start_offset,
                  .replica_epoch = fetcher->replica_epoch,
                  .replica_id = fetcher->replica_id,
                  .leader_epoch = entry->leader_epoch,
                  .last_fetched_epoch = entry->last_fetched_epoch,
                  .partition_user = entry->partition ? entry->partition->user : NULL,
                  .channel_user = channel->user},
        .known = entry->partition != NULL,
        .topic = key->by_id ? NULL : key->name,
        .topic_id = key->by_id ? &key->id : NULL,
        .index = entry->index,
        .version = channel->version,
        .rack = fetcher->rack,
        .was_pending = entry->pending,
        .answer = {.size = sizeof read->answer,
                   .log_start_offset = -1,
                   .last_stable_offset = -1,
                   .high_watermark = -1,
                   .log_end_offset = -1,
                   .diverging_end_offset = -1,
                   .diverging_epoch = -1,
                   .preferred_replica = -1,
                   .leader_id = -1,
                   .leader_epoch = -1,
                   .leader_port = -1}};
    if (!read->known)
        read->answer.kafka_code = key->by_id && !key->partition_count
                                      ? KAFKA_UNKNOWN_TOPIC_ID
                                      : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

static void read_entry(repl__fetch_read *read, const repl_fetch_channel *channel,
                       repl__cache_entry *entry, uint32_t flags, int64_t bytes_left,
                       bool at_least_one)
{
    repl_fetch_cache *cache = channel->cache;
    repl_fetch_answer *answer = &read->answer;
    if (!entry->partition)
        resolve(entry);
    prepare_read(read, channel, entry);
    int64_t limit = REPL__MIN(bytes_left, entry->max_bytes);
    read->query.flags |= flags;
    read->query.max_bytes = (int32_t)REPL__MAX(limit, at_least_one ? 1 : 0);
    read->at_least_one = at_least_one;
    cache->stats.partitions_visited++;
    if (channel->refusal)
        answer->kafka_code = channel->refusal;
    else if (entry->key->plausible)
        cache->source.read(cache->source.user, read);
    if (!entry->partition && answer->flags & REPL_FETCH_PENDING)
        repl__list_append(&cache->awaiting, &entry->watcher);
    else if (!entry->partition)
        repl__unlink(&entry->watcher);
    if (answer->flags & REPL_FETCH_PENDING && !answer->kafka_code)
        answer->kafka_code = entry->measured_error;
    entry->measured_error = KAFKA_NONE;
    if (!read->file && answer->records && answer->records_length)
        trim_records(read);
    else if (!read->file)
        answer->records_length = 0;
    if (answer->kafka_code || redirects(answer)) {
        answer->records_length = 0;
        answer->flags = 0;
        read->cut = false;
    }
}

/* Errors that a request meets before any log is read. Like Kafka, it waits in spite of them. */
static bool is_rejection(int32_t kafka_code)
{
    return kafka_code == KAFKA_UNKNOWN_TOPIC_OR_PARTITION || kafka_code == KAFKA_UNKNOWN_TOPIC_ID ||
           kafka_code == KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

/* Its error is sent only if the wait ends before its partition has been added. */
static bool is_awaiting(const repl__cache_entry *entry)
{
    return !entry->partition && repl__linked(&entry->watcher);
}

static void count_entry(repl__fetch_tally *tally, repl__cache_entry *entry,
                        const repl__fetch_read *read)
{
    const repl_fetch_answer *answer = &read->answer;
    int64_t bytes = (int64_t)REPL__MIN(answer->records_length, INT32_MAX);
    /* Kafka would fill the limit with part of a batch, and count that. */
    int64_t least = read->cut ? REPL__MAX(entry->max_bytes, 1) : 0;
    entry->available_bytes = (int32_t)REPL__MAX(bytes, least);
    entry->pending = answer->flags & REPL_FETCH_PENDING;
    tally->available_bytes += entry->available_bytes;
    tally->pending_count += entry->pending;
    tally->urgent |= redirects(answer) || answer->flags & REPL_FETCH_URGENT;
    tally->has_commit |=
        !answer->kafka_code &&
        answer->high_watermark > REPL__MAX(entry->known_high_watermark, entry->sent_high_watermark);
}

static repl__cache_entry *take_changed(repl__cache_session *session)
{
    repl__link *link = repl__list_pop(&session->changed);
    if (!link)
        return NULL;
    repl__cache_entry *entry = REPL__OWNER(link, repl__cache_entry, work);
    entry->state = REPL__ENTRY_ACTIVE;
    repl__list_append(&session->active, link);
    return entry;
}

void repl__fetch_round_measure(repl_fetch_channel *channel)
{
    repl__cache_session *session = channel->session;
    repl__fetch_tally *tally = &channel->tally;
    /* A read may report a change of its own; that one is left for the next call. */
    const repl__link *last = session->changed.prev;
    for (repl__cache_entry *entry; (entry = take_changed(session));) {
        bool is_last = &entry->work == last;
        tally->available_bytes -= entry->available_bytes;
        tally->pending_count -= entry->pending;
        repl__fetch_read read;
        read_entry(&read, channel, entry, REPL_FETCH_MEASURE, channel->min_bytes, true);
        count_entry(tally, entry, &read);
        entry->measured_error = is_awaiting(entry) ? KAFKA_NONE : (int16_t)read.answer.kafka_code;
        tally->urgent |= entry->measured_error != KAFKA_NONE;
        if (is_last)
            break;
    }
}

static int compare_visits(const void *left, const void *right)
{
    const visit *a = left;
    const visit *b = right;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

static bool plan_visits(repl__fetch_round *round)
{
    repl__cache_session *session = round->channel->session;
    repl__arena *arena = &session->cache->response_arena;
    while (take_changed(session))
        continue;
    size_t count = 0;
    for (const repl__link *link = session->active.next; link != &session->active; link = link->next)
        count++;
    round->visits = repl__arena_alloc(arena, count, sizeof *round->visits);
    round->listed = repl__arena_alloc(arena, count, sizeof *round->listed);
    if (!round->visits || !round->listed)
        return false;
    bool sorted = true;
    REPL__LIST_EACH (link, &session->active) {
        repl__cache_entry *entry = REPL__OWNER(link, repl__cache_entry, work);
        visit *next = &round->visits[round->visit_count++];
        next->sequence = entry->sequence;
        next->entry = entry;
        sorted &= next == round->visits || next[-1].sequence < next->sequence;
    }
    if (!sorted)
        repl__sort(round->visits, count, sizeof *round->visits, compare_visits);
    return true;
}

static void *copy_to_arena(repl__fetch_round *round, const void *data, size_t length)
{
    void *copy = repl__arena_alloc(&round->channel->cache->response_arena, length, 1);
    if (copy && length)
        memcpy(copy, data, length);
    return copy;
}

static repl__span copy_text(repl__fetch_round *round, const char *text)
{
    size_t length = text ? strlen(text) : 0;
    return (repl__span){text ? copy_to_arena(round, text, length) : NULL, length};
}

static void add_endpoint(repl__fetch_round *round, const repl_fetch_answer *answer)
{
    repl__broker_endpoint *endpoints = round->response.endpoints.items;
    size_t count = round->response.endpoints.count;
    for (size_t i = 0; i < count; i++) {
        if (endpoints[i].node_id == answer->leader_id)
            return;
    }
    if (count == round->endpoint_capacity) {
        size_t capacity = 2 * count + 4;
        repl__broker_endpoint *larger =
            repl__arena_alloc(&round->channel->cache->response_arena, capacity, sizeof *larger);
        if (!larger)
            return;
        if (count)
            memcpy(larger, endpoints, count * sizeof *larger);
        round->endpoint_capacity = capacity;
        round->response.endpoints.items = larger;
    }
    round->response.endpoints.items[round->response.endpoints.count++] =
        (repl__broker_endpoint){.node_id = answer->leader_id,
                                .host = copy_text(round, answer->leader_host),
                                .port = answer->leader_port,
                                .rack = copy_text(round, answer->leader_rack)};
}

static void set_error(repl__fetch_response_partition *listed, int32_t kafka_code, int16_t version)
{
    if (kafka_code == KAFKA_KAFKA_STORAGE_ERROR && version < STORAGE_ERROR_SINCE)
        kafka_code = KAFKA_NOT_LEADER_OR_FOLLOWER;
    listed->error = (int16_t)kafka_code;
    listed->records = (repl__record_set){0};
    listed->aborted.items = NULL;
    listed->aborted.count = 0;
    /* A follower that is sent to the tier needs the leader's offsets. */
    if (kafka_code == KAFKA_OFFSET_MOVED_TO_TIERED_STORAGE)
        return;
    listed->high_watermark = listed->last_stable_offset = -1;
    /* A start below -1 was not decided, which a follower must know before it begins again there. */
    if (kafka_code != KAFKA_OFFSET_OUT_OF_RANGE || listed->log_start_offset >= 0)
        listed->log_start_offset = -1;
}

static void list_error(repl__fetch_round *round, repl__fetch_response_partition *listed,
                       const repl_fetch_answer *answer)
{
    set_error(listed, answer->kafka_code, round->channel->version);
    bool moved = answer->kafka_code == KAFKA_NOT_LEADER_OR_FOLLOWER ||
                 answer->kafka_code == KAFKA_FENCED_LEADER_EPOCH;
    if (!moved || answer->leader_id < 0 || round->channel->version < LEADER_HINT_SINCE)
        return;
    listed->leader = (repl__leader_and_epoch){answer->leader_id, answer->leader_epoch};
    if (answer->leader_host)
        add_endpoint(round, answer);
}

static int emit_file(void *source, repl_output *output, repl_error *err)
{
    visit *from = source;
    uint64_t length = from->listed->records.length;
    uint64_t stable = REPL__MIN(from->stable_bytes, length);
    int rc = stable ? repl__output_add_range(output, from->file, from->position, stable, err) : 0;
    if (!rc && stable < length)
        rc = repl__output_add_copy(output, from->file, from->position + stable, length - stable,
                                   err);
    from->unreadable = rc && rc != REPL_ENOMEM;
    return rc;
}

static void list_records(repl__fetch_round *round, visit *at, const repl__fetch_read *read)
{
    const repl_fetch_answer *answer = &read->answer;
    repl__fetch_response_partition *listed = at->listed;
    if (read->query.flags & REPL_FETCH_COMMITTED) {
        size_t count = answer->records_length && answer->aborted ? answer->aborted_count : 0;
        if (!REPL__ARRAY_ALLOC(&round->channel->cache->response_arena, listed->aborted, count))
            return;
        for (size_t i = 0; i < count; i++) {
            listed->aborted.items[i].producer_id = answer->aborted[i].producer_id;
            listed->aborted.items[i].first_offset = answer->aborted[i].first_offset;
        }
    }
    if (!answer->records_length)
        return;
    listed->records.length = answer->records_length;
    if (read->file) {
        listed->records.emit = emit_file;
        listed->records.source = at;
        at->file = read->file;
        at->position = read->position;
        at->stable_bytes = read->stable_bytes;
    } else {
        listed->records.data = copy_to_arena(round, answer->records, answer->records_length);
    }
    round->has_records = true;
    round->bytes_left = REPL__MAX(round->bytes_left - (int64_t)answer->records_length, 0);
}

static void list_answer(repl__fetch_round *round, visit *at, const repl__fetch_read *read)
{
    const repl_fetch_answer *answer = &read->answer;
    at->listed = &round->listed[round->listed_count++];
    *at->listed = (repl__fetch_response_partition){
        .index = read->index,
        .high_watermark = answer->high_watermark,
        .last_stable_offset = answer->last_stable_offset,
        .log_start_offset = answer->log_start_offset,
        .preferred_replica = answer->preferred_replica,
        .diverging = {answer->diverging_epoch, answer->diverging_end_offset},
        .leader = {-1, -1},
        .snapshot = {-1, -1}};
    if (answer->kafka_code)
        list_error(round, at->listed, answer);
    else
        list_records(round, at, read);
}

static void visit_entry(repl__fetch_round *round, visit *at, bool arrival, bool may_read)
{
    repl_fetch_channel *channel = round->channel;
    repl__cache_entry *entry = at->entry;
    repl__fetch_read read;
    read_entry(&read, channel, entry, arrival ? REPL_FETCH_ARRIVAL : 0,
               may_read ? round->bytes_left : 0, may_read && !round->has_records);
    round->file_count += read.file != NULL;
    const repl_fetch_answer *answer = &read.answer;
    count_entry(&channel->tally, entry, &read);
    if (is_rejection(answer->kafka_code))
        round->rejected_count++;
    else if (answer->kafka_code && !is_awaiting(entry))
        channel->tally.urgent = true;
    bool unusual = answer->kafka_code || redirects(answer);
    if (arrival && !unusual)
        entry->arrival_round = entry->session->round;
    /* A follower's position is noted on arrival only, so it must not fall idle before one. */
    bool noted = read.query.replica_id < 0 || entry->arrival_round == entry->session->round;
    at->settled = !unusual && noted && !answer->records_length &&
                  entry->offset >= repl__fetch_read_bound(&read) &&
                  !(answer->flags & (REPL_FETCH_PENDING | REPL_FETCH_REVISIT));
    if (channel->full || unusual || answer->records_length ||
        answer->high_watermark != entry->sent_high_watermark ||
        answer->log_start_offset != entry->sent_log_start_offset)
        list_answer(round, at, &read);
}

int repl__fetch_round_read(repl__fetch_round *round, repl_fetch_channel *channel, bool arrival,
                           repl_error *err)
{
    repl__arena *arena = &channel->cache->response_arena;
    repl__arena_reset(arena);
    *round = (repl__fetch_round){.channel = channel, .bytes_left = channel->max_bytes};
    channel->tally = (repl__fetch_tally){0};
    if (!plan_visits(round))
        return repl__fail_memory(err);
    /* A session moves served partitions to the back. A client without one may ask in the same order
     * each time, so its reads go on from where they stopped. */
    size_t first =
        channel->full && channel->first_reader < round->visit_count ? channel->first_reader : 0;
    for (size_t i = 0; i < round->visit_count; i++) {
        bool has_room = round->file_count < MOST_FILES;
        visit_entry(round, &round->visits[i], arrival, i >= first && has_room);
        if (has_room && round->file_count == MOST_FILES && channel->full)
            round->next_first_reader = i + 1;
    }
    repl__turn_spend(channel->cache->engine,
                     round->visit_count / 2 + round->file_count * FILE_WORK);
    return arena->failed ? repl__fail_memory(err) : 0;
}

/* Only neighbors share a topic, since the order of partitions is the order of service. */
static bool group_by_topic(repl__fetch_round *round)
{
    repl__fetch_response_topic *topics = repl__arena_alloc(&round->channel->cache->response_arena,
                                                           round->listed_count, sizeof *topics);
    if (!topics)
        return false;
    size_t count = 0;
    const repl__topic_key *previous = NULL;
    for (size_t i = 0; i < round->visit_count; i++) {
        const visit *at = &round->visits[i];
        if (!at->listed)
            continue;
        const repl__topic_key *key = at->entry->key;
        if (!count || key != previous)
            topics[count++] = (repl__fetch_response_topic){
                .name = {key->name, key->name_length}, .id = key->id, .partitions = {at->listed}};
        topics[count - 1].partitions.count++;
        previous = key;
    }
    round->response.topics.items = topics;
    round->response.topics.count = count;
    return true;
}

/* One bad file must not fail the other partitions in every response. */
static bool exclude_unreadable(repl__fetch_round *round, const repl_error *cause)
{
    for (size_t i = 0; i < round->visit_count; i++) {
        visit *at = &round->visits[i];
        if (!at->unreadable)
            continue;
        repl__say(round->channel->cache->engine, REPL_LEVEL_ERROR, "cannot serve a fetch: %s",
                  cause->message);
        at->unreadable = false;
        set_error(at->listed, KAFKA_KAFKA_STORAGE_ERROR, round->channel->version);
        return true;
    }
    return false;
}

static void commit_visit(repl_fetch_channel *channel, const visit *at)
{
    repl_fetch_cache *cache = channel->cache;
    repl__cache_entry *entry = at->entry;
    const repl__fetch_response_partition *listed = at->listed;
    entry->available_bytes = 0;
    entry->pending = false;
    if (listed) {
        entry->sent_high_watermark = listed->error ? -1 : listed->high_watermark;
        entry->sent_log_start_offset = listed->log_start_offset;
    }
    if (listed && listed->records.length) {
        if (!channel->full)
            entry->sequence = entry->session->next_sequence++;
        cache->stats.record_bytes += listed->records.length;
        if (channel->allowance.most_bytes)
            channel->allowance.sent_bytes += listed->records.length;
        if (cache->source.sent)
            cache->source.sent(cache->source.user, entry->partition->user,
                               entry->session->fetcher.replica_id, listed->records.length);
    }
    if (at->settled && entry->state == REPL__ENTRY_ACTIVE) {
        entry->state = REPL__ENTRY_IDLE;
        repl__unlink(&entry->work);
    }
}

int repl__fetch_round_send(repl__fetch_round *round, repl_error *err)
{
    repl_fetch_channel *channel = round->channel;
    round->response.session_id = channel->session->id;
    round->response.error = channel->refusal;
    if (!group_by_topic(round))
        return repl__fail_memory(err);
    repl_error cause;
    cause.size = sizeof cause;
    while (repl__response_write(&repl__fetch_api, channel->version, channel->correlation_id,
                                &round->response, channel->output, &cause)) {
        if (!exclude_unreadable(round, &cause))
            return repl__error_copy(err, &cause);
    }
    for (size_t i = 0; i < round->visit_count; i++)
        commit_visit(channel, &round->visits[i]);
    channel->first_reader = round->next_first_reader;
    return 0;
}
