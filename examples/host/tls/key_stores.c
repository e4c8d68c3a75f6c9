#include "key_stores.h"

#include <stdlib.h>
#include <string.h>

#define MOST_STORE_BYTES (4 << 20)
#define PEM_BEGIN "-----BEGIN "
#define PEM_END "-----END "
#define PEM_DASHES "-----"
#define PEM_COLUMNS 64
/* The attribute by which Java knows a trusted certificate from one in a key's chain. */
#define JAVA_TRUSTED_USAGE "2.16.840.1.113894.746875.1.1"

static int fail(const repl__store_source *source, const char *problem, const char *cause,
                repl_error *err)
{
    return host_fail(err, REPL_EINVAL, "%s%s%.200s: %s%s%s", source->setting,
                     source->path ? " " : "", source->path ? source->path : "", problem,
                     cause ? ": " : "", cause ? cause : "");
}

/* Takes the certificate over. */
static bool add_certificate(repl__key_store *store, X509 *certificate)
{
    if (!store->certificates)
        store->certificates = (STACK_OF(X509) *)ossl.OPENSSL_sk_new_null();
    if (store->certificates && ossl.sk_X509_push(store->certificates, certificate) > 0)
        return true;
    ossl.X509_free(certificate);
    return false;
}

/* A properties file joins the lines of a PEM block, with or without blanks. OpenSSL needs them. */
static void write_block(BIO *out, const char *begin, const char *body, const char *end,
                        const char *after)
{
    bool has_headers = memchr(body, ':', (size_t)(end - body)) != NULL;
    ossl.BIO_write(out, begin, (int)((has_headers ? end : body) - begin));
    for (size_t column = 0; !has_headers && body < end; body++) {
        if (strchr(" \t\r\n", *body))
            continue;
        if (column++ % PEM_COLUMNS == 0)
            ossl.BIO_write(out, "\n", 1);
        ossl.BIO_write(out, body, 1);
    }
    ossl.BIO_write(out, "\n", !has_headers);
    ossl.BIO_write(out, end, (int)(after - end));
    ossl.BIO_write(out, "\n", 1);
}

/* With no callback, OpenSSL would ask at the terminal. */
static int give_password(char *room, int capacity, int is_writing, void *password)
{
    (void)is_writing;
    size_t length = strlen(password);
    if (!length || length >= (size_t)capacity)
        return -1;
    memcpy(room, password, length + 1);
    return (int)length;
}

static int read_pem_key(repl__key_store *store, const repl__store_source *source, BIO *block,
                        bool is_encrypted, repl_error *err)
{
    if (store->key)
        return fail(source, "it has more than one private key", NULL, err);
    store->key =
        ossl.PEM_read_bio_PrivateKey(block, NULL, give_password, (void *)source->key_password);
    if (store->key)
        return 0;
    const char *reason = repl__openssl_reason();
    if (!is_encrypted)
        return fail(source, "its private key is damaged", reason, err);
    return fail(source,
                source->key_password[0] ? "ssl.key.password is wrong"
                                        : "the key is encrypted: set ssl.key.password",
                NULL, err);
}

static bool span_has(const char *from, const char *to, const char *word)
{
    return memmem(from, (size_t)(to - from), word, strlen(word)) != NULL;
}

/* Reads the block at *rest, and moves that past it. */
static int read_pem_block(repl__key_store *store, const repl__store_source *source,
                          const char **rest, repl_error *err)
{
    const char *begin = *rest;
    const char *body = strstr(begin + strlen(PEM_BEGIN), PEM_DASHES);
    const char *end = body ? strstr(body += strlen(PEM_DASHES), PEM_END) : NULL;
    const char *after = end ? strstr(end + strlen(PEM_END), PEM_DASHES) : NULL;
    if (!after)
        return fail(source,
                    source->path ? "a PEM block has no END line"
                                 : "a PEM block has no END line; end each line before that with a "
                                   "backslash",
                    NULL, err);
    *rest = after + strlen(PEM_DASHES);
    BIO *block = ossl.BIO_new(ossl.BIO_s_secmem());
    if (!block)
        return host_fail_memory(err);
    write_block(block, begin, body, end, *rest);
    int rc = 0;
    if (span_has(begin, body, "CERTIFICATE" PEM_DASHES)) {
        X509 *certificate = ossl.PEM_read_bio_X509_AUX(block, NULL, give_password, "");
        if (!certificate || !add_certificate(store, certificate))
            rc = fail(source, "a certificate in it is damaged", repl__openssl_reason(), err);
    } else if (span_has(begin, body, "PRIVATE KEY") && !source->is_for_trust) {
        rc = read_pem_key(store, source, block, span_has(begin, end, "ENCRYPTED"), err);
    }
    ossl.BIO_free(block);
    return rc;
}

static int read_pem(repl__key_store *store, const repl__store_source *source, const char *text,
                    repl_error *err)
{
    int rc = strstr(text, PEM_BEGIN) ? 0 : fail(source, "it is not PEM text", NULL, err);
    while (!rc && (text = strstr(text, PEM_BEGIN)))
        rc = read_pem_block(store, source, &text, err);
    return rc;
}

static void free_stack(void *stack, void (*free_item)(void))
{
    ossl.OPENSSL_sk_pop_free(stack, (OPENSSL_sk_freefunc)free_item);
}

static bool add_marked(repl__key_store *store, const STACK_OF(PKCS12_SAFEBAG) * bags,
                       const ASN1_OBJECT *mark)
{
    bool is_whole = true;
    for (int i = 0; is_whole && i < ossl.sk_PKCS12_SAFEBAG_num(bags); i++) {
        const PKCS12_SAFEBAG *bag = ossl.OPENSSL_sk_value((const OPENSSL_STACK *)bags, i);
        X509 *certificate =
            ossl.X509at_get_attr_by_OBJ(ossl.PKCS12_SAFEBAG_get0_attrs(bag), mark, -1) >= 0
                ? ossl.PKCS12_SAFEBAG_get1_cert(bag)
                : NULL;
        is_whole = !certificate || add_certificate(store, certificate);
    }
    return is_whole;
}

/* A key store that serves as a trust store: as in Java, the issuers in the key's chain are not
 * trusted for being there. */
static bool add_trusted(repl__key_store *store, const PKCS12 *file, const char *password)
{
    ASN1_OBJECT *mark = ossl.OBJ_txt2obj(JAVA_TRUSTED_USAGE, 1);
    STACK_OF(PKCS7) *safes = ossl.PKCS12_unpack_authsafes(file);
    bool is_whole = mark && safes;
    for (int i = 0; is_whole && i < ossl.sk_PKCS7_num(safes); i++) {
        PKCS7 *safe = ossl.OPENSSL_sk_value((const OPENSSL_STACK *)safes, i);
        STACK_OF(PKCS12_SAFEBAG) *bags = ossl.OBJ_obj2nid(safe->type) == NID_pkcs7_data
                                             ? ossl.PKCS12_unpack_p7data(safe)
                                             : ossl.PKCS12_unpack_p7encdata(safe, password, -1);
        is_whole = add_marked(store, bags, mark);
        free_stack(bags, (void (*)(void))ossl.PKCS12_SAFEBAG_free);
    }
    free_stack(safes, (void (*)(void))ossl.PKCS7_free);
    ossl.ASN1_OBJECT_free(mark);
    return is_whole;
}

static bool parse_pkcs12(repl__key_store *store, const repl__store_source *source, PKCS12 *file)
{
    repl__key_store others = {0};
    X509 *own = NULL;
    bool is_whole =
        ossl.PKCS12_parse(file, source->store_password, &others.key, &own, &others.certificates) &&
        (!own || add_certificate(store, own));
    bool takes_all = !source->is_for_trust || !others.key;
    while (is_whole && takes_all && repl__certificate_count(&others) > 0)
        is_whole =
            add_certificate(store, ossl.OPENSSL_sk_shift((OPENSSL_STACK *)others.certificates));
    if (is_whole && !takes_all)
        is_whole = add_trusted(store, file, source->store_password);
    if (is_whole && !source->is_for_trust) {
        store->key = others.key;
        others.key = NULL;
    }
    repl__key_store_release(&others);
    return is_whole;
}

static int read_pkcs12(repl__key_store *store, const repl__store_source *source, PKCS12 *file,
                       repl_error *err)
{
    if (parse_pkcs12(store, source, file))
        return 0;
    unsigned long failure = ossl.ERR_peek_last_error();
    ossl.ERR_clear_error();
    if (ERR_GET_LIB(failure) == ERR_LIB_PKCS12 &&
        ERR_GET_REASON(failure) == PKCS12_R_MAC_VERIFY_FAILURE)
        return fail(source,
                    source->is_for_trust ? "ssl.truststore.password is wrong or missing"
                                         : "ssl.keystore.password is wrong or missing",
                    NULL, err);
    /* Java 8 and 11 wrapped certificates in RC2. */
    OSSL_PROVIDER *legacy = ossl.OSSL_PROVIDER_try_load(NULL, "legacy", 1);
    repl__key_store_release(store);
    int rc = parse_pkcs12(store, source, file)
                 ? 0
                 : fail(source, "it cannot be decrypted", repl__openssl_reason(), err);
    if (legacy)
        ossl.OSSL_PROVIDER_unload(legacy);
    return rc;
}

static int read_content(repl__key_store *store, const repl__store_source *source, const char *bytes,
                        size_t length, repl_error *err)
{
    if (length >= 4 &&
        (!memcmp(bytes, "\xfe\xed\xfe\xed", 4) || !memcmp(bytes, "\xce\xce\xce\xce", 4)))
        return host_fail(err, REPL_EINVAL,
                         "%s is a JKS file. Convert it to PKCS12, which Kafka reads too: keytool "
                         "-importkeystore -srckeystore '%.180s' -destkeystore '%.180s.p12' "
                         "-deststoretype PKCS12",
                         source->setting, source->path, source->path);
    const unsigned char *rest = (const unsigned char *)bytes;
    PKCS12 *file = ossl.d2i_PKCS12(NULL, &rest, (long)length);
    ossl.ERR_clear_error();
    int rc = file ? read_pkcs12(store, source, file, err)
             : strstr(bytes, PEM_BEGIN)
                 ? read_pem(store, source, bytes, err)
                 : fail(source, "it is neither PKCS12 nor PEM in ASCII or UTF-8", NULL, err);
    ossl.PKCS12_free(file);
    return rc;
}

/* The body of a key, or a whole store, in base64. No message may show it. */
static bool may_be_encoded_key(const char *path)
{
    static const char base64[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= \t\r\n";
    return path[0] != '/' && strlen(path) >= PEM_COLUMNS && !path[strspn(path, base64)];
}

static int fail_unreadable(const repl__store_source *source, int failure, repl_error *err)
{
    if (!strstr(source->path, PEM_DASHES) && !may_be_encoded_key(source->path))
        return fail(source, "it cannot be read", strerror(failure), err);
    return host_fail(err, REPL_EINVAL,
                     "%s is PEM or base64 text, not the path of a file: PEM text belongs in %s",
                     source->setting,
                     source->is_for_trust ? "ssl.truststore.certificates"
                                          : "ssl.keystore.key and ssl.keystore.certificate.chain");
}

int repl__key_store_read(repl__key_store *store, const repl__store_source *source, repl_error *err)
{
    if (!source->path)
        return read_pem(store, source, source->text, err);
    char *bytes = NULL;
    size_t length = 0;
    int failure = repl__host_read_file(source->path, MOST_STORE_BYTES, &bytes, &length);
    if (failure)
        return fail_unreadable(source, failure, err);
    int rc = read_content(store, source, bytes, length, err);
    ossl.OPENSSL_cleanse(bytes, length);
    free(bytes);
    return rc;
}

void repl__key_store_release(repl__key_store *store)
{
    ossl.EVP_PKEY_free(store->key);
    free_stack(store->certificates, (void (*)(void))ossl.X509_free);
    *store = (repl__key_store){0};
}
