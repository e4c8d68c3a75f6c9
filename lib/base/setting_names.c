#include "base/setting_names.h"

#include "base/listener_settings.h"

#define NAME_BYTES 256
#define LONGEST_WORD 16
#define LISTENER_PREFIX "listener.name."

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* A letter in lower case, a digit as it is, and a dot for anything else. */
static char fold(char c)
{
    if (c >= 'A' && c <= 'Z')
        return (char)(c - 'A' + 'a');
    return (char)((c >= 'a' && c <= 'z') || is_digit(c) ? c : '.');
}

static bool starts_like(const char *text, const char *start)
{
    for (; *start; text++, start++)
        if (!*text || fold(*text) != *start)
            return false;
    return true;
}

static const char *after(const char *text, const char *start)
{
    return starts_like(text, start) ? text + strlen(start) : text;
}

static bool guards_access(const char *name)
{
    return repl__is_security_setting(name) || strcmp(name, "listeners") == 0 ||
           strcmp(name, "repl.peers") == 0;
}

/* The name's words in lower case, each with one dot after it. */
static void split_words(const char *name, char words[NAME_BYTES])
{
    size_t length = 0;
    for (; *name && length < NAME_BYTES - 2; name++)
        if (fold(*name) != '.' || (length && words[length - 1] != '.'))
            words[length++] = fold(*name);
    if (length && words[length - 1] != '.')
        words[length++] = '.';
    words[length] = '\0';
    /* Kafka says ssl for TLS. */
    for (char *tls = words; (tls = strstr(tls, "tls."));) {
        tls[0] = tls[1] = 's';
        tls[2] = 'l';
    }
}

static void drop_dots(const char *words, char letters[NAME_BYTES])
{
    for (; *words; words++)
        if (*words != '.')
            *letters++ = *words;
    *letters = '\0';
}

/* The allowance is too small to reach any other setting that Kafka has. */
static const char *nearest_guard(const char *words)
{
    char given[NAME_BYTES];
    char known[NAME_BYTES];
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    drop_dots(words, given);
    for (int id = 0; id < REPL__SETTING_COUNT; id++) {
        const char *name = repl__setting_row_of((repl__setting_id)id)->name;
        if (!guards_access(name))
            continue;
        drop_dots(name, known);
        size_t distance = repl__edit_distance(given, known);
        if (distance <= 2 + strlen(known) / 16 && distance < least) {
            least = distance;
            nearest = name;
        }
    }
    return nearest;
}

/* The longest secret setting that the words begin with: its value may follow with no =. */
static const char *leading_secret(const char *words)
{
    const char *found = "";
    for (int id = 0; id < REPL__SETTING_COUNT; id++) {
        const char *name = repl__setting_row_of((repl__setting_id)id)->name;
        if (starts_like(words, name) && repl__setting_is_secret((repl__setting_id)id) &&
            guards_access(name) && strlen(name) > strlen(found))
            found = name;
    }
    return found[0] ? found : NULL;
}

static const char *meant_by(const char *words)
{
    const char *nearest = nearest_guard(words);
    return nearest ? nearest : leading_secret(words);
}

static bool begins_with_listener(const char *words)
{
    char first[LONGEST_WORD + 1] = "";
    memcpy(first, words, REPL__MIN(strcspn(words, "."), (size_t)LONGEST_WORD));
    return repl__edit_distance(first, "listener") <= 2;
}

/* The longest setting that the text ends with, or NULL. */
static const char *trailing_setting(repl__span text, bool takes_any)
{
    const char *found = "";
    for (int i = 0; i < 2 * REPL__SETTING_COUNT; i++) {
        const repl__setting_row *row = repl__setting_row_of((repl__setting_id)(i / 2));
        const char *name = i % 2 ? row->broker_name : row->name;
        size_t length = name ? strlen(name) : 0;
        if (length > strlen(found) && length <= text.length &&
            starts_like(text.data + text.length - length, name) &&
            (takes_any || guards_access(name)))
            found = name;
    }
    return found[0] ? found : NULL;
}

static bool follows_word(repl__span text, size_t at)
{
    return at > 0 && fold(text.data[at - 1]) != '.';
}

/* As trailing_setting, if the name or its listener's prefix has run into the word before it. */
static const char *joined_setting(repl__span text)
{
    const char *name = trailing_setting(text, false);
    if (!name)
        return NULL;
    size_t start = text.length - strlen(name);
    if (follows_word(text, start))
        return name;
    for (size_t at = start; at > 0 && start - at < NAME_BYTES && text.data[at] != ' '; at--)
        if (at + strlen(LISTENER_PREFIX) < start && starts_like(text.data + at, LISTENER_PREFIX))
            return follows_word(text, at) ? name : NULL;
    return NULL;
}

/* A listener's own name may well end in ssl, sasl or tls. */
static bool is_listeners_limit(const char *name)
{
    const char *dot =
        starts_like(name, LISTENER_PREFIX) ? strchr(name + strlen(LISTENER_PREFIX), '.') : NULL;
    return dot && (!strcmp(dot, ".max.connections") || !strcmp(dot, ".num.network.threads") ||
                   !strcmp(dot, ".max.connection.creation.rate"));
}

bool repl__resembles_security_setting(const char *name, const char **meant)
{
    *meant = NULL;
    if (is_listeners_limit(name))
        return false;
    char all[NAME_BYTES] = "";
    split_words(name, all);
    /* The prefixes that container images give Kafka's settings in the environment. */
    const char *words = after(after(all, "kafka."), "cfg.");
    *meant = meant_by(words);
    if (begins_with_listener(words))
        for (const char *dot = words; !*meant && (dot = strchr(dot, '.')); dot++)
            *meant = meant_by(dot + 1);
    if (!*meant)
        *meant = joined_setting(repl__span_of(name));
    return *meant || repl__is_security_setting(words);
}

/* What follows the semicolon that ends a JAAS entry, whose options may have any name. */
static const char *after_jaas_entry(const char *value)
{
    char quote = '\0';
    for (const char *at = value; *at; at++) {
        if (quote && *at == '\\' && at[1])
            at++;
        else if (quote && *at == quote)
            quote = '\0';
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
        else if (!quote && *at == ';')
            return at + 1;
    }
    return value;
}

static repl__span text_before(const char *text, size_t length)
{
    while (length && (text[length - 1] == ' ' || text[length - 1] == '\t'))
        length--;
    return (repl__span){text, length};
}

const char *repl__setting_in_value(const char *key, const char *value)
{
    if (repl__ends_with(key, ".jaas.config"))
        value = after_jaas_entry(value);
    bool takes_any = repl__is_security_setting(key);
    for (const char *sign = value; (sign = strpbrk(sign, "=:")); sign++) {
        /* A colon also parts a host, topic or listener from its port, count or protocol. */
        bool is_colon = *sign == ':';
        if (is_colon && is_digit(sign[1]))
            continue;
        const char *name =
            trailing_setting(text_before(value, (size_t)(sign - value)), takes_any && !is_colon);
        if (name && (!is_colon || strchr(name, '.')))
            return name;
    }
    return NULL;
}

const char *repl__setting_joined_to_comment(repl__span comment)
{
    const char *name = NULL;
    for (size_t at = 0; !name && at < comment.length; at++)
        if (comment.data[at] == '=')
            name = joined_setting(text_before(comment.data, at));
    return name;
}

bool repl__name_may_hold_secret(const char *name, const char *value)
{
    if (!value[strspn(value, "=")] || (!strchr(name, '.') && strlen(name) > LONGEST_WORD))
        return true;
    for (const char *at = name; *at; at++) {
        const char *rest = after(at, fold(*at) == 'p' ? "password" : "secret");
        if (rest != at && *rest && !starts_like(at, "password.encoder."))
            return true;
    }
    return false;
}
