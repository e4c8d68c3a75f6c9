/* Reads S3's two XML replies, a page of keys and an error, as their bytes arrive. */
#ifndef HOST_S3_REPLY_H
#define HOST_S3_REPLY_H

#include <expat.h>
#include <librepl/tier.h>
#include <stdbool.h>

#define S3_TEXT_BYTES 8192

/* Zero it, and for a list set request and prefix. */
typedef struct s3_reply {
    repl_tier_request *request; /* Gets the keys and the next page. */
    const char *prefix;         /* Is cut from each key. */
    bool is_encoded;            /* Keys come as in a URL's query. */
    char code[64];              /* Of an error. */
    char message[S3_TEXT_BYTES];
    /* Private. */
    XML_Parser parser;
    int depth;
    bool failed, is_list, says_whole, says_truncated, has_page, has_size;
    size_t received_bytes, text_length;
    uint64_t size;
    char text[S3_TEXT_BYTES], key[S3_TEXT_BYTES], page[S3_TEXT_BYTES];
} s3_reply;

/* False once there is no point in more. */
bool repl__s3_reply_feed(s3_reply *reply, const char *data, size_t length);
/* Whether it was a whole, well-formed page. If so, the request knows of any next one. */
bool repl__s3_reply_end_page(s3_reply *reply);
void repl__s3_reply_release(s3_reply *reply);

#endif
