/* A load's verdicts on what is missing. A loss fails the load before any file that bears witness to
 * it has been changed, so that every later load and verify finds the same. */
#include <inttypes.h>

#include "log/recovery/load.h"

static int fail_for(const repl__load *load, repl__loss loss, repl_error *err)
{
    repl__error_set(err, REPL_ECORRUPT,
                    "%s: offsets %" PRId64 " to %" PRId64
                    " are missing: %s; put the files back, or repair the log",
                    load->dir.path, loss.first, loss.last, loss.cause);
    err->offset = loss.first;
    return REPL_ECORRUPT;
}

int repl__load_gather(repl__load *load, repl_error *err)
{
    const repl__log_options *options = &load->options;
    repl__evidence *evidence = &load->evidence;
    evidence->dir = load->dir;
    evidence->listing = &load->listing;
    evidence->clean = options->clean;
    evidence->recovery_point = options->recovery_point;
    evidence->checkpointed_start = options->start_offset;
    evidence->cleaned_offset = options->first_dirty_offset;
    repl__resume resume = load->resume;
    if (resume.sequence && load->hints.sequence == resume.sequence)
        resume.synced = load->hints.synced;
    int rc = repl__evidence_gather(evidence, &resume, &load->epochs, &load->topic_id, err);
    if (load->reloads)
        evidence->synced_offset = options->recovery_point;
    return rc;
}

int repl__load_judge_start(repl__load *load, repl_error *err)
{
    repl__evidence *evidence = &load->evidence;
    if (!load->segments.count)
        return repl__load_judge_end(load, REPL__MAX(evidence->floor, 0), err);
    if (load->reloads)
        return 0;
    int64_t first_base = load->segments.items[0].base_offset;
    const repl__loss loss = repl__evidence_judge_start(evidence, first_base);
    if (loss.cause)
        return fail_for(load, loss, err);
    if (first_base <= REPL__MAX(evidence->floor, 0))
        return 0;
    int rc = 0;
    /* A tiered log keeps the start that it knows. */
    if (!evidence->tiered || evidence->start_offset < 0) {
        rc = repl__inferred_mark_put(&load->dir, first_base, evidence->inferred_mark, err);
        evidence->inferred_mark = first_base;
    }
    if (rc || evidence->floor < 0)
        return rc;
    /* What excused these segments may be gone by the next load. */
    rc = repl__start_mark_put(&load->dir, first_base, evidence->start_mark, err);
    evidence->start_mark = first_base;
    return rc;
}

bool repl__load_is_vouched(const repl__load *load, size_t index)
{
    const repl__segment *segment = &load->segments.items[index];
    return repl__evidence_vouches(&load->evidence, segment->base_offset, segment->size,
                                  segment[1].base_offset);
}

int repl__load_judge_gap(repl__load *load, size_t index, int64_t end, repl_error *err)
{
    if (load->reloads)
        return 0;
    const repl__segment *segment = &load->segments.items[index];
    repl__loss loss = {end, segment[1].base_offset - 1, NULL};
    int rc =
        repl__evidence_judge_gap(&load->evidence, segment->base_offset, segment->size, &loss, err);
    return rc || !loss.cause ? rc : fail_for(load, loss, err);
}

int repl__load_judge_end(const repl__load *load, int64_t end, repl_error *err)
{
    const repl__loss loss = {end,
                             REPL__MAX(load->evidence.synced_offset, load->journaled_offset) - 1,
                             "they were synced, but the log ends before them"};
    return loss.first <= loss.last ? fail_for(load, loss, err) : 0;
}

int repl__load_judge_reload(const repl__load *load, const repl__segments *before, repl_error *err)
{
    for (size_t i = 0; i + 1 < before->count && !load->was_reset; i++) {
        const repl__segment *old = &before->items[i];
        const repl__segment *found = repl__segments_find(&load->segments, old->base_offset);
        const repl__loss loss = {old->base_offset, old[1].base_offset - 1,
                                 "their segment was removed or shortened while in use"};
        if (old->base_offset < load->end.base_offset && (!found || found->size < old->size))
            return fail_for(load, loss, err);
    }
    return 0;
}
