/* Running a task's guest code, and keeping all of a space's threads out of it. */
#include "sentry/config.h"
#include "sentry/mm/internal.h"
#include "sentry/vfs/fdtable.h"

void mm_freeze(struct mm *mm)
{
    mm->frozen = true;
    list_for_each (task, &mm->tasks, struct task, mm_link) {
        if (task->in_guest)
            platform_interrupt(task->thread);
    }
    list_for_each (task, &mm->tasks, struct task, mm_link) {
        if (task->in_guest)
            platform_recall(task->thread);
    }
}

void mm_thaw(struct mm *mm)
{
    mm->frozen = false;
}

void mm_barrier(struct mm *mm)
{
    MUTEX_GUARD(&mm->lock);
    mm_freeze(mm);
    mm_thaw(mm);
}

static void offer_shortcuts(const struct task *task)
{
    struct platform_shortcuts shortcuts = {
        .has_sites = patches_active(task->mm),
        .may_answer = !task->trace.tracer &&
                      (!task->seccomp.mode || task->seccomp.lets_stub_answer) &&
                      !sandbox_config()->strace,
        .may_answer_wakes = !task->mm->patching_off,
        .has_free_descriptor = fd_surely_available(task),
        .pid = (uint32_t)task->process->pid,
        .tid = (uint32_t)task->tid,
        .uid = task->cred->uid,
        .euid = task->cred->euid,
        .gid = task->cred->gid,
        .egid = task->cred->egid};
    platform_set_shortcuts(task->thread, &shortcuts);
}

static void refine_fault(struct task *task, struct platform_event *event)
{
    if (event->signal == LINUX_SIGTRAP && event->code == LINUX_TRAP_TRACE)
        event->addr = platform_regs(task->thread)->rip;
    if (event->signal != LINUX_SIGSEGV || event->code == LINUX_SI_KERNEL)
        return;
    const struct vma *vma = vma_at(task->mm, event->addr);
    if (event->code == LINUX_SEGV_MAPERR && stack_grow(task, event->addr))
        event->kind = PLATFORM_INTERRUPTED;
    else if (vma && vma->flags & VMA_RESERVED && !vma->name)
        event->code = LINUX_SEGV_MAPERR;
}

void mm_run(struct task *task, struct platform_event *event)
{
    struct mm *mm = task->mm;
    struct linux_regs *regs = platform_regs(task->thread);
    bool needs_own_code = !mm->patching_off && (regs->gs_base || regs->eflags & LINUX_EFLAGS_TF);
    if (unlikely(needs_own_code || mm->frozen)) {
        if (needs_own_code)
            patches_forbid(mm);
        else
            mutex_unlock(mutex_locked(&mm->lock));
        event->kind = PLATFORM_INTERRUPTED; /* A signal may have come meanwhile. */
        return;
    }

    offer_shortcuts(task);
    gathering_offer(task);
    task->in_guest = true;
    platform_run(task->thread, event);
    fiber_catch_up(); /* It may not have blocked. */
    task->in_guest = false;
    if (likely(event->kind == PLATFORM_SYSCALL)) {
        for (size_t i = 0; i < event->answered_trap_count; i++)
            patches_note_trap(task, event->answered_traps[i]);
        if (event->trapped)
            patches_note_trap(task, regs->rip);
        return;
    }
    regs->rip = patches_untranslate(mm, regs->rip);
    if (event->kind == PLATFORM_FAULT)
        refine_fault(task, event);
}
