/* Events and flags of inotify and of F_NOTIFY. */
#pragma once

#include <stdint.h>

#define LINUX_IN_ACCESS 0x1
#define LINUX_IN_MODIFY 0x2
#define LINUX_IN_ATTRIB 0x4
#define LINUX_IN_CLOSE_WRITE 0x8
#define LINUX_IN_CLOSE_NOWRITE 0x10
#define LINUX_IN_OPEN 0x20
#define LINUX_IN_MOVED_FROM 0x40
#define LINUX_IN_MOVED_TO 0x80
#define LINUX_IN_CREATE 0x100
#define LINUX_IN_DELETE 0x200
#define LINUX_IN_DELETE_SELF 0x400
#define LINUX_IN_MOVE_SELF 0x800
#define LINUX_IN_ALL_EVENTS 0xfffU

#define LINUX_IN_UNMOUNT 0x2000
#define LINUX_IN_Q_OVERFLOW 0x4000U
#define LINUX_IN_IGNORED 0x8000U
#define LINUX_IN_ISDIR 0x40000000

#define LINUX_IN_ONLYDIR 0x1000000U
#define LINUX_IN_DONT_FOLLOW 0x2000000U
#define LINUX_IN_EXCL_UNLINK 0x4000000U
#define LINUX_IN_MASK_CREATE 0x10000000U
#define LINUX_IN_MASK_ADD 0x20000000U
#define LINUX_IN_ONESHOT 0x80000000U
/* Every bit above. */
#define LINUX_IN_KNOWN 0xf700efffU

#define LINUX_DN_ACCESS 0x1U
#define LINUX_DN_MODIFY 0x2U
#define LINUX_DN_CREATE 0x4U
#define LINUX_DN_DELETE 0x8U
#define LINUX_DN_RENAME 0x10U
#define LINUX_DN_ATTRIB 0x20U
#define LINUX_DN_MULTISHOT 0x80000000U

/* `length` bytes of name and padding follow. */
struct linux_inotify_event {
    int32_t watch;
    uint32_t mask, cookie, length;
};
