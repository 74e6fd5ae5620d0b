/* Makes the sandbox's CA and its leaves. The keys never leave this process, and nothing here opens
 * a file after inspect_start. */
#include "egress/authority.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "egress/inspect.h"

#define CA_DAYS 3650
#define LEAF_DAYS 90

DEFINE_AUTO(x509, X509, X509_free)
DEFINE_AUTO(ssl, SSL, SSL_free)
DEFINE_AUTO(bio, BIO, BIO_free)

static const unsigned char protocols[] = "\x08http/1.1";
static EVP_PKEY *ca_key, *leaf_key;
static X509 *ca;
static SSL_CTX *guest_context, *server_context;

static bool extend(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

/* Fills in what the CA's certificate and a leaf have in common. */
static bool describe(X509 *certificate, X509 *issuer, const char *title, EVP_PKEY *key, int days)
{
    uint64_t serial;
    return RAND_bytes((unsigned char *)&serial, sizeof(serial)) == 1 &&
           X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
           X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                      (const unsigned char *)title, -1, -1, 0) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
           X509_set_pubkey(certificate, key) &&
           extend(certificate, issuer, NID_subject_key_identifier, "hash") &&
           extend(certificate, issuer, NID_authority_key_identifier, "keyid:always");
}

static bool make_ca(struct buffer *pem)
{
    ca_key = EVP_EC_gen("P-256");
    leaf_key = EVP_EC_gen("P-256");
    ca = X509_new();
    AUTO(bio) BIO *text = BIO_new(BIO_s_mem());
    if (!ca_key || !leaf_key || !ca || !text ||
        !describe(ca, ca, "Stockade sandbox CA", ca_key, CA_DAYS) ||
        !extend(ca, ca, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") ||
        !extend(ca, ca, NID_key_usage, "critical,keyCertSign,cRLSign") ||
        !X509_sign(ca, ca_key, EVP_sha256()) || !PEM_write_bio_X509(text, ca))
        return false;
    char *bytes;
    long length = BIO_get_mem_data(text, &bytes);
    buffer_append(pem, bytes, (size_t)length);
    return !pem->failed;
}

static X509 *make_leaf(const char *name)
{
    AUTO(buffer) struct buffer alternative = {0};
    AUTO(x509) X509 *leaf = X509_new();
    buffer_printf(&alternative, "DNS:%s", name);
    /* OpenSSL would read a comma as the start of another name. */
    if (!leaf || alternative.failed || strchr(name, ',') ||
        !describe(leaf, ca, "Stockade egress", leaf_key, LEAF_DAYS) ||
        !extend(leaf, ca, NID_basic_constraints, "critical,CA:FALSE") ||
        !extend(leaf, ca, NID_key_usage, "critical,digitalSignature") ||
        !extend(leaf, ca, NID_ext_key_usage, "serverAuth") ||
        !extend(leaf, ca, NID_subject_alt_name, alternative.data) ||
        !X509_sign(leaf, ca_key, EVP_sha256()))
        return NULL;
    return TAKE(leaf);
}

static int choose_protocol(UNUSED SSL *ssl, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned offered_length, UNUSED void *data)
{
    return SSL_select_next_proto((unsigned char **)chosen, length, protocols, sizeof(protocols) - 1,
                                 offered, offered_length) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static const char *host_trust_file(void)
{
    static const char *const usual[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/tls/certs/ca-bundle.crt"};
    const char *chosen = getenv("SSL_CERT_FILE");
    if (chosen && *chosen)
        return chosen;
    for (size_t i = 0; i < ARRAY_SIZE(usual); i++)
        if (access(usual[i], R_OK) == 0)
            return usual[i];
    return X509_get_default_cert_file();
}

const char *inspect_start(const char *trust_file, struct buffer *ca_pem)
{
    guest_context = make_context(TLS_server_method());
    server_context = make_context(TLS_client_method());
    if (!guest_context || !server_context || !make_ca(ca_pem))
        return "OpenSSL cannot make a certificate authority";
    SSL_CTX_set_alpn_select_cb(guest_context, choose_protocol, NULL);
    SSL_CTX_set_verify(server_context, SSL_VERIFY_PEER, NULL);
    if (!SSL_CTX_load_verify_file(server_context, trust_file ? trust_file : host_trust_file()))
        return "cannot read the host's trusted certificates; install ca-certificates, or set "
               "SSL_CERT_FILE to a bundle";
    return NULL;
}

static SSL *make_end(SSL_CTX *context)
{
    AUTO(ssl) SSL *ssl = context ? SSL_new(context) : NULL;
    if (!ssl)
        return NULL;
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    return SSL_get_rbio(ssl) && SSL_get_wbio(ssl) ? TAKE(ssl) : NULL;
}

SSL *authority_face_guest(const char *name)
{
    AUTO(ssl) SSL *ssl = make_end(guest_context);
    AUTO(x509) X509 *leaf = ssl ? make_leaf(name) : NULL;
    if (!leaf || !SSL_use_certificate(ssl, leaf) || !SSL_use_PrivateKey(ssl, leaf_key))
        return NULL;
    SSL_set_accept_state(ssl);
    return TAKE(ssl);
}

SSL *authority_face_server(const char *name)
{
    AUTO(ssl) SSL *ssl = make_end(server_context);
    if (!ssl || !SSL_set_tlsext_host_name(ssl, name) || !SSL_set1_host(ssl, name) ||
        SSL_set_alpn_protos(ssl, protocols, sizeof(protocols) - 1) != 0)
        return NULL;
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(ssl);
    return TAKE(ssl);
}
