/* One partition's part of a Fetch: the session cache's source. */
#include "replica/state.h"

#define FOLLOWER_READS_SINCE 11
#define ZSTD_SINCE 10

static void hint_leader(const repl__replicas *set, repl__fetch_read *read)
{
    repl_fetch_answer *answer = &read->answer;
    const repl__peer *peer = repl__peer_find(set, answer->leader_id);
    if (!peer || !peer->address.port)
        return;
    answer->leader_host = peer->address.host;
    answer->leader_port = peer->address.port;
    answer->leader_rack = peer->rack[0] ? peer->rack : NULL;
    if (set->hooks.redirect)
        set->hooks.redirect(set->hooks.user, read->query.channel_user, answer);
}

static void refuse(const repl__replica *replica, repl__fetch_read *read, int16_t kafka_code)
{
    repl_fetch_answer *answer = &read->answer;
    answer->kafka_code = kafka_code;
    /* A mirror's leader belongs to another cluster. */
    if (replica->role == REPL__ROLE_MIRROR)
        return;
    answer->leader_id = replica->leader_id;
    answer->leader_epoch = replica->leader_epoch;
    hint_leader(replica->set, read);
}

static int16_t admit_follower(repl__replica *replica, const repl_fetch_query *query,
                              repl__assigned_replica **member)
{
    if (replica->role != REPL__ROLE_LEADER || query->replica_id == replica->leader_id)
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    *member = repl__assigned_replica_find(replica, query->replica_id);
    if (!*member)
        return query->leader_epoch >= 0 ? KAFKA_UNKNOWN_LEADER_EPOCH : KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (query->replica_epoch < 0)
        return KAFKA_NONE;
    const repl__peer *peer = repl__peer_find(replica->set, query->replica_id);
    int64_t registered =
        peer && peer->broker_epoch >= 0 ? peer->broker_epoch : (*member)->broker_epoch;
    return query->replica_epoch < registered ? KAFKA_NOT_LEADER_OR_FOLLOWER : KAFKA_NONE;
}

static bool is_zstd_topic(const repl__replica *replica)
{
    return repl__log_setting(replica->log, REPL__COMPRESSION_TYPE) == REPL_CODEC_ZSTD;
}

/* member is set for a follower. */
static int16_t admit(repl__replica *replica, const repl__fetch_read *read,
                     repl__assigned_replica **member)
{
    const repl__replica_hooks *hooks = &replica->set->hooks;
    const repl_fetch_query *query = &read->query;
    bool from_follower = query->replica_id >= 0;
    if (!from_follower && hooks->may_read &&
        !hooks->may_read(hooks->user, query->channel_user, replica->topic))
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    bool may_read_follower = query->replica_id == REPL__DEBUGGING_REPLICA_ID ||
                             (!from_follower && read->version >= FOLLOWER_READS_SINCE);
    int16_t refusal = repl__replica_refusal(replica, query->leader_epoch, may_read_follower);
    if (refusal)
        return refusal;
    if (read->version < ZSTD_SINCE && is_zstd_topic(replica))
        return KAFKA_UNSUPPORTED_COMPRESSION_TYPE;
    return from_follower ? admit_follower(replica, query, member) : KAFKA_NONE;
}

static void report_offsets(const repl__replica *replica, repl__fetch_read *read)
{
    const repl__log_offsets *offsets = replica->offsets;
    bool warns = read->query.replica_id >= 0 && repl__log_start_is_inferred(replica->log);
    read->answer.log_start_offset =
        warns ? repl__flip_inferred_start(offsets->start) : offsets->start;
    read->answer.last_stable_offset = offsets->stable;
    read->answer.high_watermark = offsets->watermark;
    read->answer.log_end_offset = offsets->end;
}

/* False if the answer is an error or a divergence. */
static bool check_position(const repl__replica *replica, repl__fetch_read *read)
{
    const repl_fetch_query *query = &read->query;
    repl_fetch_answer *answer = &read->answer;
    bool in_range = query->offset >= replica->offsets->start;
    if (in_range && query->last_fetched_epoch >= 0) {
        int32_t epoch;
        int64_t end =
            repl__epochs_end_offset(repl__log_epochs(replica->log), query->last_fetched_epoch,
                                    replica->offsets->end, &epoch);
        in_range = end >= 0;
        if (in_range && (epoch < query->last_fetched_epoch || end < query->offset)) {
            answer->diverging_epoch = epoch;
            answer->diverging_end_offset = end;
            return false;
        }
    }
    if (!in_range || query->offset > replica->offsets->end)
        answer->kafka_code = KAFKA_OFFSET_OUT_OF_RANGE;
    else if (query->replica_id >= 0 && query->offset < replica->offsets->local_start)
        answer->kafka_code = KAFKA_OFFSET_MOVED_TO_TIERED_STORAGE;
    return !answer->kafka_code;
}

/* The in-sync follower in the consumer's rack that is furthest on, unless the leader is there. */
static int32_t preferred_replica(const repl__replica *replica, const repl__fetch_read *read)
{
    if (!read->rack[0] || replica->role != REPL__ROLE_LEADER ||
        !repl__ends_with(repl__setting_text(repl__replica_engine(replica), REPL__REPLICA_SELECTOR),
                         "RackAwareReplicaSelector"))
        return -1;
    const repl__assigned_replica *best = NULL;
    for (size_t i = 0; i < replica->member_count; i++) {
        const repl__assigned_replica *member = &replica->members[i];
        const repl__peer *peer = repl__peer_find(replica->set, member->id);
        if (!member->in_isr || !peer || strcmp(peer->rack, read->rack) != 0)
            continue;
        if (member->id == replica->leader_id)
            return -1;
        bool covers =
            member->start_offset <= read->query.offset && read->query.offset <= member->end_offset;
        if (covers && (!best || member->end_offset > best->end_offset))
            best = member;
    }
    return best ? best->id : -1;
}

static int add_aborted(void *context, int64_t producer_id, int64_t first_offset)
{
    repl__replicas *set = context;
    int rc = repl__grow(&set->engine->env.mem, &set->aborted, &set->aborted_capacity,
                        set->aborted_count + 1, sizeof *set->aborted);
    if (!rc)
        set->aborted[set->aborted_count++] = (repl_fetch_aborted){producer_id, first_offset};
    return rc;
}

static bool wants_aborted(const repl__fetch_read *read)
{
    return (read->query.flags & (REPL_FETCH_COMMITTED | REPL_FETCH_MEASURE)) ==
           REPL_FETCH_COMMITTED;
}

static uint32_t isolation_of(const repl_fetch_query *query)
{
    if (query->replica_id >= 0)
        return REPL_READ_APPENDED;
    return query->flags & REPL_FETCH_COMMITTED ? REPL_READ_COMMITTED : REPL_READ_UNCOMMITTED;
}

static int read_local(repl__replica *replica, repl__fetch_read *read, int64_t offset,
                      repl_error *err)
{
    repl__log_query query = {.offset = offset,
                             .isolation = isolation_of(&read->query),
                             .most_bytes = (size_t)read->query.max_bytes,
                             .at_least_one = read->at_least_one,
                             .read_ahead = true};
    int64_t bound = repl__fetch_read_bound(read);
    repl__log_range range;
    int rc = repl__log_locate(replica->log, &query, &range, err);
    if (!rc && range.length && wants_aborted(read))
        rc = repl__log_aborts(replica->log, query.offset, range.next_offset, add_aborted,
                              replica->set, err);
    if (rc)
        return rc;
    read->file = range.file;
    read->position = range.position;
    read->stable_bytes = range.committed ? range.length : 0;
    read->answer.records_length = (size_t)range.length;
    read->cut = range.length ? range.next_offset < bound : range.first_bytes != 0;
    /* A read stays within one segment, so one that reached its end will not grow. */
    if (read->cut && range.length &&
        repl__log_segment_at(replica->log, query.offset) !=
            repl__log_segment_at(replica->log, bound))
        read->answer.flags |= REPL_FETCH_URGENT;
    return 0;
}

static int read_remote(repl__replica *replica, repl__fetch_read *read, repl_error *err)
{
    /* The records exist, so a consumer must wait for them and not be sent past them. */
    if (!replica->tier)
        return repl__fail(err, REPL_ENOTFOUND, "it has moved to a tier, and this node has none");
    repl__tier_query query = {.offset = read->query.offset,
                              .end_offset = repl__fetch_read_bound(read),
                              .max_bytes = (size_t)read->query.max_bytes,
                              .at_least_one = read->at_least_one,
                              .committed = read->query.flags & REPL_FETCH_COMMITTED};
    repl__tier_records records;
    int rc = repl__tier_read(replica->tier, &query, &records, err);
    for (size_t i = 0; !rc && wants_aborted(read) && i < records.abort_count; i++)
        rc = add_aborted(replica->set, records.aborts[i].producer_id,
                         records.aborts[i].first_offset);
    if (rc)
        return rc;
    /* The rest of the remote part is a gap in the offsets. */
    if (!records.length && records.next_offset >= replica->offsets->local_start)
        return read_local(replica, read, records.next_offset, err);
    read->cut = true;
    read->answer.records = records.data;
    read->answer.records_length = records.length;
    read->answer.flags |= records.length ? REPL_FETCH_URGENT : 0;
    return 0;
}

static void read_records(repl__replica *replica, repl__fetch_read *read)
{
    const repl__log_offsets *offsets = replica->offsets;
    const repl_fetch_query *query = &read->query;
    if (query->offset >= repl__fetch_read_bound(read))
        return;
    bool local = query->offset >= offsets->local_start;
    /* The offsets alone show that there is a byte, which is all that most long polls wait for. */
    bool at_tail =
        query->flags & REPL_FETCH_MEASURE && query->max_bytes == 1 && local && !read->was_pending;
    if (at_tail || !query->max_bytes) {
        read->cut = true;
        return;
    }
    repl_error cause = REPL__ERROR_INIT;
    replica->set->aborted_count = 0;
    int rc = local ? read_local(replica, read, query->offset, &cause)
                   : read_remote(replica, read, &cause);
    read->answer.aborted = replica->set->aborted;
    read->answer.aborted_count = replica->set->aborted_count;
    if (rc == REPL_EAGAIN) {
        replica->read_pending = true;
        read->answer.flags |= REPL_FETCH_PENDING;
    } else if (rc == REPL_ERANGE) {
        read->answer.kafka_code = KAFKA_OFFSET_OUT_OF_RANGE;
    } else if (rc) {
        if (repl__replica_may_complain(replica))
            repl__replica_say(replica, REPL_LEVEL_ERROR, "cannot read offset %lld: %s",
                              (long long)query->offset,
                              rc == REPL_ENOMEM ? repl_strerror(rc) : cause.message);
        read->answer.kafka_code = KAFKA_KAFKA_STORAGE_ERROR;
    }
}

static bool is_throttled(repl__replica *replica, const repl__assigned_replica *member)
{
    repl__replicas *set = replica->set;
    return replica->leader_throttled && !member->in_isr &&
           repl__rate_wait_ms(
               &set->leader_rate, repl__now_ms(set->engine),
               repl__node_setting(set->engine, set->settings, REPL__LEADER_THROTTLED_RATE)) > 0;
}

static void serve_follower(repl__replica *replica, repl__assigned_replica *member,
                           repl__fetch_read *read)
{
    if (read->query.flags & REPL_FETCH_ARRIVAL) {
        repl__leader_note_fetch(replica, member, &read->query);
        report_offsets(replica, read);
    }
    /* Joining the ISR is tested on each fetch, so only a member that is up to date may idle. */
    if (!member->in_isr || member->end_offset != read->query.offset)
        read->answer.flags |= REPL_FETCH_REVISIT;
    if (!is_throttled(replica, member))
        read_records(replica, read);
}

/* The follower does not know yet whether it has this log's records, so its offset commits none. */
static void serve_comparison(repl__replica *replica, repl__fetch_read *read)
{
    repl_fetch_answer *answer = &read->answer;
    answer->flags |= REPL_FETCH_REVISIT;
    read_records(replica, read);
    bool has_batch = answer->records_length || read->cut || answer->flags & REPL_FETCH_PENDING;
    if (!has_batch && !answer->kafka_code && read->query.offset < replica->offsets->end)
        answer->kafka_code = REPL__NO_BATCH_TO_COMPARE;
}

static void explain_missing(const repl__replicas *set, repl__fetch_read *read)
{
    if (!set->hooks.explain_missing)
        return;
    set->hooks.explain_missing(set->hooks.user, &read->query, read->topic, read->topic_id,
                               read->index, &read->answer);
    hint_leader(set, read);
}

static void read_partition(void *user, repl__fetch_read *read)
{
    if (!read->known) {
        explain_missing(user, read);
        return;
    }
    repl__replica *replica = read->query.partition_user;
    repl__assigned_replica *member = NULL;
    int16_t refusal = admit(replica, read, &member);
    if (refusal) {
        refuse(replica, read, refusal);
        return;
    }
    report_offsets(replica, read);
    if (!check_position(replica, read))
        return;
    if (member && read->query.log_start_offset == REPL__COMPARING_LOG_START) {
        serve_comparison(replica, read);
        return;
    }
    if (member) {
        serve_follower(replica, member, read);
        return;
    }
    read->answer.preferred_replica = preferred_replica(replica, read);
    if (read->answer.preferred_replica < 0)
        read_records(replica, read);
}

static void note_current(void *user, void *partition_user, int32_t replica_id, int64_t time_ms)
{
    (void)user;
    repl__leader_note_current(partition_user, replica_id, time_ms);
}

static void note_sent(void *user, void *partition_user, int32_t replica_id, size_t bytes)
{
    repl__replicas *set = user;
    const repl__replica *replica = partition_user;
    if (replica_id < 0) {
        set->counters.consumed_bytes += bytes;
        return;
    }
    set->counters.replicated_out_bytes += bytes;
    if (replica->leader_throttled)
        repl__rate_add(&set->leader_rate, repl__now_ms(set->engine), bytes);
}

repl__fetch_source repl__replicas_fetch_source(repl__replicas *set)
{
    return (repl__fetch_source){set, read_partition, note_current, note_sent};
}
