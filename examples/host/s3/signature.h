/* The URL and the signed headers of a request, by AWS Signature Version 4. OpenSSL does the
 * hashing.
 *
 * CURLOPT_AWS_SIGV4 cannot do this job. Before libcurl 7.87 it signs the payload wrongly, and from
 * 8.14 to 8.18 it signs a "+" in a query as a blank, which breaks listings at their second page. */
#ifndef HOST_S3_SIGNATURE_H
#define HOST_S3_SIGNATURE_H

#include "config.h"
#include "credentials.h"

/* Both give a URL in the canonical form that is signed, or NULL. The caller frees it. */
char *repl__s3_object_url(const s3_config *config, const char *key);
char *repl__s3_list_url(const s3_config *config, const char *prefix, const char *start_after,
                        const char *page);

typedef struct s3_message {
    const char *method, *url;
    const char *content_md5; /* In base64, or NULL. */
    bool if_absent;
    const s3_credentials *keys;
} s3_message;

/* All of the message's headers, with Authorization. NULL on failure. */
struct curl_slist *repl__s3_signed_headers(const s3_config *config, const libcurl *curl,
                                           const libcrypto *evp, const s3_message *message);

#endif
