/* A pattern compiles to a list of steps, and a match follows every way through them at once
 * (Thompson's construction). Jumps are relative, so a repeat is made by copying steps. */
#include "base/pattern.h"

#define MOST_REPEATS 1000 /* RE2's. */
#define MOST_DEPTH 100
#define MOST_RANGES 1000
#define LAST_POINT 0x10ffff
#define NO_POINT (-1)

typedef enum opcode {
    OP_SET,  /* Takes one character of a set. */
    OP_FORK, /* Goes on both at the next step and at `jump`. */
    OP_JUMP,
    OP_TEXT_START,
    OP_TEXT_END,
    OP_LINE_START,
    OP_LINE_END,
    OP_WORD_EDGE,
    OP_NO_WORD_EDGE
} opcode;

typedef struct range {
    int32_t first, last;
} range;

typedef struct step {
    uint64_t ascii[2];
    int32_t jump;
    uint16_t first_range, range_count; /* The set's members beyond ASCII, or if negated the rest. */
    bool negated;
    opcode op;
} step;

struct repl__pattern {
    const repl_allocator *mem;
    step *steps;
    range *ranges;
    size_t step_count, step_capacity, range_count, range_capacity;
    /* For a match: the steps to visit at this character and the next, and when each was queued. */
    uint32_t *now, *next, *queued;
};

enum {
    FOLD_CASE = 1,
    MULTI_LINE = 2,
    DOT_ALL = 4,
    UNGREEDY = 8
};

typedef struct parser {
    repl__pattern *pattern;
    repl__span rest;
    unsigned flags;
    bool quoting;  /* Between \Q and \E. */
    size_t copied; /* Steps, which bounds the work of repeats that a later {0} takes back. */
    repl_error *err;
} parser;

/* Each class is a list of pairs: the first and last character of a run. */
static const char *const posix_classes[][2] = {{"alnum", "09AZaz"},
                                               {"alpha", "AZaz"},
                                               {"ascii", "\1\177"},
                                               {"blank", "\t\t  "},
                                               {"cntrl", "\1\37\177\177"},
                                               {"digit", "09"},
                                               {"graph", "!~"},
                                               {"lower", "az"},
                                               {"print", " ~"},
                                               {"punct", "!/:@[`{~"},
                                               {"space", "\t\r  "},
                                               {"upper", "AZ"},
                                               {"word", "09AZaz__"},
                                               {"xdigit", "09AFaf"},
                                               {NULL, NULL}};
static const char *const unicode_classes[][2] = {{"Any", "\1\177"},
                                                 {"Latin", "AZaz"},
                                                 {"L", "AZaz"},
                                                 {"Lu", "AZ"},
                                                 {"Ll", "az"},
                                                 {"N", "09"},
                                                 {"Nd", "09"},
                                                 {"P", "!#%*,/:;?@[]__{{}}"},
                                                 {"Pd", "--"},
                                                 {"Pc", "__"},
                                                 {"Po", "!#%'**,,./:;?@\\\\"},
                                                 {"S", "$$++<>^^``||~~"},
                                                 {"Z", "  "},
                                                 {"Zs", "  "},
                                                 {NULL, NULL}};

/* A byte that is not UTF-8 stands for itself. */
static int32_t take_point(repl__span *text)
{
    if (!text->length)
        return NO_POINT;
    const uint8_t *bytes = (const uint8_t *)text->data;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : bytes[0] >= 0xc0 ? 2 : 1;
    if (length > text->length)
        length = 1;
    int32_t point = length == 1 ? bytes[0] : bytes[0] & 0x7f >> length;
    for (size_t i = 1; i < length; i++)
        point = point << 6 | (bytes[i] & 0x3f);
    *text = (repl__span){text->data + length, text->length - length};
    return point;
}

static bool is_at(const parser *p, const char *word)
{
    return repl__span_starts_with(p->rest, word);
}

static bool skip(parser *p, const char *word)
{
    if (!is_at(p, word))
        return false;
    p->rest = (repl__span){p->rest.data + strlen(word), p->rest.length - strlen(word)};
    return true;
}

static bool take_until(parser *p, const char *end, repl__span *text)
{
    *text = (repl__span){p->rest.data, 0};
    for (; p->rest.length && !is_at(p, end); p->rest.length--, p->rest.data++)
        text->length++;
    return skip(p, end);
}

/* The value of the next digit, which is taken, or -1. */
static int take_digit(parser *p, int base)
{
    int c = p->rest.length ? p->rest.data[0] : 0;
    int value = c >= '0' && c <= '9' ? c - '0' : (c | 0x20) >= 'a' ? (c | 0x20) - 'a' + 10 : base;
    if (value >= base)
        return -1;
    (void)take_point(&p->rest);
    return value;
}

/* -1 if there is no digit. A large number stops growing. */
static int32_t take_number(parser *p, int base, size_t most_digits)
{
    int32_t number = -1;
    for (int digit = 0; most_digits-- && (digit = take_digit(p, base)) >= 0;)
        number = REPL__MIN(REPL__MAX(number, 0), LAST_POINT) * base + digit;
    return number;
}

static bool is_word(int32_t c)
{
    return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static int invalid(const parser *p, const char *cause)
{
    return repl__fail(p->err, REPL_EINVAL, "%s", cause);
}

static int too_large(const parser *p)
{
    return repl__fail(p->err, REPL_ELIMIT,
                      "the pattern is too large: the limit is %d characters and operators, with "
                      "repeats spelled out",
                      REPL__PATTERN_MOST_STEPS);
}

static int make_room(parser *p, size_t more)
{
    repl__pattern *t = p->pattern;
    if (t->step_count + more > REPL__PATTERN_MOST_STEPS)
        return too_large(p);
    if (repl__grow(t->mem, &t->steps, &t->step_capacity, t->step_count + more + 1, sizeof(step)))
        return repl__fail_memory(p->err);
    return 0;
}

static int insert(parser *p, size_t at, step added)
{
    repl__pattern *t = p->pattern;
    int rc = make_room(p, 1);
    if (rc)
        return rc;
    memmove(t->steps + at + 1, t->steps + at, (t->step_count++ - at) * sizeof(step));
    t->steps[at] = added;
    return 0;
}

static int emit(parser *p, step added)
{
    return insert(p, p->pattern->step_count, added);
}

static void add_ascii(const parser *p, step *set, int32_t first, int32_t last)
{
    for (int32_t c = first; c <= last && c < 128; c++) {
        set->ascii[c / 64] |= UINT64_C(1) << c % 64;
        if (p->flags & FOLD_CASE && (c | 0x20) >= 'a' && (c | 0x20) <= 'z')
            set->ascii[1] |= UINT64_C(1) << (c ^ 0x20) % 64;
    }
}

static int add_range(parser *p, step *set, int32_t first, int32_t last)
{
    repl__pattern *t = p->pattern;
    add_ascii(p, set, first, last);
    if (last < 128)
        return 0;
    if (t->range_count == MOST_RANGES)
        return repl__fail(p->err, REPL_ELIMIT,
                          "the pattern has more than %d characters or ranges beyond ASCII",
                          MOST_RANGES);
    if (repl__grow(t->mem, &t->ranges, &t->range_capacity, t->range_count + 1, sizeof(range)))
        return repl__fail_memory(p->err);
    if (!set->range_count++)
        set->first_range = (uint16_t)t->range_count;
    t->ranges[t->range_count++] = (range){first, last};
    return 0;
}

static int add_class(parser *p, step *set, const char *runs, bool negated)
{
    step class = {0};
    for (; *runs; runs += 2)
        add_ascii(p, &class, runs[0] == 1 ? 0 : runs[0], runs[1]);
    for (size_t i = 0; i < 2; i++)
        set->ascii[i] |= negated ? ~class.ascii[i] : class.ascii[i];
    return negated ? add_range(p, set, 128, LAST_POINT) : 0;
}

static int add_named(parser *p, step *set, const char *const (*classes)[2], repl__span name,
                     bool negated)
{
    if (name.length && name.data[0] == '^') {
        name = (repl__span){name.data + 1, name.length - 1};
        negated = !negated;
    }
    for (; (*classes)[0]; classes++)
        if (repl__span_is(name, (*classes)[0]))
            return add_class(p, set, (*classes)[1], negated);
    return invalid(p, "unknown character class");
}

/* What follows a backslash. A class goes into the set and leaves NO_POINT. */
static int parse_escape(parser *p, step *set, int32_t *point)
{
    static const char controls[] = "a\af\fn\nr\rt\tv\v";
    parser before = *p;
    int32_t c = take_point(&p->rest);
    int32_t lower = c | 0x20;
    *point = NO_POINT;
    if (lower == 'd' || lower == 's' || lower == 'w')
        return add_class(p, set,
                         lower == 'd'   ? "09"
                         : lower == 's' ? "\t\n\f\r  "
                                        : "09AZaz__",
                         c != lower);
    if (lower == 'p') {
        repl__span name = {p->rest.data, 1};
        if (skip(p, "{") ? !take_until(p, "}", &name) : take_point(&p->rest) == NO_POINT)
            return invalid(p, "unknown character class");
        return add_named(p, set, unicode_classes, name, c != lower);
    }
    if (c >= '0' && c <= '7') {
        *p = before;
        *point = take_number(p, 8, 3);
        if (c != '0' && p->rest.length + 1 == before.rest.length)
            return invalid(p, "back references are not supported");
    } else if (c == 'x' && skip(p, "{")) {
        int32_t number = take_number(p, 16, SIZE_MAX);
        *point = skip(p, "}") && number <= LAST_POINT ? number : NO_POINT;
    } else if (c == 'x') {
        int32_t number = take_number(p, 16, 2);
        *point = p->rest.length + 3 == before.rest.length ? number : NO_POINT;
    } else if (c == '_' || !is_word(c)) {
        *point = c;
    }
    for (size_t i = 0; controls[i]; i += 2)
        if (c == controls[i])
            *point = (uint8_t)controls[i + 1];
    return *point == NO_POINT ? invalid(p, "invalid escape sequence") : 0;
}

static int parse_set_item(parser *p, step *set)
{
    parser before = *p;
    repl__span name;
    p->rest.length = REPL__MIN(p->rest.length, sizeof "[:^xdigit:]");
    bool is_named = skip(p, "[:") && take_until(p, ":]", &name);
    size_t used = is_named ? (size_t)(p->rest.data - before.rest.data) : 0;
    p->rest = (repl__span){before.rest.data + used, before.rest.length - used};
    if (is_named)
        return add_named(p, set, posix_classes, name, false);
    int32_t first = take_point(&p->rest);
    int rc = first == '\\' ? parse_escape(p, set, &first) : 0;
    if (rc || first == NO_POINT)
        return rc;
    int32_t last = first;
    if (!is_at(p, "-]") && skip(p, "-")) {
        last = take_point(&p->rest);
        rc = last == '\\' ? parse_escape(p, set, &last) : 0;
    }
    if (rc)
        return rc;
    return last < first ? invalid(p, "invalid character class range")
                        : add_range(p, set, first, last);
}

static int parse_set(parser *p)
{
    step set = {.negated = skip(p, "^")};
    do {
        int rc = p->rest.length ? parse_set_item(p, &set) : invalid(p, "missing closing ]");
        if (rc)
            return rc;
    } while (!skip(p, "]"));
    return emit(p, set);
}

static int parse_choice(parser *p, int depth);

/* After "(?". Sets *is_group unless it only changes the flags of the group that it is in. */
static int parse_group_head(parser *p, bool *is_group)
{
    *is_group = true;
    if (skip(p, "P<") || skip(p, "<")) {
        repl__span name;
        bool is_valid = take_until(p, ">", &name) && name.length;
        for (size_t i = 0; i < name.length; i++)
            is_valid = is_valid && is_word((uint8_t)name.data[i]);
        return is_valid ? 0 : invalid(p, "invalid named capture");
    }
    bool clears = false;
    bool needs_flag = false;
    for (;;) {
        int32_t c = take_point(&p->rest);
        unsigned flag = c == 'i'   ? FOLD_CASE
                        : c == 'm' ? MULTI_LINE
                        : c == 's' ? DOT_ALL
                        : c == 'U' ? UNGREEDY
                                   : 0;
        if (flag) {
            p->flags = clears ? p->flags & ~flag : p->flags | flag;
            needs_flag = false;
        } else if (c == '-' && !clears) {
            clears = needs_flag = true;
        } else if ((c == ':' || c == ')') && !needs_flag) {
            *is_group = c == ':';
            return 0;
        } else {
            return invalid(p, "invalid or unsupported Perl syntax");
        }
    }
}

static int parse_group(parser *p, int depth, bool *is_group)
{
    unsigned outer = p->flags;
    int rc = skip(p, "?") ? parse_group_head(p, is_group) : 0;
    if (rc || !*is_group)
        return rc;
    if (depth == MOST_DEPTH)
        return repl__fail(p->err, REPL_ELIMIT, "the pattern nests more than %d groups", MOST_DEPTH);
    rc = parse_choice(p, depth + 1);
    p->flags = outer;
    return rc || skip(p, ")") ? rc : invalid(p, "missing closing )");
}

static int parse_atom(parser *p, int depth, bool *is_atom)
{
    static const struct {
        const char *text;
        opcode op, multi_line_op;
    } anchors[] = {
        {"^", OP_TEXT_START, OP_LINE_START},   {"$", OP_TEXT_END, OP_LINE_END},
        {"\\A", OP_TEXT_START, OP_TEXT_START}, {"\\z", OP_TEXT_END, OP_TEXT_END},
        {"\\b", OP_WORD_EDGE, OP_WORD_EDGE},   {"\\B", OP_NO_WORD_EDGE, OP_NO_WORD_EDGE}};
    step set = {0};
    *is_atom = true;
    if (!p->quoting) {
        for (size_t i = 0; i < REPL__COUNT(anchors); i++)
            if (skip(p, anchors[i].text))
                return emit(p, (step){.op = p->flags & MULTI_LINE ? anchors[i].multi_line_op
                                                                  : anchors[i].op});
        if (skip(p, "("))
            return parse_group(p, depth, is_atom);
        if (skip(p, "["))
            return parse_set(p);
        if (skip(p, "."))
            return emit(p, (step){.ascii = {p->flags & DOT_ALL ? 0 : 1U << '\n'}, .negated = true});
    }
    int32_t point = take_point(&p->rest);
    int rc = point == '\\' && !p->quoting ? parse_escape(p, &set, &point) : 0;
    if (!rc && point != NO_POINT)
        rc = add_range(p, &set, point, point);
    return rc ? rc : emit(p, set);
}

/* most is -1 for no limit. A brace that begins no count is an ordinary character. */
static bool take_repeat(parser *p, int32_t *least, int32_t *most)
{
    parser before = *p;
    int32_t c = take_point(&p->rest);
    *least = c == '+';
    *most = c == '?' ? 1 : -1;
    bool found = c == '*' || c == '+' || c == '?';
    if (c == '{') {
        *least = take_number(p, 10, SIZE_MAX);
        *most = skip(p, ",") ? take_number(p, 10, SIZE_MAX) : *least;
        found = *least >= 0 && skip(p, "}");
    }
    if (found)
        (void)skip(p, "?"); /* Greed makes no difference to a whole match. */
    else
        *p = before;
    return found;
}

/* Repeats the steps from start on. */
static int repeat(parser *p, size_t start, int32_t least, int32_t most)
{
    repl__pattern *t = p->pattern;
    if (least > MOST_REPEATS || most > MOST_REPEATS || (most >= 0 && most < least))
        return invalid(p, "invalid repeat count");
    size_t length = t->step_count - start;
    size_t copies = (size_t)(most < 0 ? REPL__MAX(least, 1) : most);
    if (!copies || !length) {
        t->step_count = start;
        return 0;
    }
    p->copied += (copies - 1) * length;
    int rc = p->copied > REPL__PATTERN_MOST_STEPS ? too_large(p) : 0;
    if (!rc && !least)
        rc = insert(p, start++, (step){.op = OP_FORK, .jump = (int32_t)length + 1 + (most < 0)});
    for (size_t i = 1; i < copies && !rc; i++) {
        if (i >= (size_t)least)
            rc = emit(p, (step){.op = OP_FORK, .jump = (int32_t)length + 1});
        for (size_t k = 0; k < length && !rc; k++)
            rc = emit(p, t->steps[start + k]);
    }
    return rc || most >= 0 ? rc : emit(p, (step){.op = OP_FORK, .jump = -(int32_t)length});
}

static int parse_sequence(parser *p, int depth)
{
    size_t start = 0;
    bool has_atom = false;
    bool is_repeated = false;
    int rc = 0;
    while (!rc && p->rest.length && (p->quoting || !(is_at(p, "|") || is_at(p, ")")))) {
        int32_t least = 0;
        int32_t most = 0;
        if (skip(p, p->quoting ? "\\E" : "\\Q")) {
            p->quoting = !p->quoting;
        } else if (!p->quoting && take_repeat(p, &least, &most)) {
            rc = is_repeated ? invalid(p, "invalid nested repetition operator")
                 : has_atom  ? repeat(p, start, least, most)
                             : invalid(p, "missing argument to repetition operator");
            is_repeated = true;
        } else {
            start = p->pattern->step_count;
            rc = parse_atom(p, depth, &has_atom);
            is_repeated = false;
        }
    }
    return rc;
}

static int parse_choice(parser *p, int depth)
{
    repl__pattern *t = p->pattern;
    size_t start = t->step_count;
    int32_t last_exit =
        -1; /* Until the end is known, each exit holds the place of the one before. */
    int rc = parse_sequence(p, depth);
    while (!rc && skip(p, "|")) {
        rc = insert(p, start, (step){.op = OP_FORK, .jump = (int32_t)(t->step_count - start) + 2});
        if (!rc)
            rc = emit(p, (step){.op = OP_JUMP, .jump = last_exit});
        start = t->step_count;
        last_exit = (int32_t)start - 1;
        if (!rc)
            rc = parse_sequence(p, depth);
    }
    while (!rc && last_exit >= 0) {
        int32_t earlier = t->steps[last_exit].jump;
        t->steps[last_exit].jump = (int32_t)t->step_count - last_exit;
        last_exit = earlier;
    }
    return rc;
}

int repl__pattern_new(const repl_allocator *mem, repl__span text, repl__pattern **out,
                      repl_error *err)
{
    *out = NULL;
    repl__pattern *t = repl__calloc(mem, 1, sizeof *t);
    if (!t)
        return repl__fail_memory(err);
    t->mem = mem;
    parser p = {.pattern = t, .rest = text, .err = err};
    int rc = text.length > INT16_MAX ? too_large(&p) : parse_choice(&p, 0);
    if (!rc && p.rest.length)
        rc = invalid(&p, "unexpected )");
    size_t room = t->step_count + 1;
    if (!rc && !(t->queued = repl__calloc(mem, 3 * room, sizeof *t->queued)))
        rc = repl__fail_memory(err);
    if (rc) {
        repl__pattern_free(t);
        return rc;
    }
    t->now = t->queued + room;
    t->next = t->now + room;
    *out = t;
    return 0;
}

void repl__pattern_free(repl__pattern *pattern)
{
    if (!pattern)
        return;
    repl__free(pattern->mem, pattern->steps);
    repl__free(pattern->mem, pattern->ranges);
    repl__free(pattern->mem, pattern->queued);
    repl__free(pattern->mem, pattern);
}

static bool takes(const repl__pattern *t, const step *set, int32_t c)
{
    bool found = c < 128 && set->ascii[c / 64] >> c % 64 & 1;
    for (size_t i = 0; c >= 128 && i < set->range_count && !found; i++)
        found =
            c >= t->ranges[set->first_range + i].first && c <= t->ranges[set->first_range + i].last;
    return found != set->negated;
}

/* Whether a step that takes no character leads on to the next, between these two characters. */
static bool passes(opcode op, int32_t before, int32_t after)
{
    switch (op) {
    case OP_TEXT_START:
    case OP_LINE_START:
        return before == NO_POINT || (op == OP_LINE_START && before == '\n');
    case OP_TEXT_END:
    case OP_LINE_END:
        return after == NO_POINT || (op == OP_LINE_END && after == '\n');
    case OP_WORD_EDGE:
    case OP_NO_WORD_EDGE:
        return (is_word(before) != is_word(after)) == (op == OP_WORD_EDGE);
    default:
        return op == OP_FORK;
    }
}

static void queue(repl__pattern *t, size_t *count, uint32_t at, uint32_t round)
{
    if (t->queued[at] != round)
        t->now[(*count)++] = at;
    t->queued[at] = round;
}

bool repl__pattern_matches(repl__pattern *pattern, repl__span text)
{
    repl__pattern *t = pattern;
    memset(t->queued, 0, (t->step_count + 1) * sizeof *t->queued);
    size_t next_count = 1;
    t->next[0] = 0;
    int32_t before = NO_POINT;
    for (uint32_t round = 1; next_count; round++) {
        int32_t c = take_point(&text);
        size_t count = 0;
        while (next_count)
            queue(t, &count, t->next[--next_count], round);
        for (size_t i = 0; i < count; i++) {
            uint32_t at = t->now[i];
            if (at == t->step_count)
                continue;
            const step *s = &t->steps[at];
            if (s->op == OP_SET && c != NO_POINT && takes(t, s, c))
                t->next[next_count++] = at + 1;
            if (s->op == OP_FORK || s->op == OP_JUMP)
                queue(t, &count, at + (uint32_t)s->jump, round);
            if (passes(s->op, before, c))
                queue(t, &count, at + 1, round);
        }
        if (c == NO_POINT)
            return t->queued[t->step_count] == round;
        before = c;
    }
    return false;
}

size_t repl__pattern_cost(const repl__pattern *pattern, size_t text_length)
{
    return 1 + (pattern->step_count + pattern->range_count) * (text_length + 1) / 200;
}
