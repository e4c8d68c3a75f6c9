/* Text for people. Whatever came from a file, a peer or the command line goes through these, so
 * that it cannot drive the terminal. */
#ifndef EXAMPLES_COMMON_TEXT_H
#define EXAMPLES_COMMON_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define TEXT_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* The length of the well-formed UTF-8 character that data starts with, or 0. length > 0. */
size_t utf8_decode(const uint8_t *data, size_t length, uint32_t *code_point);
bool utf8_valid(const void *data, size_t length);
/* Controls, and the invisible characters that break lines or reorder the text around them. */
bool is_unsafe_character(uint32_t code_point);

/* Prints unsafe characters and bytes that are not UTF-8 as \n, \x1b and the like. */
void print_safe(FILE *out, const char *text);
/* The same in double quotes, with quotes and backslashes escaped too. NULL prints as null. */
void print_quoted(FILE *out, const void *data, size_t length);
/* Formats, prints the result safely, and ends the line. */
void print_line(FILE *out, const char *format, ...) TEXT_PRINTF(2, 3);

/* Returned by value, for use as an argument: printf("%s", size_text(n).text). */
typedef struct short_text {
    char text[40];
} short_text;

short_text size_text(uint64_t bytes);       /* 512 B, 1.5 MiB */
short_text duration_text(int64_t ms);       /* 250 ms, 4.2 s, 3 min 05 s, 2 h 10 min */
short_text time_text(int64_t timestamp_ms); /* 2023-11-14T22:13:20.000Z; "-" for -1 */

#endif
