/* Flags and limits of memfd_create. */
#pragma once

#define LINUX_MFD_CLOEXEC 0x1
#define LINUX_MFD_ALLOW_SEALING 0x2
#define LINUX_MFD_NOEXEC_SEAL 0x8
#define LINUX_MFD_EXEC 0x10
#define LINUX_MFD_NAME_MAX 249

#define LINUX_F_SEAL_EXEC 0x20
