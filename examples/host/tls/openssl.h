/* OpenSSL, loaded when it is first needed. Call it as ossl.SSL_new(...). That also works for those
 * of its macros that expand to a single call. */
#ifndef HOST_TLS_OPENSSL_H
#define HOST_TLS_OPENSSL_H

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "../support.h"

/* clang-format off */
#define OPENSSL_CALLS(X) \
    X(ASN1_OBJECT_free) X(ASN1_OCTET_STRING_free) X(ASN1_STRING_to_UTF8) X(ASN1_STRING_type) \
    X(BIO_clear_flags) X(BIO_free) X(BIO_get_data) X(BIO_meth_free) X(BIO_meth_new) \
    X(BIO_meth_set_ctrl) X(BIO_meth_set_read) X(BIO_meth_set_write) X(BIO_new) X(BIO_s_secmem) \
    X(BIO_set_data) X(BIO_set_flags) X(BIO_set_init) X(BIO_write) X(CRYPTO_free) \
    X(ERR_clear_error) X(ERR_peek_error) X(ERR_peek_last_error) X(ERR_reason_error_string) \
    X(EVP_MD_get_size) X(EVP_PKEY_free) X(EVP_Q_digest) X(EVP_Q_mac) X(EVP_get_digestbyname) \
    X(OBJ_obj2nid) X(OBJ_obj2txt) X(OBJ_txt2obj) X(OPENSSL_cipher_name) X(OPENSSL_cleanse) \
    X(OPENSSL_sk_new_null) X(OPENSSL_sk_num) X(OPENSSL_sk_pop_free) X(OPENSSL_sk_push) \
    X(OPENSSL_sk_shift) X(OPENSSL_sk_value) X(OSSL_PROVIDER_try_load) X(OSSL_PROVIDER_unload) \
    X(PEM_read_bio_PrivateKey) X(PEM_read_bio_X509_AUX) X(PKCS12_SAFEBAG_free) \
    X(PKCS12_SAFEBAG_get0_attrs) X(PKCS12_SAFEBAG_get1_cert) X(PKCS12_free) X(PKCS12_parse) \
    X(PKCS12_unpack_authsafes) X(PKCS12_unpack_p7data) X(PKCS12_unpack_p7encdata) \
    X(PKCS5_PBKDF2_HMAC) X(PKCS7_free) X(RAND_bytes) X(SSL_CTX_add_client_CA) X(SSL_CTX_ctrl) \
    X(SSL_CTX_free) X(SSL_CTX_get0_param) X(SSL_CTX_get_cert_store) X(SSL_CTX_new) \
    X(SSL_CTX_set_cipher_list) X(SSL_CTX_set_ciphersuites) X(SSL_CTX_set_default_verify_paths) \
    X(SSL_CTX_set_num_tickets) X(SSL_CTX_set_options) X(SSL_CTX_set_verify) \
    X(SSL_CTX_use_PrivateKey) X(SSL_CTX_use_certificate) X(SSL_ctrl) X(SSL_do_handshake) \
    X(SSL_free) X(SSL_get0_param) X(SSL_get0_peer_certificate) X(SSL_get_error) \
    X(SSL_get_verify_result) X(SSL_new) X(SSL_read_ex) X(SSL_set_accept_state) X(SSL_set_bio) \
    X(SSL_set_connect_state) X(SSL_shutdown) X(SSL_write_ex) \
    X(TLS_client_method) X(TLS_server_method) X(X509_NAME_ENTRY_get_data) \
    X(X509_NAME_ENTRY_get_object) X(X509_NAME_ENTRY_set) X(X509_NAME_entry_count) \
    X(X509_NAME_get_entry) X(X509_STORE_add_cert) X(X509_VERIFY_PARAM_set1_host) \
    X(X509_VERIFY_PARAM_set1_ip_asc) X(X509_VERIFY_PARAM_set_flags) X(X509_check_private_key) \
    X(X509_cmp_current_time) X(X509_free) X(X509_get0_notAfter) X(X509_get_subject_name) \
    X(X509_verify_cert_error_string) X(X509at_get_attr_by_OBJ) X(a2i_IPADDRESS) X(d2i_PKCS12) \
    X(i2d_ASN1_PRINTABLE)
/* clang-format on */

typedef struct repl__openssl_calls {
#define OPENSSL_POINTER(name) __typeof__(name) *(name);
    OPENSSL_CALLS(OPENSSL_POINTER)
} repl__openssl_calls;

extern repl__openssl_calls repl__openssl;
#define ossl repl__openssl

/* Any thread. It stays loaded until the program ends. */
int repl__openssl_load(repl_error *err);
/* The cause of the thread's last failure in OpenSSL, which it then forgets. */
const char *repl__openssl_reason(void);

/* SCRAM's hooks. */
extern const repl_crypto repl__openssl_crypto;

#endif
