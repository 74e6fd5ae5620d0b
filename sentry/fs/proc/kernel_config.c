/* /proc/config.gz: the kernel options that describe what the sentry offers, as a gzip file of one
 * uncompressed block. */
#include "sentry/fs/proc/files.h"

#define CRC32_POLYNOMIAL 0xedb88320U
#define ON(option) "CONFIG_" #option "=y\n"

/* clang-format off */
static const char options[] =
    ON(64BIT) ON(X86) ON(X86_64) ON(SMP) ON(MMU) ON(MULTIUSER) ON(BINFMT_ELF) ON(BINFMT_SCRIPT)
    ON(POSIX_TIMERS) ON(HIGH_RES_TIMERS) ON(FUTEX) ON(FUTEX_PI) ON(MEMBARRIER)
    ON(SYSVIPC) ON(SYSVIPC_SYSCTL) ON(POSIX_MQUEUE) ON(POSIX_MQUEUE_SYSCTL) ON(CROSS_MEMORY_ATTACH)
    ON(EPOLL) ON(SIGNALFD) ON(TIMERFD) ON(EVENTFD) ON(AIO) ON(ADVISE_SYSCALLS)
    ON(SECCOMP) ON(SECCOMP_FILTER)
    ON(FILE_LOCKING) ON(DNOTIFY) ON(INOTIFY_USER) ON(SHMEM) ON(MEMFD_CREATE) ON(TMPFS)
    ON(TMPFS_XATTR) ON(PROC_FS) ON(PROC_SYSCTL) ON(SYSFS) ON(TTY) ON(UNIX98_PTYS)
    ON(NET) ON(UNIX) ON(INET) ON(IPV6);
/* clang-format on */

static uint32_t crc32(const char *bytes, size_t length)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < length; i++) {
        crc ^= (uint8_t)bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? CRC32_POLYNOMIAL : 0);
    }
    return ~crc;
}

void proc_print_kernel_config(struct buffer *out)
{
    /* gzip's magic, deflate, no flags or time, Unix; then "the last block, stored". */
    static const uint8_t header[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 1};
    const uint16_t length = sizeof(options) - 1;
    const uint16_t block[] = {length, UINT16_MAX - length};
    const uint32_t trailer[] = {crc32(options, length), length};
    buffer_append(out, header, sizeof(header));
    buffer_append(out, block, sizeof(block));
    buffer_append(out, options, length);
    buffer_append(out, trailer, sizeof(trailer));
}
