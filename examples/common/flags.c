#include "common/flags.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define MOST_WORD_BYTES 64

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, replacements and swaps of neighbours each count one. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[MOST_WORD_BYTES + 1][MOST_WORD_BYTES + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            cost[i][j] = i + j;
            if (!i || !j)
                continue;
            cost[i][j] = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                                 cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

void suggestion_offer(suggestion *search, const char *candidate)
{
    const char *typed = search->typed + strspn(search->typed, "-");
    const char *word = candidate + strspn(candidate, "-");
    size_t typed_length = smaller(strcspn(typed, "="), MOST_WORD_BYTES);
    size_t distance = edit_distance(typed, typed_length, word, strnlen(word, MOST_WORD_BYTES));
    bool is_part = typed_length >= 3 && memmem(word, strlen(word), typed, typed_length);
    if ((is_part || distance <= (typed_length + 1) / 3) &&
        (!search->best || distance < search->distance)) {
        search->best = candidate;
        search->distance = distance;
    }
}

int usage_error(const usage *spec, const char *format, ...)
{
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    print_line(stderr, "%s: %s", spec->name, message);
    print_line(stderr, "Try '%s --help'.", spec->name);
    return STATUS_USAGE;
}

static int label_width(const flag *item)
{
    return (int)(strlen(item->name) + (item->value_name ? 1 + strlen(item->value_name) : 0));
}

static int print_help(const usage *spec)
{
    printf("Usage: %s [OPTION]...%s%s\n%s\n\n", spec->name, spec->operands ? " " : "",
           spec->operands ? spec->operands : "", spec->summary);
    int width = (int)strlen("--help");
    for (const flag *item = spec->flags; item->name; item++)
        width = label_width(item) > width ? label_width(item) : width;
    for (const flag *item = spec->flags; item->name; item++)
        printf("  %s%s%s%*s  %s\n", item->name, item->value_name ? " " : "",
               item->value_name ? item->value_name : "", width - label_width(item), "", item->help);
    printf("  %-*s  print this help\n", width, "--help");
    if (spec->notes)
        printf("\n%s\n", spec->notes);
    if (spec->example)
        printf("\nExample:\n  %s %s\n", spec->name, spec->example);
    return STATUS_OK;
}

static int refuse_unknown(const usage *spec, const char *argument)
{
    suggestion search = {.typed = argument};
    suggestion_offer(&search, "--help");
    for (const flag *item = spec->flags; item->name; item++)
        suggestion_offer(&search, item->name);
    /* The value is left out, as it may be a secret. */
    int length = (int)strcspn(argument, "=");
    if (search.best)
        return usage_error(spec, "unknown option %.*s; did you mean %s?", length, argument,
                           search.best);
    return usage_error(spec, "unknown option %.*s", length, argument);
}

static int store_number(const usage *spec, const flag *item, const char *value)
{
    int64_t most = item->least || item->most ? item->most : INT64_MAX;
    char *end;
    errno = 0;
    long long number = strtoll(value, &end, 10);
    if (!errno && end != value && !*end && !isspace((unsigned char)*value) &&
        number >= item->least && number <= most) {
        *item->number = number;
        return FLAGS_GO_ON;
    }
    if (most == INT64_MAX)
        return usage_error(spec, "%s takes a whole number of at least %" PRId64 ", not '%s'",
                           item->name, item->least, value);
    return usage_error(spec, "%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                       item->name, item->least, most, value);
}

static int store_value(const usage *spec, const flag *item, const char *value, int argc)
{
    if (item->number)
        return store_number(spec, item, value);
    if (item->text) {
        *item->text = value;
        return FLAGS_GO_ON;
    }
    if (!item->list->items)
        item->list->items = calloc((size_t)argc, sizeof *item->list->items);
    if (!item->list->items) {
        print_line(stderr, "%s: out of memory", spec->name);
        return STATUS_FAILED;
    }
    item->list->items[item->list->count++] = value;
    return FLAGS_GO_ON;
}

/* Takes the flag at argv[*at], and moves *at to its value if that is a separate argument. */
static int take_flag(const usage *spec, int argc, char **argv, int *at)
{
    const char *argument = argv[*at];
    if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0)
        return print_help(spec);
    size_t length = strcspn(argument, "=");
    const flag *item = spec->flags;
    while (item->name && (strncmp(item->name, argument, length) != 0 || item->name[length]))
        item++;
    if (!item->name)
        return refuse_unknown(spec, argument);
    if (item->on && argument[length])
        return usage_error(spec, "%s takes no value", item->name);
    if (item->on) {
        *item->on = true;
        return FLAGS_GO_ON;
    }
    if (argument[length])
        return store_value(spec, item, argument + length + 1, argc);
    if (*at + 1 == argc || strncmp(argv[*at + 1], "--", 2) == 0)
        return usage_error(spec, "%s needs a value: %s %s", item->name, item->name,
                           item->value_name);
    return store_value(spec, item, argv[++*at], argc);
}

static int check_operands(const usage *spec, char **argv, int count)
{
    if (count < spec->least_operands)
        return usage_error(spec, "expected %s", spec->operands);
    if (spec->most_operands != ANY_OPERANDS && count > spec->most_operands)
        return usage_error(spec, "unexpected argument '%s'", argv[spec->most_operands + 1]);
    return FLAGS_GO_ON;
}

int flags_parse(const usage *spec, int argc, char **argv, int *operand_count)
{
    int status = FLAGS_GO_ON;
    int count = 0;
    bool flags_ended = false;
    for (int at = 1; at < argc && status == FLAGS_GO_ON; at++) {
        if (flags_ended || argv[at][0] != '-' || !argv[at][1])
            argv[++count] = argv[at];
        else if (strcmp(argv[at], "--") == 0)
            flags_ended = true;
        else
            status = take_flag(spec, argc, argv, &at);
    }
    argv[count + 1] = NULL;
    if (operand_count)
        *operand_count = count;
    if (status == FLAGS_GO_ON)
        status = check_operands(spec, argv, count);
    for (const flag *item = spec->flags; status != FLAGS_GO_ON && item->name; item++) {
        if (item->list) {
            free(item->list->items);
            *item->list = (text_list){0};
        }
    }
    return status;
}
