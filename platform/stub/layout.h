/* Sizes and offsets that the stub's assembly shares with C; mailbox.h checks them. */
#pragma once

/* Each thread has one slot of its space's arena: the mailbox, then the stub's stack. Slots are
 * aligned to their size, so the stack pointer leads to the mailbox. */
#define SLOT_BYTES 0x40000
#define SLOT_STACK_BYTES 0x10000
#define SLOTS_PER_SPACE 8192

#define MAILBOX_INTERRUPT 4
#define MAILBOX_REGS 40
#define MAILBOX_ENTRY 256
#define MAILBOX_SELF 264

#define REG_AT(index) (MAILBOX_REGS + 8 * (index))
#define AT_R15 REG_AT(0)
#define AT_R14 REG_AT(1)
#define AT_R13 REG_AT(2)
#define AT_R12 REG_AT(3)
#define AT_RBP REG_AT(4)
#define AT_RBX REG_AT(5)
#define AT_R11 REG_AT(6)
#define AT_R10 REG_AT(7)
#define AT_R9 REG_AT(8)
#define AT_R8 REG_AT(9)
#define AT_RAX REG_AT(10)
#define AT_RCX REG_AT(11)
#define AT_RDX REG_AT(12)
#define AT_RSI REG_AT(13)
#define AT_RDI REG_AT(14)
#define AT_RIP REG_AT(16)
#define AT_CS REG_AT(17)
#define AT_EFLAGS REG_AT(18)
#define AT_RSP REG_AT(19)
