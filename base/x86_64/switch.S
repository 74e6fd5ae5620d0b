/* Switches between stacks. The sentry never changes the FPU's control state, so only the
 * callee-saved general registers move. */
    .text

/* void context_switch(void **save, void *load) */
    .globl context_switch
    .type context_switch, @function
context_switch:
    push %rbp
    push %rbx
    push %r12
    push %r13
    push %r14
    push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15
    pop %r14
    pop %r13
    pop %r12
    pop %rbx
    pop %rbp
    ret
    .size context_switch, . - context_switch

/* void *context_new(void *stack_top, void (*entry)(void)): what context_switch loads to start
 * `entry`, which must not return. */
    .globl context_new
    .type context_new, @function
context_new:
    lea context_start(%rip), %rax
    mov %rax, -24(%rdi)
    movq $0, -32(%rdi)  /* rbp */
    mov %rsi, -40(%rdi) /* rbx */
    lea -72(%rdi), %rax
    ret
    .size context_new, . - context_new

    .type context_start, @function
context_start:
    .cfi_startproc
    .cfi_undefined rip /* Backtraces end here. */
    call *%rbx
    ud2
    .cfi_endproc
    .size context_start, . - context_start

    .section .note.GNU-stack, "", @progbits
