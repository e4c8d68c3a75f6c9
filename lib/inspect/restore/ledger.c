/* An object that holds the last records of a quiet partition, or the settings, leaves no hole when
 * it is lost. Only the mirror's ledger, in its newest object, tells that it should be there. */
#include <inttypes.h>

#include "inspect/restore/state.h"

static void check_note(repl_restore *work, repl__piece_kind kind, int64_t time_ms, const char *what)
{
    const repl__tail_piece *latest = repl__latest_note(&work->tails, kind, INT64_MAX);
    if (!work->tails.damage.code && time_ms > (latest ? latest->time_ms : -1))
        repl__error_set(&work->tails.damage, REPL_ECORRUPT,
                        "the tier lacks the latest %s: a tail object is missing", what);
}

int repl__restore_read_ledger(repl_restore *work, repl_error *err)
{
    if (work->has_ledger)
        return 0;
    repl__buffer content = repl__buffer_on(work->mem);
    int rc = repl__restore_fetch_note(work, REPL__NOTE_LEDGER, INT64_MAX, &content, err);
    if (!rc)
        rc = repl__ledger_decode(&content, &work->arena, &work->ledger, err);
    if (!rc && content.length) {
        check_note(work, REPL__NOTE_CLUSTER, work->ledger.cluster_ms, "settings and ACLs");
        check_note(work, REPL__NOTE_OFFSETS, work->ledger.offsets_ms, "offsets of groups");
    }
    work->has_ledger = !rc;
    repl__buffer_release(&content);
    return rc;
}

static const repl__ledger_entry *entry_of(const repl_restore *work, const repl__restored_part *part)
{
    const repl__ledger_entry key = {.topic_id = part->name.topic_id,
                                    .partition = part->name.partition};
    return repl__search(&key, work->ledger.entries.items, work->ledger.entries.count, sizeof key,
                        repl__ledger_entry_order);
}

static int report_loss(repl_restore *work, repl__restored_part *part,
                       const repl__ledger_entry *entry, repl_error *err)
{
    int64_t first = REPL__MAX(part->next, entry->start);
    repl_error cause = REPL__ERROR_INIT;
    repl__error_set(&cause, REPL_ECORRUPT,
                    "the tier lacks offsets %" PRId64 " to %" PRId64
                    ", which were uploaded: an object is missing or damaged",
                    first, entry->end - 1);
    if (part->info.hole_offset < 0)
        part->info.hole_offset = first;
    return repl__part_fail(work, part, &cause, err);
}

int repl__restore_check_ledger(repl_restore *work, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < work->part_count; i++) {
        repl__restored_part *part = &work->parts[i];
        const repl__ledger_entry *entry = entry_of(work, part);
        if (!entry || !repl__part_wants_more(part) || part->limit < INT64_MAX ||
            part->next >= entry->end)
            continue;
        /* One whose records have all expired goes on at its offset. */
        if (!part->has_start && REPL__MAX(entry->start, part->floor) >= entry->end) {
            rc = repl__part_skip_to(work, part, entry->end, entry->end, err);
        } else if (!work->has_looked_again) {
            /* A mirror that runs may have put a first segment in the place of a tail. */
            work->has_looked_again = work->must_repeat = true;
            break;
        } else if (part->floor < entry->end) {
            rc = report_loss(work, part, entry, err);
        }
    }
    return rc;
}
