/* The host's end of `stockade cp`. */
#pragma once

#include "base/archive.h"

#define COPY_OUT_DEFAULT_BYTES (UINT64_C(16) * 1024 * MIB)

/* An archive on the host's files. In unpacking, it leaves out the git directories below the top,
 * and points out the files that the host would run. */
struct archive *host_archive_new(int stream);
