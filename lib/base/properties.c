/* Java's properties format: # and ! comments, =, : or blanks after the key, continuation lines and
 * backslash escapes. */
#include "base/text.h"

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\f';
}

static repl__span after_spaces(repl__span text)
{
    while (text.length && is_space(text.data[0]))
        text = (repl__span){text.data + 1, text.length - 1};
    return text;
}

static bool continues(repl__span line)
{
    size_t backslashes = 0;
    while (backslashes < line.length && line.data[line.length - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2 == 1;
}

/* Joins line with the lines that continue it. */
static void join_lines(repl__span line, repl__span *rest, int *line_number, repl__buffer *joined)
{
    repl__buffer_clear(joined);
    while (continues(line)) {
        repl__put(joined, line.data, line.length - 1);
        if (!repl__next_line(rest, &line))
            return;
        line = after_spaces(line);
        ++*line_number;
    }
    repl__put(joined, line.data, line.length);
}

static int32_t hex_unit(repl__span text, size_t at)
{
    static const char digits[] = "0123456789abcdef";
    int32_t unit = 0;
    for (size_t i = at; i < at + 4; i++) {
        char c = i < text.length ? text.data[i] : ' ';
        const char *digit = strchr(digits, c >= 'A' && c <= 'F' ? c - 'A' + 'a' : c);
        if (!digit || !*digit)
            return -1;
        unit = unit << 4 | (int32_t)(digit - digits);
    }
    return unit;
}

/* Decodes the \u escape whose digits start at *at, with the low half of a surrogate pair. */
static bool put_unicode_escape(repl__span text, size_t *at, repl__buffer *plain)
{
    int32_t point = hex_unit(text, *at);
    if (point <= 0)
        return false;
    *at += 4;
    int32_t low = *at + 2 < text.length && text.data[*at] == '\\' && text.data[*at + 1] == 'u'
                      ? hex_unit(text, *at + 2)
                      : -1;
    if ((point & 0xfc00) == 0xd800 && low > 0 && (low & 0xfc00) == 0xdc00) {
        point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
        *at += 6;
    }
    repl__put_utf8(plain, (uint32_t)point);
    return true;
}

/* Appends the text without its escapes, and a NUL. */
static bool unescape(repl__span text, repl__buffer *plain)
{
    static const char letters[] = "tnrf";
    static const char controls[] = "\t\n\r\f";
    for (size_t at = 0; at < text.length;) {
        char c = text.data[at++];
        bool escaped = c == '\\' && at < text.length;
        if (escaped)
            c = text.data[at++];
        if (c == '\0')
            return false;
        const char *letter = escaped ? strchr(letters, c) : NULL;
        if (!escaped || c != 'u')
            repl__put(plain, letter ? &controls[letter - letters] : &c, 1);
        else if (!put_unicode_escape(text, &at, plain))
            return false;
    }
    repl__put_i8(plain, 0);
    return true;
}

static void split(repl__span entry, repl__span *key, repl__span *value)
{
    size_t at = 0;
    while (at < entry.length && entry.data[at] != '=' && entry.data[at] != ':' &&
           !is_space(entry.data[at]))
        at += entry.data[at] == '\\' && at + 1 < entry.length ? 2 : 1;
    *key = (repl__span){entry.data, at};
    *value = after_spaces((repl__span){entry.data + at, entry.length - at});
    if (value->length && (value->data[0] == '=' || value->data[0] == ':'))
        *value = after_spaces((repl__span){value->data + 1, value->length - 1});
}

static int visit_entry(const repl__buffer *joined, int line, repl__buffer *plain,
                       repl__property_fn visit, void *context, repl_error *err)
{
    if (joined->failed)
        return repl__fail_memory(err);
    if (!joined->data || !joined->length)
        return 0;
    repl__span key;
    repl__span value;
    split((repl__span){(const char *)joined->data, joined->length}, &key, &value);
    repl__buffer_clear(plain);
    bool valid = unescape(key, plain);
    size_t value_at = plain->length;
    if (!valid || !unescape(value, plain))
        return repl__fail(err, REPL_EINVAL, "line %d has a NUL byte or a malformed \\u escape",
                          line);
    if (plain->failed)
        return repl__fail_memory(err);
    return visit(context, (const char *)plain->data, (const char *)plain->data + value_at, line,
                 err);
}

int repl__properties_parse(const repl_allocator *mem, repl__span text, repl__property_fn visit,
                           void *context, repl_error *err)
{
    repl__buffer joined = repl__buffer_on(mem);
    repl__buffer plain = repl__buffer_on(mem);
    repl__span line;
    int line_number = 0;
    int rc = 0;
    while (!rc && repl__next_line(&text, &line)) {
        int first_line = ++line_number;
        line = after_spaces(line);
        if (!line.length || line.data[0] == '#' || line.data[0] == '!')
            continue;
        join_lines(line, &text, &line_number, &joined);
        rc = visit_entry(&joined, first_line, &plain, visit, context, err);
    }
    repl__buffer_release(&joined);
    repl__buffer_release(&plain);
    return rc;
}
