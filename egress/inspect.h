/* Stream filters for connections made by name: the name check and --secret. They do no I/O.
 *
 * The relay reads one side, hands the bytes to the filter, and writes what the filter appended to
 * `inspect_output`. A call may append to either buffer. The filter takes all its input, so the
 * relay stops reading a side while output for the other is unsent. */
#pragma once

#include "base/buffer.h"

#define INSPECT_SECRETS_MAX 64
#define INSPECT_SECRET_BYTES_MAX (8 * KIB)

/* Set-up, before confinement. Each returns NULL, or a constant text that says what is wrong. */

/* Has `placeholder` replaced by `value` in requests to `host`, which is a name or "*.suffix". Call
 * it once for each host of a secret. Copies its arguments. */
MUST_CHECK const char *inspect_add_secret(const char *placeholder, const char *value,
                                          const char *host);
/* Call once, and only if there are secrets. Makes the sandbox's CA, appends its certificate to
 * `ca_pem`, and reads the bundle `trust_file`: if that is NULL, $SSL_CERT_FILE or the system's. */
MUST_CHECK const char *inspect_start(const char *trust_file, struct buffer *ca_pem);

struct inspect;

/* Zero it at first. The relay removes bytes from the buffers as it likes, and frees them. */
struct inspect_output {
    struct buffer to_server, to_guest;
    /* Nothing more will be appended: send the rest, then shut that side down for writing. */
    bool server_done, guest_done;
};

enum inspect_verdict {
    INSPECT_MORE,    /* go on through the filter */
    INSPECT_RAW,     /* send the output, free the filter, and relay both ways untouched */
    INSPECT_REFUSED, /* report inspect_reason, try once to send `to_guest`, and close both sides */
};

/* For a connection to `name`, in lower case and without a final dot. NULL without memory. */
MUST_CHECK struct inspect *inspect_new(const char *name);
void inspect_free(struct inspect *inspect);
/* A `length` of 0 is that side's end of file. */
MUST_CHECK enum inspect_verdict inspect_from_guest(struct inspect *inspect, const void *bytes,
                                                   size_t length, struct inspect_output *output);
MUST_CHECK enum inspect_verdict inspect_from_server(struct inspect *inspect, const void *bytes,
                                                    size_t length, struct inspect_output *output);
/* True once the server's bytes and its end of file may bypass the filter, as in plain HTTP. */
bool inspect_ignores_server(const struct inspect *inspect);
/* Why it refused, to follow "refused NAME:PORT: ". Printable, and never holds a secret. */
const char *inspect_reason(const struct inspect *inspect);
