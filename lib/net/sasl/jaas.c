#include "net/sasl/jaas.h"

#include "base/memory.h"
#include "net/sasl/tokens.h"

#define USER_PREFIX "user_"

typedef struct parser {
    repl__span text;
    size_t at, token_at;
    repl__buffer name, value;
    bool takes_any_option;
    repl_error *err;
} parser;

/* Sees each option. */
typedef void (*option_fn)(void *context, repl__span name, repl__span value);

static int refuse(const parser *self, const char *fault)
{
    if (self->name.failed || self->value.failed)
        return repl__fail_memory(self->err);
    return repl__fail(self->err, REPL_EINVAL, "sasl.jaas.config, at character %zu: %s",
                      self->token_at + 1, fault);
}

/* 0 at the end. */
static char peek(const parser *self, size_t ahead)
{
    if (self->at + ahead >= self->text.length)
        return '\0';
    return self->text.data[self->at + ahead];
}

static bool is_blank(char c)
{
    return c && (unsigned char)c <= ' ';
}

static void skip_blanks_and_comments(parser *self)
{
    for (;;) {
        if (is_blank(peek(self, 0))) {
            self->at++;
        } else if (peek(self, 0) == '/' && peek(self, 1) == '/') {
            while (peek(self, 0) && peek(self, 0) != '\n' && peek(self, 0) != '\r')
                self->at++;
        } else if (peek(self, 0) == '/' && peek(self, 1) == '*') {
            self->at += 2;
            while (peek(self, 0) && !(peek(self, 0) == '*' && peek(self, 1) == '/'))
                self->at++;
            self->at += peek(self, 0) ? 2 : 0;
        } else {
            self->token_at = self->at;
            return;
        }
    }
}

static bool take(parser *self, char c)
{
    skip_blanks_and_comments(self);
    bool is_there = peek(self, 0) == c;
    self->at += is_there;
    return is_there;
}

/* After a backslash, as Java's StreamTokenizer reads it. */
static void read_escape(parser *self, repl__buffer *out)
{
    static const char letters[] = "abfnrtv";
    char first = peek(self, 0);
    const char *letter = memchr(letters, first, sizeof letters - 1);
    if (first < '0' || first > '7') {
        repl__put(out, letter ? &"\a\b\f\n\r\t\v"[letter - letters] : &first, 1);
        self->at += first != 0;
        return;
    }
    uint32_t point = 0;
    for (int digits = first <= '3' ? 3 : 2; digits && peek(self, 0) >= '0' && peek(self, 0) <= '7';
         digits--)
        point = point * 8 + (uint32_t)(self->text.data[self->at++] - '0');
    repl__put_utf8(out, point);
}

/* Text in quotes, or a word that ends at a blank or at one of `ends`. */
static int read_token(parser *self, const char *ends, const char *lack, repl__buffer *out)
{
    repl__buffer_clear(out);
    skip_blanks_and_comments(self);
    char quote = peek(self, 0);
    if (quote != '"' && quote != '\'') {
        for (char c; (c = peek(self, 0)) && !is_blank(c) && !strchr(ends, c); self->at++)
            repl__put(out, &c, 1);
        if (out->length && (unsigned char)quote >= 0x80)
            return refuse(self, "text that is not ASCII needs straight quotes around it");
        return out->length && !out->failed ? 0 : refuse(self, lack);
    }
    for (self->at++; peek(self, 0) != quote;) {
        char c = peek(self, 0);
        if (!c || c == '\n' || c == '\r')
            return refuse(self, "a quote is not closed");
        self->at++;
        if (c == '\\')
            read_escape(self, out);
        else
            repl__put(out, &c, 1);
    }
    self->at++;
    return out->failed ? repl__fail_memory(self->err) : 0;
}

static bool ends_with(repl__span text, const char *suffix)
{
    size_t length = strlen(suffix);
    return text.length >= length && !memcmp(text.data + text.length - length, suffix, length);
}

static int read_module(parser *self)
{
    int rc = read_token(self, ";=", "a login module is missing", &self->name);
    if (rc)
        return rc;
    repl__span module = repl__span_in(&self->name);
    /* Its options are for the code that gets and checks tokens, which is the host's. */
    self->takes_any_option = ends_with(module, ".oauthbearer.OAuthBearerLoginModule");
    if (ends_with(module, "Krb5LoginModule"))
        return refuse(self, "Kerberos (GSSAPI) is not supported");
    if (!self->takes_any_option && !ends_with(module, ".plain.PlainLoginModule") &&
        !ends_with(module, ".scram.ScramLoginModule"))
        return refuse(self, "the login module must be org.apache.kafka.common.security."
                            "plain.PlainLoginModule, scram.ScramLoginModule or "
                            "oauthbearer.OAuthBearerLoginModule");
    static const char lack[] = "the word \"required\" must follow the login module";
    if ((rc = read_token(self, ";=", lack, &self->name)))
        return rc;
    for (size_t i = 0; i < self->name.length; i++)
        self->name.data[i] |= 'a' - 'A';
    repl__span flag = repl__span_in(&self->name);
    return repl__span_is(flag, "required") || repl__span_is(flag, "requisite") ||
                   repl__span_is(flag, "sufficient") || repl__span_is(flag, "optional")
               ? 0
               : refuse(self, lack);
}

/* Kafka would replace ${PROVIDER:KEY}. Taken as it stands, it would be a password that is no
 * secret. */
static bool has_placeholder(repl__span text)
{
    repl__span part;
    while (repl__take_until(&text, '$', &part)) {
        repl__span rest = text;
        if (repl__take_prefix(&rest, "{") && repl__take_until(&rest, '}', &part) &&
            memchr(part.data, ':', part.length))
            return true;
    }
    return false;
}

static int read_option(parser *self)
{
    int rc = read_token(self, ";=\"'", "an option's name is missing", &self->name);
    if (rc)
        return rc;
    repl__span name = repl__span_in(&self->name);
    if (repl__span_is(name, "tokenauth"))
        return refuse(self, "delegation tokens are not supported");
    if (!self->takes_any_option && !repl__span_is(name, "username") &&
        !repl__span_is(name, "password") && !repl__span_is(name, "serviceName") &&
        !repl__take_prefix(&name, USER_PREFIX))
        return refuse(self, "the options are username, password and user_NAME");
    if (!take(self, '='))
        return refuse(self, "an option needs = and a value");
    rc = read_token(self, ";", "an option needs = and a value", &self->value);
    if (!rc && has_placeholder(repl__span_in(&self->value)))
        return refuse(self, "config providers are not supported: give the value itself");
    return rc;
}

static int parse(const repl_allocator *mem, repl__span text, option_fn visit, void *context,
                 repl_error *err)
{
    parser self = {
        .text = text, .name = repl__buffer_on(mem), .value = repl__buffer_on(mem), .err = err};
    int rc = read_module(&self);
    while (!rc && !take(&self, ';') && peek(&self, 0)) {
        rc = read_option(&self);
        if (!rc && visit)
            visit(context, repl__span_in(&self.name), repl__span_in(&self.value));
    }
    skip_blanks_and_comments(&self);
    if (!rc && self.at < text.length)
        rc = refuse(&self, "only one login module is allowed, and a semicolon ends it");
    repl__buffer_release_secret(&self.name);
    repl__buffer_release_secret(&self.value);
    return rc;
}

int repl__jaas_check(const repl_allocator *mem, repl__span text, repl_error *err)
{
    return parse(mem, text, NULL, NULL, err);
}

typedef struct search {
    const char *prefix;
    repl__span name;
    repl__buffer *value; /* With NULL, any name will do. */
    bool is_found;
} search;

static void match_option(void *context, repl__span name, repl__span value)
{
    search *self = context;
    if (!repl__take_prefix(&name, self->prefix))
        return;
    if (!self->value) {
        self->is_found = true;
    } else if (name.length == self->name.length &&
               !memcmp(name.data, self->name.data, name.length)) {
        self->is_found = true;
        repl__buffer_clear(self->value);
        repl__put_span(self->value, value);
    }
}

int repl__jaas_find(repl__span text, const char *prefix, repl__span name, repl__buffer *value,
                    repl_error *err)
{
    search wanted = {prefix, name, value, false};
    int rc = parse(value->mem, text, match_option, &wanted, err);
    if (!rc && value->failed)
        return repl__fail_memory(err);
    return rc || wanted.is_found ? rc : REPL_ENOTFOUND;
}

bool repl__jaas_has_users(const repl_allocator *mem, repl__span text)
{
    search wanted = {.prefix = USER_PREFIX};
    return !parse(mem, text, match_option, &wanted, NULL) && wanted.is_found;
}
