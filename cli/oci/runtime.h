/* The commands of stockade-oci, and what all of them share. */
#pragma once

#include "cli/options.h"

#define OCI_EXIT_FAILED 1
#define OCI_EXIT_EXEC_FAILED 255

/* The options that come before the command's name. */
struct runtime {
    const char *root; /* where the containers' records are */
    const char *audit_directory;
    enum platform_choice platform;
    bool uses_systemd;
    bool is_rootless; /* not the host's root user, whatever its uid says */
};
extern struct runtime runtime;

/* Each takes the NULL-terminated words after its name, and returns an exit status. */
int oci_create(const char *const *words);
int oci_run(const char *const *words);
int oci_exec(const char *const *words);
int oci_start(const char *const *words);
int oci_kill(const char *const *words);
int oci_delete(const char *const *words);
int oci_pause(const char *const *words);
int oci_resume(const char *const *words);
int oci_update(const char *const *words);
int oci_state(const char *const *words);
int oci_list(const char *const *words);
int oci_ps(const char *const *words);
int oci_events(const char *const *words);
int oci_spec(const char *const *words);
int oci_features(const char *const *words);

_Noreturn void oci_help(void);
