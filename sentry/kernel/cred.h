/* Credentials. A struct never changes once a task has it: a change installs a copy. */
#pragma once

#include "abi/capability.h"
#include "base/macros.h"

struct file;
struct task;

#define CRED_ALL_CAPS ((UINT64_C(2) << LINUX_CAP_LAST_CAP) - 1)

struct cred {
    unsigned refs;
    uint32_t uid, euid, suid, fsuid, gid, egid, sgid, fsgid;
    uint64_t cap_effective, cap_permitted, cap_inheritable, cap_bounding, cap_ambient;
    uint32_t securebits;
    size_t group_count;
    uint32_t groups[]; /* sorted */
};

struct cred *cred_get(struct cred *cred);
void cred_put(struct cred *cred);
DEFINE_AUTO(cred, struct cred, cred_put)

/* A copy to change and then install. NULL without memory. */
MUST_CHECK struct cred *cred_copy(const struct cred *cred);
/* The same with other supplementary groups, in any order. */
MUST_CHECK struct cred *cred_copy_with_groups(const struct cred *cred, const uint32_t *groups,
                                              size_t count);
/* Makes `cred`, which it takes, the task's. A task that changes its effective ids or gains a
 * capability stops being dumpable and loses its parent-death signal. */
void cred_install(struct task *task, struct cred *cred);
/* Gives `cred` the capabilities that follow from its user ids having changed from `old`'s. The
 * second is for a change of the filesystem uid alone. */
void cred_follow_uids(struct cred *cred, const struct cred *old);
void cred_follow_fsuid(struct cred *cred, const struct cred *old);

static inline bool cred_capable(const struct cred *cred, int capability)
{
    return cred->cap_effective >> capability & 1;
}

/* Whether each may do just what the other may. */
bool cred_same_privilege(const struct cred *a, const struct cred *b);
/* Whether `gid` is the filesystem gid or a supplementary one. */
bool cred_in_group(const struct cred *cred, uint32_t gid);
/* What access(2) checks with: the real ids, and the capabilities that go with them. */
MUST_CHECK struct cred *cred_for_access(struct cred *cred);
/* What `task` has after executing `program`, and whether that is AT_SECURE. NULL without memory. */
MUST_CHECK struct cred *cred_for_exec(struct task *task, struct file *program, bool *secure);
/* Linux's ptrace access check, with the real ids or the filesystem ones. */
bool cred_may_inspect(struct task *task, struct task *target, bool real_ids);
/* Whether the real, effective and saved ids of `target` are all `uid` and `gid`. */
bool cred_has_only_ids(const struct cred *target, uint32_t uid, uint32_t gid);
