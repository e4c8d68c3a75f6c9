/* The patterns are Java's, with lazy repeats even in Kafka's own examples, so POSIX's regex cannot
 * run them. PCRE2 can. It is loaded for the first RULE, and its few calls are declared here so that
 * TLS builds without its headers. */
#include "mapping.h"

#include <stdio.h>
#include <stdlib.h>

#include "../dynamic.h"

#define SETTING "ssl.principal.mapping.rules"
#define BLANKS " \t\r\n"
#define MOST_NAME_BYTES 8192

#define PCRE2_UTF 0x00080000U
#define PCRE2_ANCHORED 0x80000000U
#define PCRE2_ENDANCHORED 0x20000000U
#define PCRE2_SUBSTITUTE_GLOBAL 0x100U
#define PCRE2_SUBSTITUTE_EXTENDED 0x200U
#define PCRE2_SUBSTITUTE_UNSET_EMPTY 0x400U
#define PCRE2_INFO_CAPTURECOUNT 4
#define PCRE2_ZERO_TERMINATED SIZE_MAX

typedef struct pcre2 {
    void *(*compile)(const char *pattern, size_t length, uint32_t options, int *error,
                     size_t *error_at, void *context);
    void (*code_free)(void *code);
    int (*pattern_info)(const void *code, uint32_t what, void *where);
    int (*substitute)(const void *code, const char *subject, size_t length, size_t start,
                      uint32_t options, void *match, void *context, const char *replacement,
                      size_t replacement_length, char *out, size_t *out_length);
    int (*get_error_message)(int error, char *out, size_t capacity);
} pcre2;

typedef struct rule {
    void *pattern;     /* NULL for DEFAULT. */
    char *replacement; /* In PCRE2's syntax. */
    char letter_case;  /* L, U or 0. */
} rule;

struct repl__mapping {
    pcre2 pcre;
    void *anything; /* A pattern for the whole of any text. NULL until PCRE2 is loaded. */
    rule *rules;
    size_t count;
};

static int fail_pcre(const repl__mapping *self, int error, const char *text, size_t length,
                     repl_error *err)
{
    char cause[128] = "";
    self->pcre.get_error_message(error, cause, sizeof cause);
    return host_fail(err, REPL_EINVAL, SETTING " fails on \"%.*s\": %s",
                     (int)(length < 200 ? length : 200), text, cause);
}

static int compile(const repl__mapping *self, const char *text, size_t length, void **out,
                   repl_error *err)
{
    int error = 0;
    size_t error_at = 0;
    /* PCRE2 would take it for two plain characters, and match more than was meant. */
    if (memmem(text, length, "&&", 2))
        return host_fail(err, REPL_EINVAL, SETTING " has &&: classes cannot be intersected");
    *out = self->pcre.compile(text, length, PCRE2_UTF, &error, &error_at, NULL);
    return *out ? 0 : fail_pcre(self, error, text, length, err);
}

static int load_pcre(repl__mapping *self, repl_error *err)
{
#define PLACE(name)                                                                                \
    {                                                                                              \
        "pcre2_" #name "_8", offsetof(pcre2, name)                                                 \
    }
    static const repl__call_place places[] = {PLACE(compile),           PLACE(code_free),
                                              PLACE(pattern_info),      PLACE(substitute),
                                              PLACE(get_error_message), {NULL, 0}};
    if (self->anything)
        return 0;
    int rc = repl__dynamic_load(SETTING, "libpcre2-8.so.0", places, &self->pcre, err);
    return rc ? rc : compile(self, "(?s).*", strlen("(?s).*"), &self->anything, err);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* In Java a backslash makes the next character plain, and $N takes as many digits as name a group.
 * Kafka leaves a $N plain that names none. The text ends at a slash that has no backslash. */
static char *translate(const char *text, uint32_t groups)
{
    char *result = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&result, &length);
    if (!out)
        return NULL;
    while (*text != '/') {
        bool is_escaped = *text == '\\';
        text += is_escaped;
        char c = *text++;
        if (c != '$' || (!is_escaped && *text == '{')) {
            fputc(c, out);
        } else if (is_escaped || !is_digit(*text) || (uint32_t)(*text - '0') > groups) {
            fputs("$$", out);
        } else {
            uint32_t group = 0;
            while (is_digit(*text) && group * 10 + (uint32_t)(*text - '0') <= groups)
                group = group * 10 + (uint32_t)(*text++ - '0');
            fprintf(out, "${%u}", (unsigned)group);
        }
    }
    bool is_whole = !ferror(out);
    if (fclose(out) == 0 && is_whole)
        return result;
    free(result);
    return NULL;
}

/* What follows the next slash that has no backslash, or NULL. */
static const char *after_slash(const char *text)
{
    for (; text && *text; text++) {
        if (*text == '/')
            return text + 1;
        text += *text == '\\' && text[1];
    }
    return NULL;
}

/* Reads the rule at *rest, and moves that past it. */
static int read_rule(repl__mapping *self, rule *out, const char **rest, repl_error *err)
{
    const char *text = *rest;
    const char *pattern = strncmp(text, "RULE:", 5) == 0 ? text + 5 : NULL;
    const char *replacement = after_slash(pattern);
    const char *end = strncmp(text, "DEFAULT", 7) == 0 ? text + 7 : after_slash(replacement);
    if (end && pattern && (*end == 'L' || *end == 'U'))
        out->letter_case = *end++;
    if (end)
        end += strspn(end, BLANKS);
    if (!end || (*end && *end != ','))
        return host_fail_value(err, "a rule in " SETTING, text,
                               "expected DEFAULT, or RULE:PATTERN/REPLACEMENT/ and perhaps L or U");
    *rest = end;
    if (!pattern || !replacement)
        return 0;
    int rc = load_pcre(self, err);
    if (rc ||
        (rc = compile(self, pattern, (size_t)(replacement - 1 - pattern), &out->pattern, err)))
        return rc;
    uint32_t groups = 0;
    self->pcre.pattern_info(out->pattern, PCRE2_INFO_CAPTURECOUNT, &groups);
    out->replacement = translate(replacement, groups);
    return out->replacement ? 0 : host_fail_memory(err);
}

int repl__mapping_new(const char *rules, repl__mapping **out, repl_error *err)
{
    repl__mapping *self = calloc(1, sizeof *self);
    /* No rule is shorter than seven characters. */
    int rc = self && (self->rules = calloc(strlen(rules) / 7 + 1, sizeof(rule)))
                 ? 0
                 : host_fail_memory(err);
    while (!rc && *(rules += strspn(rules, "," BLANKS)))
        rc = read_rule(self, &self->rules[self->count++], &rules, err);
    if (rc)
        repl__mapping_free(self);
    *out = rc ? NULL : self;
    return rc;
}

void repl__mapping_free(repl__mapping *self)
{
    if (!self)
        return;
    for (size_t i = 0; self->anything && i < self->count; i++) {
        self->pcre.code_free(self->rules[i].pattern);
        free(self->rules[i].replacement);
    }
    if (self->anything)
        self->pcre.code_free(self->anything);
    free(self->rules);
    free(self);
}

/* How many matches were replaced, or PCRE2's error. */
static int replace(const repl__mapping *self, const void *pattern, const char *subject,
                   uint32_t options, const char *replacement, char out[MOST_NAME_BYTES])
{
    size_t length = MOST_NAME_BYTES;
    return self->pcre.substitute(pattern, subject, PCRE2_ZERO_TERMINATED, 0,
                                 options | PCRE2_SUBSTITUTE_UNSET_EMPTY, NULL, NULL, replacement,
                                 PCRE2_ZERO_TERMINATED, out, &length);
}

/* As Kafka does it: the pattern must match the whole subject, and then every match that a search
 * finds is replaced. 0 if the rule does not apply. */
static int apply_rule(const repl__mapping *self, const rule *chosen, const char *subject,
                      char name[MOST_NAME_BYTES])
{
    char replaced[MOST_NAME_BYTES];
    int count =
        replace(self, chosen->pattern, subject, PCRE2_ANCHORED | PCRE2_ENDANCHORED, "", name);
    if (count > 0)
        count = replace(self, chosen->pattern, subject, PCRE2_SUBSTITUTE_GLOBAL,
                        chosen->replacement, replaced);
    if (count <= 0)
        return count;
    const char *recased = chosen->letter_case == 'L' ? "\\L$0"
                          : chosen->letter_case      ? "\\U$0"
                                                     : "$0";
    return replace(self, self->anything, replaced, PCRE2_SUBSTITUTE_EXTENDED, recased, name);
}

int repl__mapping_apply(const repl__mapping *self, const char *subject, char **name,
                        repl_error *err)
{
    char mapped[MOST_NAME_BYTES];
    for (const rule *each = self->rules; each < self->rules + self->count; each++) {
        int count = each->pattern ? apply_rule(self, each, subject, mapped) : 1;
        if (count < 0)
            return fail_pcre(self, count, subject, strlen(subject), err);
        if (count > 0) {
            *name = strdup(each->pattern ? mapped : subject);
            return *name ? 0 : host_fail_memory(err);
        }
    }
    return host_fail(err, REPL_EREJECTED, "no rule in " SETTING " matches %.300s", subject);
}
