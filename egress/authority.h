/* The sandbox's certificate authority, and the two TLS ends that a connection with secrets needs.
 * Both have memory BIOs and speak HTTP/1.1 only. They are NULL on failure. */
#pragma once

#include <openssl/ssl.h>

/* A server with a certificate for `name`. */
SSL *authority_face_guest(const char *name);
/* A client whose handshake fails unless the host's trust store vouches for `name`. */
SSL *authority_face_server(const char *name);
