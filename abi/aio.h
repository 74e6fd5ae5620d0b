/* Linux's asynchronous I/O. */
#pragma once

#include <stdint.h>

#define LINUX_IOCB_CMD_PREAD 0
#define LINUX_IOCB_CMD_PWRITE 1
#define LINUX_IOCB_CMD_FSYNC 2
#define LINUX_IOCB_CMD_FDSYNC 3
#define LINUX_IOCB_CMD_PREADV 7
#define LINUX_IOCB_CMD_PWRITEV 8
#define LINUX_IOCB_FLAG_RESFD 1

struct linux_iocb {
    uint64_t data;
    uint32_t key, rw_flags;
    uint16_t opcode;
    int16_t priority;
    int32_t fd;
    uint64_t buffer, length;
    int64_t offset;
    uint64_t reserved;
    uint32_t flags;
    int32_t result_fd;
};

struct linux_io_event {
    uint64_t data, iocb;
    int64_t result, result2;
};
