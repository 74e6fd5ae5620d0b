/* The binary interfaces of /proc. */
#pragma once

#include <stdint.h>

#define LINUX_PROCMAP_QUERY 0xc0686611

/* The first three equal the PROT_* bits. */
#define LINUX_PROCMAP_QUERY_VMA_READABLE 0x1
#define LINUX_PROCMAP_QUERY_VMA_WRITABLE 0x2
#define LINUX_PROCMAP_QUERY_VMA_EXECUTABLE 0x4
#define LINUX_PROCMAP_QUERY_VMA_SHARED 0x8
#define LINUX_PROCMAP_QUERY_COVERING_OR_NEXT_VMA 0x10
#define LINUX_PROCMAP_QUERY_FILE_BACKED_VMA 0x20

struct linux_procmap_query {
    uint64_t size, query_flags, query_addr;
    uint64_t vma_start, vma_end, vma_flags, vma_page_size, vma_offset, inode;
    uint32_t dev_major, dev_minor, vma_name_size, build_id_size;
    uint64_t vma_name_addr, build_id_addr;
};

/* Bits of an entry of /proc/PID/pagemap. */
#define LINUX_PM_FILE (UINT64_C(1) << 61)
#define LINUX_PM_PRESENT (UINT64_C(1) << 63)
