/* A transaction's markers are all written before the next one's records, so in order of time they
 * fall into groups, and the answer is a border between two groups.
 *
 * Brokers date the markers. A record's time counts only if the producer's history shows that it
 * follows the clock. Even then a record can be older than the marker before it, since EndTxn is
 * answered before the markers are written. */
#include "inspect/restore/undecided.h"

/* Markers this close are taken for one transaction's. */
#define SAME_MOMENT_MS 10
#define CLOCK_SLACK_MS 1000
/* One span is clearly longer than another at this ratio. */
#define CLEAR_RATIO 4

static bool follows_its_marker(const repl__txn_part *item)
{
    return item->first_ms >= item->previous_ms - CLOCK_SLACK_MS;
}

repl__txn_history repl__txn_history_of(repl__txn_part *items, size_t count, int64_t end_ms)
{
    bool is_never_ahead = true;
    bool is_in_step = true;
    bool has_fresh_one = false;
    for (const repl__txn_part *item = items; item < items + count; item++) {
        is_never_ahead &= item->last_ms <= item->marker_ms;
        is_in_step &= follows_its_marker(item);
        has_fresh_one |= item->last_ms >= item->marker_ms - CLOCK_SLACK_MS;
    }
    return (repl__txn_history){items, count, end_ms, is_never_ahead,
                               is_never_ahead && is_in_step && has_fresh_one};
}

static int64_t pause_before(const repl__txn_history *history, size_t index)
{
    const repl__txn_part *item = &history->items[index];
    return index ? item->marker_ms - item[-1].marker_ms : INT64_MAX;
}

/* Where the group with that marker begins, but not before `least`. A group has one marker in each
 * partition, so a border lies after any earlier one there, most likely at the longest pause. */
static size_t start_of_group(const repl__txn_history *history, size_t least, size_t index)
{
    int64_t earlier_ms = history->items[index].marker_ms - REPL__MARKER_SPREAD_MS;
    size_t start = index;
    for (; index > least; index--) {
        earlier_ms = REPL__MAX(earlier_ms, history->items[index].previous_ms);
        if (history->items[index - 1].marker_ms <= earlier_ms)
            break;
        if (pause_before(history, index - 1) > pause_before(history, start))
            start = index - 1;
    }
    return start;
}

static bool joins_previous_marker(const repl__txn_part *ended, const repl__txn_part *open)
{
    return ended->marker_ms - open->previous_ms <= SAME_MOMENT_MS;
}

/* The open records are nearer to its records than to its end, so they are likely a part of it. */
static bool seems_the_same(const repl__txn_part *ended, const repl__txn_part *open)
{
    int64_t end_ms =
        ended->next_ms < 0 ? ended->marker_ms : REPL__MIN(ended->marker_ms, ended->next_ms);
    return !joins_previous_marker(ended, open) &&
           open->first_ms - ended->last_ms < end_ms - open->last_ms;
}

/* Whether the latest marker's partners cannot lie just past the end of the backup. */
static bool has_finished(const repl__txn_history *history, const repl__txn_part *open,
                         bool has_clock_times)
{
    const repl__txn_part *last = &history->items[history->count - 1];
    int64_t missing_ms = history->end_ms - last->marker_ms;
    if (joins_previous_marker(last, open) || last->next_ms >= 0 ||
        missing_ms > REPL__MARKER_SPREAD_MS)
        return true;
    /* The marker came right after the open records, and long after its own. */
    return has_clock_times && REPL__MIN(missing_ms, open->first_ms - last->last_ms) >
                                  CLEAR_RATIO * (last->marker_ms - open->last_ms + 1);
}

size_t repl__first_undecided(const repl__txn_history *history, const repl__txn_part *open)
{
    bool has_clock_times = history->has_clock_times && follows_its_marker(open);
    int64_t earlier_ms =
        REPL__MAX(open->previous_ms, history->is_never_ahead ? open->last_ms - 1 : -1);
    size_t first = history->count;
    while (first && history->items[first - 1].marker_ms > earlier_ms)
        first--;
    for (size_t i = first; has_clock_times && i < history->count; i++) {
        bool is_no_earlier = history->items[i].last_ms >= open->first_ms;
        if (!is_no_earlier && !seems_the_same(&history->items[i], open))
            continue;
        size_t start = start_of_group(history, first, i);
        bool is_clear = is_no_earlier && pause_before(history, start) > SAME_MOMENT_MS;
        return is_clear ? start : start_of_group(history, 0, start);
    }
    if (first == history->count || has_finished(history, open, has_clock_times))
        return history->count;
    return start_of_group(history, 0, history->count - 1);
}
