/* Flags of splice, tee and vmsplice. */
#pragma once

#define LINUX_SPLICE_F_MOVE 1
#define LINUX_SPLICE_F_NONBLOCK 2
#define LINUX_SPLICE_F_MORE 4
#define LINUX_SPLICE_F_GIFT 8
#define LINUX_SPLICE_F_ALL                                                                         \
    (LINUX_SPLICE_F_MOVE | LINUX_SPLICE_F_NONBLOCK | LINUX_SPLICE_F_MORE | LINUX_SPLICE_F_GIFT)
