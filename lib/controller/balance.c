#include "controller/balance.h"

#include "controller/partition_change.h"

typedef struct load {
    int32_t broker_id;
    bool is_fenced;
    size_t replica_count, leader_count; /* The latter as the preferred one. */
} load;

/* Of the brokers that take replicas. */
typedef struct loads {
    load *items;
    size_t count;
} loads;

static load *load_of(const loads *all, int32_t broker_id)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].broker_id == broker_id)
            return &all->items[i];
    return NULL;
}

static loads count_replicas(repl__decision *decision, int32_t left_out)
{
    size_t most = repl__map_count(&decision->state.entries.sections[REPL__BROKERS]);
    loads all = {repl__decision_alloc(decision, most, sizeof *all.items), 0};
    for (size_t i = 0; all.items && i < most; i++) {
        const repl__broker_record *broker = repl__registration_at(decision, i);
        if (broker->broker_id != left_out && !repl__is_cordoned(broker))
            all.items[all.count++] = (load){broker->broker_id, broker->fenced, 0, 0};
    }
    repl__partition_walk walk = repl__partitions_from(decision, 0);
    while (repl__partitions_next(decision, &walk)) {
        for (size_t i = 0; i < walk.partition.replicas.count; i++) {
            load *holder = load_of(&all, walk.partition.replicas.items[i]);
            if (!holder)
                continue;
            holder->replica_count++;
            holder->leader_count += i == 0;
        }
    }
    return all;
}

/* The replicas that it will have once any move is over. */
static repl__i32_array destination_of(const repl__partition_change *change)
{
    return repl__ids_without(change->decision, change->old.replicas, change->old.removing_replicas);
}

static void move_to(repl__partition_change *change, repl__i32_array wanted)
{
    repl__decision *decision = change->decision;
    const repl__partition_record *old = &change->old;
    repl__partition_record *target = &change->target;
    target->removing_replicas = repl__ids_without(decision, old->replicas, wanted);
    target->adding_replicas = repl__ids_without(
        decision, wanted, repl__ids_without(decision, old->replicas, old->adding_replicas));
    target->replicas = repl__ids_joined(decision, wanted, target->removing_replicas);
    repl__change_commit(change);
}

/* The first replica is the preferred leader. */
static void add_replica(repl__partition_change *change, int32_t broker_id, bool goes_first)
{
    repl__i32_array added = {&broker_id, 1};
    change->target.replicas = goes_first
                                  ? repl__ids_joined(change->decision, added, change->old.replicas)
                                  : repl__ids_joined(change->decision, change->old.replicas, added);
    repl__change_commit(change);
}

static void relieve_fullest(repl__partition_change *change, const loads *all, int32_t broker_id,
                            bool goes_first)
{
    repl__i32_array replicas = change->old.replicas;
    load *fullest = NULL;
    for (size_t i = !goes_first && replicas.count > 1; i < replicas.count; i++) {
        load *holder = load_of(all, replicas.items[i]);
        if (holder && (!fullest || holder->replica_count > fullest->replica_count))
            fullest = holder;
    }
    if (!fullest)
        return;
    fullest->replica_count--;
    repl__i32_array added = {&broker_id, 1};
    repl__i32_array kept =
        repl__ids_without(change->decision, replicas, (repl__i32_array){&fullest->broker_id, 1});
    move_to(change, goes_first ? repl__ids_joined(change->decision, added, kept)
                               : repl__ids_joined(change->decision, kept, added));
}

/* Each partition earns the new broker its share of a replica and of a leadership, and it takes one
 * whenever those add up. So it gets an even part of every topic. */
void repl__welcome_broker(repl__decision *decision, int32_t broker_id)
{
    loads all = count_replicas(decision, broker_id);
    size_t broker_count = all.count + 1;
    size_t even_count = (size_t)decision->state.topics.partition_count / broker_count;
    size_t replica_shares = 0;
    size_t leader_shares = 0;
    repl__partition_walk walk = repl__partitions_from(decision, 0);
    while (all.count && repl__partitions_next(decision, &walk)) {
        const repl__partition_record *partition = &walk.partition;
        size_t factor = partition->replicas.count;
        if (partition->adding_replicas.count || partition->removing_replicas.count ||
            repl__has_id(partition->replicas, broker_id))
            continue;
        bool grows = factor == all.count && factor < REPL__GROWN_FACTOR;
        replica_shares += grows ? broker_count : factor;
        leader_shares++;
        repl__partition_change change;
        if (replica_shares < broker_count ||
            !repl__change_begin(decision, &walk.topic->id, partition->partition_id, &change))
            continue;
        replica_shares -= broker_count;
        load *leader = load_of(&all, partition->replicas.items[0]);
        bool goes_first =
            leader_shares >= broker_count && leader && leader->leader_count > even_count;
        if (goes_first) {
            leader_shares -= broker_count;
            leader->leader_count--;
        }
        if (grows)
            add_replica(&change, broker_id, goes_first);
        else
            relieve_fullest(&change, &all, broker_id, goes_first);
    }
}

/* One that is up comes before any that is fenced. */
static load *emptiest(const loads *all, repl__i32_array taken)
{
    load *best = NULL;
    for (load *one = all->items; one < all->items + all->count; one++)
        if (!repl__has_id(taken, one->broker_id) &&
            (!best || (one->is_fenced == best->is_fenced ? one->replica_count < best->replica_count
                                                         : best->is_fenced)))
            best = one;
    return best;
}

bool repl__empty_broker(repl__decision *decision, int32_t broker_id)
{
    loads all = count_replicas(decision, broker_id);
    bool was_empty = true;
    repl__partition_walk walk = repl__partitions_from(decision, 0);
    while (repl__partitions_next(decision, &walk)) {
        repl__partition_change change;
        if (!repl__has_id(walk.partition.replicas, broker_id))
            continue;
        was_empty = false;
        if (!repl__change_begin(decision, &walk.topic->id, walk.partition.partition_id, &change))
            continue;
        repl__i32_array wanted = destination_of(&change);
        int position = repl__id_position(wanted, broker_id);
        load *heir = position < 0 ? NULL : emptiest(&all, wanted);
        if (heir) {
            heir->replica_count++;
            wanted.items[position] = heir->broker_id;
            move_to(&change, wanted);
        } else if (position >= 0 && wanted.count > 1) {
            move_to(&change, repl__ids_without(decision, wanted, (repl__i32_array){&broker_id, 1}));
        }
    }
    return was_empty;
}
