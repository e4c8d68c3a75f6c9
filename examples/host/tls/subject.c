/* OpenSSL's own RFC 2253 differs from Java's in the attributes that it has names for, in what it
 * escapes, and in the order within one RDN. Any of those would make another user of a client. */
#include "subject.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *keyword_of(int nid)
{
    static const struct {
        int nid;
        const char *keyword;
    } known[] = {{NID_commonName, "CN"},
                 {NID_countryName, "C"},
                 {NID_localityName, "L"},
                 {NID_stateOrProvinceName, "ST"},
                 {NID_organizationName, "O"},
                 {NID_organizationalUnitName, "OU"},
                 {NID_streetAddress, "STREET"},
                 {NID_domainComponent, "DC"},
                 {NID_userId, "UID"}};
    for (size_t i = 0; i < HOST_COUNT(known); i++)
        if (known[i].nid == nid)
            return known[i].keyword;
    return NULL;
}

static bool is_text(int kind)
{
    return kind == V_ASN1_UTF8STRING || kind == V_ASN1_PRINTABLESTRING ||
           kind == V_ASN1_T61STRING || kind == V_ASN1_IA5STRING || kind == V_ASN1_BMPSTRING;
}

static bool print_text(FILE *out, const ASN1_STRING *value)
{
    unsigned char *text = NULL;
    int length = ossl.ASN1_STRING_to_UTF8(&text, value);
    int start = 0;
    int end = length;
    while (start < end && (text[start] == ' ' || text[start] == '\r'))
        start++;
    while (start < end && (text[end - 1] == ' ' || text[end - 1] == '\r'))
        end--;
    for (int i = 0; i < length; i++) {
        if (!text[i])
            fputs("\\00", out);
        else
            fprintf(out, i < start || i >= end || strchr(",=+<>#;\"\\", text[i]) ? "\\%c" : "%c",
                    text[i]);
    }
    ossl.OPENSSL_free(text);
    return length >= 0;
}

static bool print_encoding(FILE *out, const ASN1_STRING *value)
{
    unsigned char *bytes = NULL;
    int length = ossl.i2d_ASN1_PRINTABLE(value, &bytes);
    fputc('#', out);
    for (int i = 0; i < length; i++)
        fprintf(out, "%02x", bytes[i]);
    ossl.OPENSSL_free(bytes);
    return length > 0;
}

static bool print_entry(FILE *out, const X509_NAME_ENTRY *entry)
{
    const ASN1_OBJECT *attribute = ossl.X509_NAME_ENTRY_get_object(entry);
    const ASN1_STRING *value = ossl.X509_NAME_ENTRY_get_data(entry);
    const char *keyword = keyword_of(ossl.OBJ_obj2nid(attribute));
    char dotted[128] = "";
    int length = ossl.OBJ_obj2txt(dotted, sizeof dotted, attribute, 1);
    if (length <= 0 || length >= (int)sizeof dotted)
        return false;
    fprintf(out, "%s=", keyword ? keyword : dotted);
    return keyword && is_text(ossl.ASN1_STRING_type(value)) ? print_text(out, value)
                                                            : print_encoding(out, value);
}

static int rdn_of(const X509_NAME *name, int index)
{
    return ossl.X509_NAME_ENTRY_set(ossl.X509_NAME_get_entry(name, index));
}

char *repl__subject_text(const X509 *certificate)
{
    const X509_NAME *name = ossl.X509_get_subject_name(certificate);
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;
    bool is_whole = true;
    /* The RDNs go from last to first, and the entries of each from first to last. */
    for (int end = ossl.X509_NAME_entry_count(name), start = 0; end > 0; end = start) {
        for (start = end - 1; start > 0 && rdn_of(name, start - 1) == rdn_of(name, start);)
            start--;
        for (int i = start; i < end; i++) {
            is_whole &= print_entry(out, ossl.X509_NAME_get_entry(name, i));
            fputs(i + 1 < end ? "+" : start > 0 ? "," : "", out);
        }
    }
    is_whole &= !ferror(out);
    if (fclose(out) == 0 && is_whole)
        return text;
    free(text);
    return NULL;
}
