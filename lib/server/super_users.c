#include "server/super_users.h"

#include "meta/fields.h"

#define USER "User:"
#define NO_BREAK_SPACE "\xc2\xa0"

/* Semicolons separate them, since a certificate's name has commas. */
static bool next_super_user(repl__span *rest, repl__span *user)
{
    while (rest->length) {
        const char *end = memchr(rest->data, ';', rest->length);
        size_t length = end ? (size_t)(end - rest->data) : rest->length;
        *user = repl__span_trim((repl__span){rest->data, length});
        length += end != NULL;
        *rest = (repl__span){rest->data + length, rest->length - length};
        if (user->length)
            return true;
    }
    return false;
}

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool is_alphanumeric(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

static repl__span from(repl__span text, size_t at)
{
    return (repl__span){text.data + at, text.length - at};
}

static repl__span first(repl__span text, size_t most)
{
    return (repl__span){text.data, REPL__MIN(text.length, most)};
}

/* Where one of the signs is next, or the length. A certificate's name escapes its own. */
static size_t find_sign(repl__span name, size_t at, const char *signs)
{
    while (at < name.length && !is_among(name.data[at], signs))
        at += name.data[at] == '\\' ? 2 : 1;
    return REPL__MIN(at, name.length);
}

static const char *fault_of_name(repl__span name)
{
    if (!name.length)
        return "has no name";
    if (is_among(name.data[0], "\"'") || repl__span_starts_with(name, "\xe2\x80\x9c"))
        return "has quotes, which would be part of the name: remove them";
    if (is_among(name.data[0], " \t") || repl__span_starts_with(name, NO_BREAK_SPACE) ||
        (name.length > 2 && repl__span_starts_with(from(name, name.length - 2), NO_BREAK_SPACE)))
        return "has a blank or a no-break space around its name: remove it";
    for (size_t at = 0; (at = find_sign(name, at, ", \t#")) < name.length; at++) {
        char sign = name.data[at];
        repl__span next = from(name, at + 1);
        repl__span word = repl__span_trim(next);
        if (sign == '#' ? word.data != next.data : sign != ',' && repl__span_starts_with(next, "#"))
            return "has a comment, which would be part of the name: give that a line of its own";
        /* After a blank it may also be a name, as in CN=Power User: Ann. */
        if (sign == ','
                ? !word.length || repl__span_is_like(first(word, strlen(USER)), USER)
                : repl__span_starts_with(next, USER) && !repl__span_starts_with(next, USER " "))
            return "is a list: only semicolons separate principals, as in User:a;User:b";
    }
    return NULL;
}

/* Why no client can be meant by it, or NULL. Kinds other than User come from Java brokers. */
static const char *fault_of(repl__span user)
{
    size_t colon = 0;
    while (colon < user.length && is_alphanumeric(user.data[colon]))
        colon++;
    if (is_among(user.data[0], "\"'"))
        return "has quotes, which would be part of the name: remove them";
    if ((unsigned char)user.data[0] >= 0x80)
        return "starts with a character that is not ASCII, such as a quote or a no-break space";
    if (!colon || !repl__span_starts_with(from(user, colon), ":"))
        return "is not a principal, such as User:admin";
    if (repl__span_is_like(first(user, colon + 1), USER) && !repl__span_starts_with(user, USER))
        return "has its kind in the wrong case: write User:";
    return fault_of_name(from(user, colon + 1));
}

/* In a certificate's name an attribute follows each comma. A SASL name seldom has one. */
static bool has_odd_comma(repl__span user)
{
    for (size_t at = 0; (at = find_sign(user, at, ",")) < user.length;) {
        at++;
        while (at < user.length && (is_alphanumeric(user.data[at]) || user.data[at] == '.'))
            at++;
        if (!repl__span_starts_with(from(user, at), "="))
            return true;
    }
    return false;
}

int repl__check_super_users(repl_engine *engine, repl_error *err)
{
    repl__span user;
    for (repl__span rest = repl__span_of(repl__setting_text(engine, REPL__SUPER_USERS));
         next_super_user(&rest, &user);) {
        const char *fault = fault_of(user);
        int shown = (int)first(user, 200).length;
        if (fault)
            return repl__fail(err, REPL_EINVAL, "super.users: \"%.*s\" %s", shown, user.data,
                              fault);
        if (has_odd_comma(user))
            repl__say(engine, REPL_LEVEL_WARNING,
                      "super.users: \"%.*s\" is one principal: only semicolons separate them, and "
                      "a certificate's name has no blank after a comma",
                      shown, user.data);
    }
    return 0;
}

bool repl__is_super_user(const repl_engine *engine, repl__span principal)
{
    repl__span user;
    for (repl__span rest = repl__span_of(repl__setting_text(engine, REPL__SUPER_USERS));
         next_super_user(&rest, &user);)
        if (!repl__span_order(user, principal))
            return true;
    return false;
}
