/* The parts of the seccomp platform. */
#pragma once

#include "platform/internal.h"

/* workers.c */
void workers_adopt(struct platform_thread *thread);
/* Starts the first worker, to await the zygote, which has the turn already. */
void workers_begin(struct platform_thread *thread);
/* Gives the thread the turn, for the command that its mailbox holds. */
void workers_send(struct platform_thread *thread);
void workers_forget(struct platform_thread *thread);

/* cores.c */
/* A call has passed so many bytes through its mailbox. */
void cores_note_carried(uint32_t bytes);
/* Whether polling for something that the thread will do soon would waste a time slice. */
bool cores_crowded(const struct platform_thread *thread);

/* consent.c */
int consent_prepare_zygote(void);
int consent_clone(struct platform_thread *parent, uint64_t flags);
