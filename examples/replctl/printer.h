/* Output for lists of a million lines, where a call of printf for each field would take most of the
 * time. Flush it before anything else writes to the file. */
#ifndef EXAMPLES_REPLCTL_PRINTER_H
#define EXAMPLES_REPLCTL_PRINTER_H

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define PRINTER_BYTES 65536
/* The most that one call may add. */
#define PRINTER_PIECE_BYTES 512

typedef struct printer {
    FILE *file;
    char *at;
    char bytes[PRINTER_BYTES + PRINTER_PIECE_BYTES];
} printer;

static inline void printer_start(printer *out, FILE *file)
{
    out->file = file;
    out->at = out->bytes;
}

static inline void printer_flush(printer *out)
{
    fwrite(out->bytes, 1, (size_t)(out->at - out->bytes), out->file);
    out->at = out->bytes;
}

/* Gives the place for that many bytes. */
static inline char *printer_take(printer *out, size_t length)
{
    if (out->at > out->bytes + PRINTER_BYTES)
        printer_flush(out);
    char *place = out->at;
    out->at += length;
    return place;
}

static inline void put_bytes(printer *out, const char *data, size_t length)
{
    memcpy(printer_take(out, length), data, length);
}

static inline void put_text(printer *out, const char *text)
{
    put_bytes(out, text, strlen(text));
}

static inline size_t width_of_number(int32_t number)
{
    size_t width = 1 + (size_t)(number < 0);
    for (; number > 9 || number < -9; number /= 10)
        width++;
    return width;
}

/* Returns its width. */
static inline size_t put_number(printer *out, int32_t number)
{
    size_t width = width_of_number(number);
    char *first = printer_take(out, width);
    char *digit = first + width;
    uint32_t rest = number < 0 ? -(uint32_t)number : (uint32_t)number;
    *first = '-';
    do {
        *--digit = (char)('0' + rest % 10);
    } while (rest /= 10);
    return width;
}

/* With commas between them. Returns the width. */
static inline size_t put_numbers(printer *out, const int32_t *numbers, uint32_t count)
{
    size_t width = count ? put_number(out, numbers[0]) : 0;
    for (uint32_t i = 1; i < count; i++) {
        put_text(out, ",");
        width += 1 + put_number(out, numbers[i]);
    }
    return width;
}

#endif
