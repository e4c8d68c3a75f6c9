/* Fills librepl.conf.5.in, read from standard input, with the rows of the settings table. */
#include <stdio.h>
#include <string.h>

#include "base/settings.h"

#define LINE_COLUMNS 72

typedef struct described_row {
    const char *name, *broker_name;
    repl__setting_kind kind;
    const char *default_value;
    int64_t least, most;
    const char *choices, *description;
} described_row;

static const struct {
    const char *marker;
    described_row row;
} entries[] = {
#define TOPIC(id, name, broker_name, kind, ...)                                                    \
    {"@TOPIC@\n", {name, broker_name, REPL__KIND_##kind, __VA_ARGS__}},
#define BROKER(id, name, kind, ...) {"@ENGINE@\n", {name, NULL, REPL__KIND_##kind, __VA_ARGS__}},
#include "base/settings/all.def"
};

/* mdoc wants short lines, and each sentence on a new one. */
static void print_text(const char *text)
{
    for (size_t column = 0; *text; text += strspn(text, " ")) {
        size_t length = strcspn(text, " ");
        if (column == 0 && (*text == '.' || *text == '\''))
            fputs("\\&", stdout);
        printf("%.*s", (int)length, text);
        column += length + 1;
        text += length;
        if (!*text || text[-1] == '.' || column + strcspn(text + 1, " ") > LINE_COLUMNS)
            column = 0;
        putchar(column ? ' ' : '\n');
    }
}

static void print_row(const described_row *row)
{
    printf(".It Cm %s", row->name);
    if (row->broker_name)
        printf(" , %s", row->broker_name);
    putchar('\n');
    print_text(row->description);
    puts(".br");
    if (row->choices)
        printf("%s of\n.Li %s .\n", row->kind == REPL__KIND_SET ? "Any" : "One", row->choices);
    else if (row->kind == REPL__KIND_NUMBER && row->most >= INT32_MAX)
        printf("At least %lld.\n", (long long)row->least);
    else if (row->kind == REPL__KIND_NUMBER)
        printf("From %lld to %lld.\n", (long long)row->least, (long long)row->most);
    if (row->default_value[0])
        printf("Default:\n.Li %s .\n", row->default_value);
    else
        puts("Empty by default.");
}

int main(void)
{
    char line[256];
    while (fgets(line, sizeof line, stdin)) {
        if (line[0] != '@')
            fputs(line, stdout);
        for (size_t i = 0; i < sizeof entries / sizeof entries[0]; i++)
            if (strcmp(line, entries[i].marker) == 0)
                print_row(&entries[i].row);
    }
    return fflush(stdout) != 0;
}
