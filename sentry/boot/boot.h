/* The steps of the sentry's start. A step that fails tells the user why and ends the process. */
#pragma once

#include "platform/platform.h"
#include "sentry/control.h"
#include "sentry/fs/host/host.h"

/* What came with CONTROL_START. */
struct boot {
    const struct boot_config *config;
    int gofer, stub, egress, console_input, console_output;
    struct inherited_fd guest_fds[GUEST_FDS_MAX];
};

/* control.c */
void control_receive_start(struct boot *boot);
/* Serves the supervisor's messages from now on. `facts` go back to it when the command ends. */
void control_listen(uint32_t facts);
int control_open_pidfd(int host_pid);

/* ladder.c, in this order. The first two return the run_fact bits that they make true. */
uint32_t ladder_enter_namespaces(void);
uint32_t ladder_restrict(uint32_t facts, int stub);
void ladder_install_filter(uint32_t facts, enum platform_kind platform);

/* crash.c: from now on, a fault, a failed assertion or a refused host call prints a report. */
void crash_reports_enable(void);

/* command.c: makes the first task, which builds the guest's tree and executes the command. */
void command_start(const struct boot *received);
