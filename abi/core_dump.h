/* The notes in an ELF core file. */
#pragma once

#include "abi/time.h"
#include "abi/x86_64/regs.h"

/* NT_PRSTATUS: one thread. */
struct linux_prstatus {
    int32_t signo, code, error;
    int16_t current_signal;
    uint16_t padding;
    uint64_t pending, blocked;
    int32_t tid, ppid, pgid, sid;
    struct linux_timeval user_time, system_time, children_user_time, children_system_time;
    struct linux_regs regs;
    int32_t has_fpu;
    uint32_t end_padding;
};
_Static_assert(sizeof(struct linux_prstatus) == 336, "as Linux lays it out");

/* NT_PRPSINFO: the process. */
struct linux_prpsinfo {
    char state, state_letter, is_zombie;
    int8_t nice;
    uint32_t padding;
    uint64_t flags;
    uint32_t uid, gid;
    int32_t pid, ppid, pgid, sid;
    char name[16], arguments[80];
};
_Static_assert(sizeof(struct linux_prpsinfo) == 136, "as Linux lays it out");

/* NT_FILE: this header, `count` ranges, and then as many names, each ending in a NUL. */
struct linux_file_note {
    uint64_t count, page_bytes;
};

struct linux_file_range {
    uint64_t start, end, offset_pages;
};
