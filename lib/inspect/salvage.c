#include "inspect/salvage.h"

#include "base/memory.h"
#include "record/control.h"

enum {
    INDEX_ENTRY_BYTES = 8,
    INDEX_POSITION_AT = 4
};

static bool offset_fits(const repl__salvage *search, const uint8_t *header, int64_t least_offset)
{
    int64_t offset = repl__batch_base_offset(header);
    return offset >= least_offset && offset <= search->most_offset;
}

/* Moves *position to the next place where a header could start, or to the end of the file. */
static int find_header(const repl__salvage *search, uint64_t *position, repl_error *err)
{
    for (;;) {
        const uint8_t *data;
        size_t available;
        int rc = repl__scanner_view(search->scanner, *position, REPL__BATCH_FRAME_BYTES, &data,
                                    &available, err);
        if (rc || available < REPL__BATCH_FRAME_BYTES) {
            *position = search->scanner->end;
            return rc;
        }
        for (; available >= REPL__BATCH_FRAME_BYTES; data++, available--, ++*position) {
            size_t size;
            if ((repl__batch_is_v2(data) || !search->after_v2) &&
                offset_fits(search, data, search->least_offset) &&
                repl__batch_frame(data, REPL__BATCH_FRAME_BYTES, &size) == REPL__BATCH_PARTIAL &&
                size <= search->scanner->end - *position)
                return 0;
        }
    }
}

static bool is_indexed(const repl__salvage *search, uint64_t position)
{
    size_t low = 0;
    size_t high = search->index->length / INDEX_ENTRY_BYTES;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        uint64_t entry =
            repl__load_u32(search->index->data + middle * INDEX_ENTRY_BYTES + INDEX_POSITION_AT);
        if (entry == position)
            return true;
        if (entry < position)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

/* Follows the batches from a good one. A real run is in the index, or ends at the end of the file,
 * at zeros or at another damaged batch; one inside a value runs into the rest of its record. */
static int check_run(const repl__salvage *search, repl__probe probe, bool *real, uint64_t *end,
                     repl_error *err)
{
    static const uint8_t zeros[REPL__BATCH_FRAME_BYTES];
    int64_t next_offset = search->least_offset;
    while (probe.state == REPL__BATCH_GOOD && offset_fits(search, probe.header, next_offset)) {
        *end = probe.position + probe.size;
        *real = *end == search->scanner->end || is_indexed(search, probe.position);
        if (*real)
            return 0;
        next_offset = repl__batch_next_offset(probe.header);
        int rc = repl__scanner_probe(search->scanner, *end, &probe, err);
        if (rc)
            return rc;
    }
    *real = repl__batch_base_offset(probe.header) == next_offset ||
            (probe.framed && offset_fits(search, probe.header, next_offset)) ||
            (search->scanner->end - probe.position >= sizeof zeros &&
             memcmp(probe.header, zeros, sizeof zeros) == 0);
    return 0;
}

/* The CRC of the bad batch, as if it ended at `end`. */
typedef struct length_proof {
    uint64_t end;
    uint32_t crc;
} length_proof;

static int try_length(repl__salvage *search, length_proof *proof, uint64_t end, repl_error *err)
{
    const repl__probe *bad = search->bad;
    if (!repl__batch_is_v2(bad->header) || end < bad->position + REPL__BATCH_HEADER_BYTES ||
        end - bad->position > INT32_MAX || (bad->framed && end == bad->position + bad->size))
        return 0;
    int rc = repl__scanner_crc(search->scanner, proof->end, end, &proof->crc, err);
    proof->end = end;
    search->only_length_is_wrong = !rc && proof->crc == repl__batch_crc(bad->header);
    return rc;
}

/* Sets *skip_to past the candidate unless the log resumes there. */
static int judge(const repl__salvage *search, const repl__probe *candidate, uint64_t *skip_to,
                 repl_error *err)
{
    const repl__probe *bad = search->bad;
    uint64_t declared_end = bad->position + bad->size;
    *skip_to = 0;
    if (bad->framed && candidate->position == declared_end)
        return 0;
    if (bad->framed && candidate->position < declared_end &&
        repl__batch_base_offset(candidate->header) != repl__batch_next_offset(bad->header) &&
        !is_indexed(search, candidate->position)) {
        /* If the bad batch does end where it says, the candidate is part of it. */
        repl__probe after;
        int rc = repl__scanner_peek(search->scanner, declared_end, &after, err);
        *skip_to = candidate->position + candidate->size;
        if (rc || declared_end == search->scanner->end ||
            (after.framed && offset_fits(search, after.header, search->least_offset)))
            return rc;
    }
    bool real = false;
    int rc = check_run(search, *candidate, &real, skip_to, err);
    if (real)
        *skip_to = 0;
    return rc;
}

int repl__salvage_search(repl__salvage *search, repl_error *err)
{
    length_proof proof = {.end = search->bad->position + REPL__BATCH_ATTRIBUTES_AT};
    uint64_t *position = &search->resume_position;
    search->only_length_is_wrong = false;
    for (*position = search->bad->position + 1;;) {
        int rc = find_header(search, position, err);
        if (rc || *position == search->scanner->end)
            return rc ? rc : try_length(search, &proof, *position, err);
        repl__probe candidate;
        rc = repl__scanner_probe(search->scanner, *position, &candidate, err);
        if (rc)
            return rc;
        uint64_t skip_to = *position + 1;
        if (candidate.state == REPL__BATCH_GOOD) {
            rc = try_length(search, &proof, *position, err);
            if (rc || search->only_length_is_wrong)
                return rc;
            rc = judge(search, &candidate, &skip_to, err);
        }
        if (rc || skip_to == 0)
            return rc;
        *position = skip_to;
    }
}

bool repl__salvage_marker(uint8_t *batch, size_t *changed_at)
{
    for (size_t at = REPL__BATCH_CRC_AT; at < REPL__MARKER_BYTES; at++) {
        /* After 256 steps the byte is what it was. */
        for (int step = 0; step <= UINT8_MAX; step++) {
            batch[at]++;
            size_t size;
            int type;
            if (repl__batch_check(batch, REPL__MARKER_BYTES, &size) == REPL__BATCH_GOOD &&
                repl__batch_is_control(batch) && !repl__marker_read(batch, &type, NULL, NULL)) {
                *changed_at = at;
                return true;
            }
        }
    }
    return false;
}
