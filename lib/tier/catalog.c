#include "tier/catalog.h"

repl__catalog repl__catalog_on(const repl_allocator *mem, uint64_t hash_seed)
{
    return (repl__catalog){
        .mem = mem, .hash_seed = hash_seed, .generation = 1, .newest_writer = -1};
}

void repl__segment_hold(const repl_allocator *mem, repl__remote_segment **holder,
                        repl__remote_segment *segment)
{
    repl__remote_segment *old = *holder;
    *holder = segment;
    if (segment)
        segment->holders++;
    if (old && --old->holders == 0) {
        repl__epochs_release(&old->epochs, mem);
        repl__free(mem, old);
    }
}

void repl__catalog_release(repl__catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++)
        repl__segment_hold(catalog->mem, &catalog->segments[i], NULL);
    repl__table_release(&catalog->by_id, catalog->mem);
    repl__free(catalog->mem, catalog->segments);
    repl__free(catalog->mem, catalog->floors);
    repl__free(catalog->mem, catalog->route);
    *catalog = repl__catalog_on(catalog->mem, catalog->hash_seed);
}

void repl__catalog_changed(repl__catalog *catalog)
{
    catalog->routed = false;
    catalog->route_count = 0;
}

static uint64_t hash_of(const repl__catalog *catalog, const repl_uuid *id)
{
    return repl__hash_bytes(catalog->hash_seed, id->bytes, sizeof id->bytes);
}

repl__remote_segment *repl__catalog_get(const repl__catalog *catalog, const repl_uuid *id)
{
    for (repl__table_node *node = repl__table_find(&catalog->by_id, hash_of(catalog, id)); node;
         node = repl__table_find_next(node)) {
        repl__remote_segment *segment = REPL__OWNER(node, repl__remote_segment, node);
        if (repl__uuid_equal(&segment->facts.id, id))
            return segment;
    }
    return NULL;
}

repl__remote_segment *repl__catalog_enter(repl__catalog *catalog, const repl__facts *facts)
{
    repl__remote_segment *segment = repl__catalog_get(catalog, &facts->id);
    if (segment)
        return segment;
    segment = repl__calloc(catalog->mem, 1, sizeof *segment);
    if (!segment ||
        repl__grow(catalog->mem, &catalog->segments, &catalog->capacity, catalog->count + 1,
                   sizeof(repl__remote_segment *)) ||
        repl__table_insert(&catalog->by_id, catalog->mem, &segment->node,
                           hash_of(catalog, &facts->id))) {
        repl__free(catalog->mem, segment);
        return NULL;
    }
    segment->holders = 1;
    segment->facts = *facts;
    catalog->segments[catalog->count++] = segment;
    catalog->newest_writer = REPL__MAX(catalog->newest_writer, facts->writer_epoch);
    repl__catalog_changed(catalog);
    return segment;
}

static void drop(repl__catalog *catalog, repl__remote_segment *segment)
{
    repl__table_remove(&catalog->by_id, &segment->node);
    repl__segment_hold(catalog->mem, &segment, NULL);
    repl__catalog_changed(catalog);
}

void repl__catalog_remove(repl__catalog *catalog, repl__remote_segment *segment)
{
    for (size_t i = 0; i < catalog->count; i++) {
        if (catalog->segments[i] != segment)
            continue;
        catalog->count--;
        memmove(catalog->segments + i, catalog->segments + i + 1,
                (catalog->count - i) * sizeof(repl__remote_segment *));
        drop(catalog, segment);
        return;
    }
}

static repl__floor *find_floor(const repl__catalog *catalog, const repl__facts *facts)
{
    for (size_t i = 0; i < catalog->floor_count; i++) {
        const repl__facts *other = &catalog->floors[i].facts;
        if (other->start == facts->start && other->writer_epoch == facts->writer_epoch &&
            other->first_epoch == facts->first_epoch)
            return &catalog->floors[i];
    }
    return NULL;
}

int repl__catalog_add_floor(repl__catalog *catalog, const repl__facts *facts, repl_error *err)
{
    repl__floor *floor = find_floor(catalog, facts);
    if (!floor) {
        if (repl__grow(catalog->mem, &catalog->floors, &catalog->floor_capacity,
                       catalog->floor_count + 1, sizeof *floor))
            return repl__fail_memory(err);
        floor = &catalog->floors[catalog->floor_count++];
        repl__catalog_changed(catalog);
    }
    *floor = (repl__floor){*facts, catalog->generation};
    catalog->newest_writer = REPL__MAX(catalog->newest_writer, facts->writer_epoch);
    return 0;
}

void repl__catalog_remove_floor(repl__catalog *catalog, const repl__facts *facts)
{
    repl__floor *floor = find_floor(catalog, facts);
    if (floor)
        *floor = catalog->floors[--catalog->floor_count];
}

/* Returns whether any of its objects is left. */
static bool forget_unseen(repl__remote_segment *segment, uint64_t generation)
{
    bool any = false;
    for (size_t object = 0; object < REPL__COUNT(segment->seen); object++) {
        if (segment->seen[object] < generation)
            segment->seen[object] = 0;
        any |= segment->seen[object] != 0;
    }
    segment->contested = false;
    return any;
}

void repl__catalog_prune(repl__catalog *catalog)
{
    size_t kept = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        repl__remote_segment *segment = catalog->segments[i];
        if (forget_unseen(segment, catalog->generation) || segment->uploading || segment->unsent)
            catalog->segments[kept++] = segment;
        else
            drop(catalog, segment);
    }
    catalog->count = kept;
    kept = 0;
    for (size_t i = 0; i < catalog->floor_count; i++)
        if (catalog->floors[i].seen == catalog->generation)
            catalog->floors[kept++] = catalog->floors[i];
    catalog->floor_count = kept;
    repl__catalog_changed(catalog);
}

/* A floor has no say over the segments of a later leader, whose log may be shorter. */
bool repl__segment_expired(const repl__catalog *catalog, const repl__remote_segment *segment)
{
    for (size_t i = 0; i < catalog->floor_count; i++) {
        const repl__facts *floor = &catalog->floors[i].facts;
        if (segment->facts.end <= floor->start &&
            segment->facts.writer_epoch <= floor->writer_epoch)
            return true;
    }
    return false;
}

static bool is_described(const repl__remote_segment *segment)
{
    return segment->finished && segment->has_epochs;
}

bool repl__segment_readable(const repl__catalog *catalog, const repl__remote_segment *segment)
{
    return is_described(segment) && !repl__segment_expired(catalog, segment);
}

bool repl__segment_holds(const repl__remote_segment *segment, int32_t epoch, int64_t offset)
{
    return segment->facts.start <= offset && offset < segment->facts.end &&
           repl__epochs_at(&segment->epochs, offset) == epoch;
}

static int64_t next_epoch_start(const repl__epochs *epochs, int64_t offset)
{
    size_t low = 0;
    size_t high = epochs->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (epochs->entries[middle].start_offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < epochs->count ? epochs->entries[low].start_offset : INT64_MAX;
}

int64_t repl__segment_agreement(const repl__remote_segment *segment, const repl__lineage *lineage)
{
    int64_t end = REPL__MIN(segment->facts.end, lineage->end);
    /* Below either's first entry nothing is known: it was trimmed, or predates epochs. */
    int64_t offset =
        REPL__MAX(next_epoch_start(&segment->epochs, -1), next_epoch_start(lineage->epochs, -1));
    offset = REPL__MAX(offset, lineage->start);
    while (offset < end) {
        if (repl__epochs_at(&segment->epochs, offset) != repl__epochs_at(lineage->epochs, offset))
            return offset;
        offset = REPL__MIN(next_epoch_start(&segment->epochs, offset),
                           next_epoch_start(lineage->epochs, offset));
    }
    return end;
}

static int compare_segments(const void *left, const void *right)
{
    const repl__remote_segment *first = *(repl__remote_segment *const *)left;
    const repl__remote_segment *second = *(repl__remote_segment *const *)right;
    const repl__facts *a = &first->facts;
    const repl__facts *b = &second->facts;
    if (is_described(first) != is_described(second))
        return is_described(first) ? -1 : 1;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->writer_epoch != b->writer_epoch)
        return a->writer_epoch > b->writer_epoch ? -1 : 1;
    return memcmp(a->id.bytes, b->id.bytes, sizeof a->id.bytes);
}

/* Routes prefer the first. */
typedef enum segment_rank {
    VALID,
    AGREEING,
    WITH_GAPS,
    DAMAGED,
    RANKS
} segment_rank;

static repl__stretch usable_part(repl__remote_segment *segment, const repl__lineage *lineage)
{
    int64_t end = repl__segment_agreement(segment, lineage);
    return (repl__stretch){segment, segment->facts.start,
                           segment->differs ? REPL__MIN(end, lineage->local_start) : end};
}

static segment_rank rank_of(const repl__stretch *part)
{
    const repl__remote_segment *segment = part->segment;
    if (segment->damaged)
        return DAMAGED;
    if (segment->has_gaps || !segment->facts.length_bytes)
        return WITH_GAPS;
    return part->end == segment->facts.end ? VALID : AGREEING;
}

/* The segments that reach farthest, of those that start at or below some offset. */
typedef struct sweep {
    size_t next;
    repl__stretch ranked[RANKS];
    int64_t valid_end; /* Of those that are neither damaged nor straddle a divergence. */
} sweep;

static void sweep_to(sweep *best, const repl__catalog *catalog, const repl__lineage *lineage,
                     int64_t offset)
{
    for (; best->next < catalog->finished_count; best->next++) {
        repl__remote_segment *segment = catalog->segments[best->next];
        if (segment->facts.start > offset)
            return;
        if (!repl__segment_readable(catalog, segment))
            continue;
        repl__stretch part = usable_part(segment, lineage);
        if (part.end > best->ranked[rank_of(&part)].end)
            best->ranked[rank_of(&part)] = part;
        if (part.end == segment->facts.end && !segment->damaged)
            best->valid_end = REPL__MAX(best->valid_end, part.end);
    }
}

static int64_t gapless_end(const repl__catalog *catalog, const repl__lineage *lineage)
{
    sweep best = {0};
    for (int64_t offset = lineage->local_start;; offset = best.valid_end) {
        sweep_to(&best, catalog, lineage, offset);
        if (best.valid_end <= offset)
            return offset;
    }
}

/* Returns where the route goes on, or INT64_MAX. */
static int64_t extend_route(repl__catalog *catalog, const sweep *best, int64_t offset)
{
    int64_t next_start = best->next < catalog->finished_count
                             ? catalog->segments[best->next]->facts.start
                             : INT64_MAX;
    for (segment_rank rank = VALID; rank < RANKS; rank++) {
        repl__stretch stretch = best->ranked[rank];
        if (!stretch.segment || stretch.end <= offset)
            continue;
        stretch.start = offset;
        /* A poor segment is used only until a better one may begin. */
        if (rank >= WITH_GAPS)
            stretch.end = REPL__MIN(stretch.end, next_start);
        stretch.segment->in_use = true;
        catalog->route[catalog->route_count++] = stretch;
        return stretch.end;
    }
    return next_start;
}

bool repl__catalog_avoid_gap(repl__catalog *catalog, repl__remote_segment *segment,
                             const repl__lineage *lineage, int64_t offset)
{
    for (size_t i = 0; i < catalog->count; i++) {
        repl__remote_segment *other = catalog->segments[i];
        if (other == segment || other->facts.start > offset || other->facts.end <= offset ||
            !repl__segment_readable(catalog, other))
            continue;
        repl__stretch part = usable_part(other, lineage);
        if (part.end > offset && rank_of(&part) < WITH_GAPS) {
            segment->has_gaps = true;
            repl__catalog_changed(catalog);
            return true;
        }
    }
    return false;
}

int repl__catalog_route(repl__catalog *catalog, const repl__lineage *lineage, repl_error *err)
{
    if (catalog->routed)
        return 0;
    /* Each stretch ends where some segment starts or ends. */
    if (repl__grow(catalog->mem, &catalog->route, &catalog->route_capacity, 2 * catalog->count,
                   sizeof *catalog->route))
        return repl__fail_memory(err);
    repl__sort(catalog->segments, catalog->count, sizeof(repl__remote_segment *), compare_segments);
    catalog->finished_count = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        catalog->segments[i]->in_use = false;
        catalog->finished_count += is_described(catalog->segments[i]);
    }

    sweep best = {0};
    for (int64_t offset = lineage->start; offset < INT64_MAX;
         offset = extend_route(catalog, &best, offset))
        sweep_to(&best, catalog, lineage, offset);
    catalog->covered = gapless_end(catalog, lineage);
    catalog->routed = true;
    return 0;
}

static size_t route_index(const repl__catalog *catalog, int64_t offset)
{
    size_t low = 0;
    size_t high = catalog->route_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (catalog->route[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const repl__stretch *repl__route_from(const repl__catalog *catalog, int64_t offset)
{
    size_t index = route_index(catalog, offset);
    return index < catalog->route_count ? &catalog->route[index] : NULL;
}

int64_t repl__route_reach(const repl__catalog *catalog, int64_t offset)
{
    for (size_t i = route_index(catalog, offset);
         i < catalog->route_count && catalog->route[i].start <= offset; i++)
        offset = catalog->route[i].end;
    return offset;
}

/* The lowest offset from which the tier and the local log together lack nothing. */
static int64_t unbroken_start(const repl__catalog *catalog, const repl__lineage *lineage)
{
    int64_t offset = lineage->local_start;
    for (size_t i = catalog->route_count; i-- > 0 && catalog->route[i].end >= offset;)
        offset = REPL__MIN(offset, catalog->route[i].start);
    return offset;
}

/* A floor names the epoch on one side of it. Two logs that have one epoch at that point agree on
 * all below it. */
static bool floor_fits(const repl__facts *floor, const repl__lineage *lineage)
{
    return floor->start <= lineage->end &&
           (repl__epochs_at(lineage->epochs, floor->start - 1) == floor->first_epoch ||
            repl__epochs_at(lineage->epochs, floor->start) == floor->first_epoch);
}

/* Epochs can repeat, so a floor takes local records only as far as they were seen to be the same as
 * those of a segment that its writer knew. */
static int64_t proven_end(const repl__catalog *catalog, const repl__facts *floor,
                          const repl__lineage *lineage)
{
    int64_t end = lineage->local_start;
    for (size_t i = 0; end < floor->start && i < catalog->count; i++)
        if (catalog->segments[i]->facts.writer_epoch <= floor->writer_epoch)
            end = REPL__MAX(end, catalog->segments[i]->matched_end);
    return end;
}

int64_t repl__catalog_floor(const repl__catalog *catalog, const repl__lineage *lineage)
{
    int64_t start = lineage->start;
    for (size_t i = 0; i < catalog->floor_count; i++) {
        const repl__facts *floor = &catalog->floors[i].facts;
        int64_t allowed = floor_fits(floor, lineage) ? proven_end(catalog, floor, lineage)
                                                     : unbroken_start(catalog, lineage);
        /* A later leader that copied records below the floor has not accepted it. */
        for (size_t k = 0; k < catalog->route_count && catalog->route[k].start < floor->start; k++)
            if (catalog->route[k].segment->facts.writer_epoch > floor->writer_epoch)
                allowed = REPL__MIN(allowed, catalog->route[k].start);
        start = REPL__MAX(start, REPL__MIN(floor->start, allowed));
    }
    return start;
}

const repl__facts *repl__newest_floor(const repl__catalog *catalog)
{
    const repl__facts *newest = NULL;
    for (size_t i = 0; i < catalog->floor_count; i++) {
        const repl__facts *floor = &catalog->floors[i].facts;
        if (!newest || floor->writer_epoch > newest->writer_epoch ||
            (floor->writer_epoch == newest->writer_epoch && floor->start > newest->start))
            newest = floor;
    }
    return newest;
}

/* Where several fit, the history that won is that of the newest epoch. */
static const repl__remote_segment *segment_before(const repl__catalog *catalog,
                                                  const repl__lineage *lineage)
{
    const repl__remote_segment *best = NULL;
    int32_t best_epoch = -1;
    int32_t most_epoch = lineage->epochs->count ? lineage->epochs->entries[0].epoch : INT32_MAX;
    for (size_t i = 0; i < catalog->count; i++) {
        const repl__remote_segment *segment = catalog->segments[i];
        if (segment->facts.start >= lineage->start || segment->facts.end < lineage->start ||
            segment->differs || !repl__segment_readable(catalog, segment) ||
            repl__segment_agreement(segment, lineage) < REPL__MIN(segment->facts.end, lineage->end))
            continue;
        int32_t epoch = repl__epochs_at(&segment->epochs, lineage->start - 1);
        if (epoch <= most_epoch && (!best || epoch > best_epoch)) {
            best = segment;
            best_epoch = epoch;
        }
    }
    return best;
}

int repl__catalog_trace_back(const repl__catalog *catalog, repl__epochs *epochs, int64_t *start,
                             int64_t least, int64_t end)
{
    while (*start > least) {
        const repl__remote_segment *segment =
            segment_before(catalog, &(repl__lineage){epochs, *start, *start, end});
        if (!segment)
            break;
        repl__epochs joined = {0};
        int rc = repl__epochs_copy(&joined, catalog->mem, &segment->epochs);
        repl__epochs_cut_end(&joined, *start);
        for (size_t i = 0; !rc && i < epochs->count; i++)
            rc = repl__epochs_assign(&joined, catalog->mem, epochs->entries[i].epoch,
                                     REPL__MAX(epochs->entries[i].start_offset, *start));
        repl__epochs_release(epochs, catalog->mem);
        *epochs = joined;
        if (rc)
            return rc;
        *start = REPL__MAX(segment->facts.start, least);
        repl__epochs_cut_front(epochs, *start);
    }
    return 0;
}
