/* A batch's offset lies outside its CRC, so only its neighbors can show that it is damaged. */
#include "fixture.h"

#define SEGMENT_BATCHES 10
#define BATCHES 18

/* Reads as a consumer is served, and fails the test at any batch that is not the next one. */
static int read_in_order(fixture *f, int64_t offset, size_t capacity)
{
    uint8_t data[SEGMENT_BATCHES * BATCH_BYTES];
    for (int64_t expected = offset;;) {
        size_t length;
        int rc;
        RETRY(rc, f,
              repl_log_read(f->log, &offset, REPL_READ_APPENDED, data, capacity, &length, NULL));
        if (rc)
            return rc;
        for (size_t at = 0; at < length; at += BATCH_BYTES)
            ck_assert_int_eq(repl__batch_base_offset(data + at), expected++);
    }
}

TEST_LOOP(no_reader_is_given_a_batch_whose_offset_has_a_flipped_bit, BOTH_MODES *BATCHES)
{
    const int damaged = _i / BOTH_MODES;
    const int64_t base = damaged - damaged % SEGMENT_BATCHES;
    const size_t offset_low_byte = (size_t)(damaged - base) * BATCH_BYTES + 7;
    for (int variant = 0; variant < 3 * 2 * 2; variant++) {
        fixture f;
        fixture_open(&f, _i % BOTH_MODES,
                     SETTINGS("segment.bytes", "1000", "index.interval.bytes", "150"));
        append_many(&f, BATCHES);
        close_log(&f);
        bytes_of(&f, path_of(base, ".log"))[offset_low_byte] ^= (uint8_t)(1U << (variant / 4 * 2));
        int rc = try_open(&f);
        if (!rc)
            rc = read_in_order(&f, variant & 1 ? damaged : 0, variant & 2 ? BATCH_BYTES : 1000);
        ck_assert_msg(rc == REPL_ECORRUPT || rc == REPL_EOFFLINE, "variant %d gives %d", variant,
                      rc);
        fixture_end(&f);
    }
}
