/* The stub's changes of stack and of context, and its accesses to guest memory. */
#include <asm/unistd.h>

#include "platform/stub/layout.h"

#define FUNCTION(name) .globl name; .hidden name; name:

    .text
    .globl _start
_start:
    mov %rsp, %rdi
    call stub_boot

FUNCTION(stub_restart)
    lea SLOT_BYTES(%rdi), %rsp
    call *%rsi

FUNCTION(stub_ptrace_entry)
    lea SLOT_BYTES(%rdi), %rsp
    call stub_obey_tracer

FUNCTION(stub_sigreturn)
    mov $__NR_rt_sigreturn, %eax
    syscall

/* Where trampolines lead. As after the syscall instruction, rcx holds the return address and r11 is
 * free. The guest's stack is not touched. */
FUNCTION(stub_site_entry)
    mov %gs:MAILBOX_SELF, %r11
    mov %rsp, AT_RSP(%r11)
    lea SLOT_BYTES(%r11), %rsp
    mov %rdi, AT_RDI(%r11)
    mov %r11, %rdi
    pushfq
    pop %r11
    cld
    mov %r15, AT_R15(%rdi)
    mov %r14, AT_R14(%rdi)
    mov %r13, AT_R13(%rdi)
    mov %r12, AT_R12(%rdi)
    mov %rbp, AT_RBP(%rdi)
    mov %rbx, AT_RBX(%rdi)
    mov %r11, AT_R11(%rdi)
    mov %r10, AT_R10(%rdi)
    mov %r9, AT_R9(%rdi)
    mov %r8, AT_R8(%rdi)
    mov %rax, AT_RAX(%rdi)
    mov %rcx, AT_RCX(%rdi)
    mov %rdx, AT_RDX(%rdi)
    mov %rsi, AT_RSI(%rdi)
    mov %rcx, AT_RIP(%rdi)
    mov %r11, AT_EFLAGS(%rdi)
    call stub_on_site

.macro load_general_registers
    mov AT_R15(%rdi), %r15
    mov AT_R14(%rdi), %r14
    mov AT_R13(%rdi), %r13
    mov AT_R12(%rdi), %r12
    mov AT_RBP(%rdi), %rbp
    mov AT_RBX(%rdi), %rbx
    mov AT_R11(%rdi), %r11
    mov AT_R10(%rdi), %r10
    mov AT_R9(%rdi), %r9
    mov AT_R8(%rdi), %r8
    mov AT_RAX(%rdi), %rax
    mov AT_RCX(%rdi), %rcx
    mov AT_RDX(%rdi), %rdx
    mov AT_RSI(%rdi), %rsi
.endm

/* Leaves without rt_sigreturn, which saves a host call. The interrupt handler sends a thread that
 * is anywhere in here back to the start, so no interrupt is lost after the test. */
FUNCTION(stub_resume)
    lea SLOT_BYTES(%rdi), %rsp
    cmpl $0, MAILBOX_INTERRUPT(%rdi)
    je 1f
    call stub_report_interrupt
1:  load_general_registers
    /* After a system call rcx holds rip, so a jump will do, unless TF or RF is set. */
    cmp AT_RIP(%rdi), %rcx
    jne 2f
    testl $0x10100, AT_EFLAGS(%rdi)
    jnz 2f
    cmpw $0x33, AT_CS(%rdi)
    jne 2f
    pushq AT_EFLAGS(%rdi)
    popfq
    mov AT_RSP(%rdi), %rsp
    mov AT_RDI(%rdi), %rdi
    jmp *%rcx
2:  pushq $0x2b
    pushq AT_RSP(%rdi)
    pushq AT_EFLAGS(%rdi)
    pushq AT_CS(%rdi)
    pushq AT_RIP(%rdi)
    mov AT_RDI(%rdi), %rdi
    iretq
FUNCTION(stub_resume_end)

/* A child with a new space has no arena, and so no stack, until it has mapped its own. */
FUNCTION(stub_clone)
    push %rbx
    push %r12
    push %r13
    push %r14
    mov %rsi, %rbx
    mov %edx, %r12d
    mov %ecx, %r13d
    mov %r8, %r14
    lea SLOT_BYTES(%rbx), %rsi
    mov $__NR_clone, %eax
    syscall
    test %rax, %rax
    jz 1f
    pop %r14
    pop %r13
    pop %r12
    pop %rbx
    ret
1:  test %r12d, %r12d
    js 2f
    mov %r14, %rdi
    mov stub_arena_bytes(%rip), %rsi
    mov $3, %edx     /* PROT_READ | PROT_WRITE */
    mov $0x11, %r10d /* MAP_SHARED | MAP_FIXED */
    mov %r12d, %r8d
    xor %r9d, %r9d
    mov $__NR_mmap, %eax
    syscall
2:  mov %rbx, %rdi
    mov %r12d, %esi
    mov %r13d, %edx
    call stub_child

FUNCTION(stub_access_start)
FUNCTION(stub_copy)
    mov %rdx, %rcx
    rep movsb
    mov %rdx, %rax
    ret

FUNCTION(stub_copy_string)
    xor %eax, %eax
1:  cmp %rdx, %rax
    je 2f
    movzbl (%rsi, %rax), %ecx
    mov %cl, (%rdi, %rax)
    inc %rax
    test %ecx, %ecx
    jnz 1b
2:  ret

FUNCTION(stub_clear)
    mov %rsi, %rcx
    xor %eax, %eax
    rep stosb
    ret

FUNCTION(stub_compare_swap)
    mov %esi, %eax
    lock cmpxchg %edx, (%rdi)
    ret

FUNCTION(stub_access_failed)
    mov $-1, %rax
    ret

    .section .note.GNU-stack, "", @progbits
