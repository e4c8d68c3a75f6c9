#include "reply.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REPLY_MOST_BYTES ((size_t)32 << 20)

static void give_up(s3_reply *reply)
{
    reply->failed = true;
    XML_StopParser(reply->parser, XML_FALSE);
}

static void start_element(void *user, const XML_Char *name, const XML_Char **attributes)
{
    (void)attributes;
    s3_reply *reply = user;
    if (++reply->depth == 1)
        reply->is_list = reply->request && strcmp(name, "ListBucketResult") == 0;
    if (reply->depth == 2) {
        reply->key[0] = '\0';
        reply->has_size = false;
    }
    reply->text_length = 0;
}

static void add_text(void *user, const XML_Char *text, int length)
{
    s3_reply *reply = user;
    if ((size_t)length >= sizeof reply->text - reply->text_length) {
        give_up(reply);
        return;
    }
    memcpy(reply->text + reply->text_length, text, (size_t)length);
    reply->text_length += (size_t)length;
}

static void take_size(s3_reply *reply)
{
    char *end = NULL;
    errno = 0;
    reply->size = strtoull(reply->text, &end, 10);
    reply->has_size = !errno && !*end && reply->text[0] >= '0' && reply->text[0] <= '9';
}

/* A size that is missing must not pass for 0: an empty commit means an aborted upload. */
static void take_object(s3_reply *reply)
{
    size_t prefix_length = strlen(reply->prefix);
    if (!reply->key[0] || !reply->has_size ||
        (strncmp(reply->key, reply->prefix, prefix_length) == 0 &&
         repl_tier_request_add_key(reply->request, reply->key + prefix_length, reply->size, NULL)))
        give_up(reply);
}

static void decode(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (*in == '%' && strspn(in + 1, "0123456789abcdefABCDEF") >= 2) {
            *out++ = (char)strtol((char[]){in[1], in[2], 0}, NULL, 16);
            in += 2;
        } else {
            *out++ = (char)(*in == '+' ? ' ' : *in);
        }
    }
    *out = '\0';
}

static void end_list_element(s3_reply *reply, const char *name)
{
    if (reply->depth == 3 && strcmp(name, "Key") == 0) {
        memcpy(reply->key, reply->text, reply->text_length + 1);
        if (reply->is_encoded)
            decode(reply->key);
    } else if (reply->depth == 3 && strcmp(name, "Size") == 0) {
        take_size(reply);
    } else if (reply->depth == 2 && strcmp(name, "Contents") == 0) {
        take_object(reply);
    } else if (reply->depth == 2 && strcmp(name, "IsTruncated") == 0) {
        reply->says_whole = strcmp(reply->text, "false") == 0;
        reply->says_truncated = strcmp(reply->text, "true") == 0;
    } else if (reply->depth == 2 && strcmp(name, "NextContinuationToken") == 0) {
        memcpy(reply->page, reply->text, reply->text_length + 1);
        reply->has_page = reply->text_length > 0;
    }
}

/* Of an error only these two are kept: its other elements echo the signed request. */
static void end_element(void *user, const XML_Char *name)
{
    s3_reply *reply = user;
    reply->text[reply->text_length] = '\0';
    if (reply->is_list)
        end_list_element(reply, name);
    else if (reply->depth == 2 && strcmp(name, "Code") == 0 &&
             reply->text_length < sizeof reply->code)
        memcpy(reply->code, reply->text, reply->text_length + 1);
    else if (reply->depth == 2 && strcmp(name, "Message") == 0)
        memcpy(reply->message, reply->text, reply->text_length + 1);
    reply->text_length = 0;
    reply->depth--;
}

static void refuse_doctype(void *user, const XML_Char *name, const XML_Char *system_id,
                           const XML_Char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    give_up(user);
}

bool repl__s3_reply_feed(s3_reply *reply, const char *data, size_t length)
{
    if (!reply->parser && (reply->parser = XML_ParserCreate(NULL))) {
        XML_SetUserData(reply->parser, reply);
        XML_SetElementHandler(reply->parser, start_element, end_element);
        XML_SetCharacterDataHandler(reply->parser, add_text);
        XML_SetStartDoctypeDeclHandler(reply->parser, refuse_doctype);
    }
    reply->received_bytes += length;
    if (!reply->parser || reply->received_bytes > REPLY_MOST_BYTES ||
        XML_Parse(reply->parser, data, (int)length, XML_FALSE) != XML_STATUS_OK)
        reply->failed = true;
    return !reply->failed;
}

bool repl__s3_reply_end_page(s3_reply *reply)
{
    if (!reply->parser || XML_Parse(reply->parser, NULL, 0, XML_TRUE) != XML_STATUS_OK ||
        reply->failed || !reply->is_list)
        return false;
    if (reply->says_truncated && reply->has_page)
        return repl_tier_request_set_page(reply->request, reply->page, NULL) == 0;
    return reply->says_whole;
}

void repl__s3_reply_release(s3_reply *reply)
{
    if (reply->parser)
        XML_ParserFree(reply->parser);
    reply->parser = NULL;
}
