/* The secrets: putting them into request headers, and masking them in what comes back. */
#pragma once

#include "base/buffer.h"

bool secrets_exist_for(const char *name);
/* Appends the value of a header field, with the placeholders of the host `name` swapped. Sets
 * `out->failed` if `out` grows beyond SECRETS_HEAD_BYTES_MAX. */
#define SECRETS_HEAD_BYTES_MAX (256 * KIB)
void secrets_swap(const char *name, const char *field, const char *value, struct buffer *out);

/* Overwrites every secret in a stream, as it is or in base64, with as many asterisks. Zeroed is
 * ready. It holds back the last word of what it has seen, which may be the start of a secret. */
struct mask {
    struct buffer seen, masked;
};
void mask_feed(struct mask *mask, const char *bytes, size_t length, struct buffer *out);
/* Ends the stream, and appends what was held back. Another may follow. */
void mask_flush(struct mask *mask, struct buffer *out);
void mask_cleanup(struct mask *mask);

/* Appends padded base64. */
void base64_append(struct buffer *out, const char *bytes, size_t length);
