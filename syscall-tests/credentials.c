/* User and group ids, capabilities, and what exec does to them. */
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "files.h"

#define BIT(capability) (1U << (capability))

/* What the program exits with when it is given an argument. */
enum {
    RAN_AS_ROOT = 1,
    RAN_SECURE = 2,
    RAN_WITH_KILL = 4,
    RAN_DUMPABLE = 8,
};

/* Of the first 32 capabilities. */
static struct __user_cap_data_struct get_caps(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct data[2];
    assert_ok(syscall(SYS_capget, &header, data));
    return data[0];
}

static long set_caps(uint32_t effective, uint32_t permitted, uint32_t inheritable)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct data[2] = {{effective, permitted, inheritable}};
    return syscall(SYS_capset, &header, data);
}

static void assert_ids(int (*get)(uid_t *, uid_t *, uid_t *), uid_t real, uid_t effective,
                       uid_t saved)
{
    uid_t ids[3];
    assert_ok(get(&ids[0], &ids[1], &ids[2]));
    assert_int_equal(ids[0], real);
    assert_int_equal(ids[1], effective);
    assert_int_equal(ids[2], saved);
}

static int report_privilege(void)
{
    return (geteuid() == 0 ? RAN_AS_ROOT : 0) | (getauxval(AT_SECURE) ? RAN_SECURE : 0) |
           (get_caps().effective & BIT(CAP_KILL) ? RAN_WITH_KILL : 0) |
           (prctl(PR_GET_DUMPABLE) == 1 ? RAN_DUMPABLE : 0);
}

/* A copy of this program that nobody else can name. */
static int copy_program(mode_t mode)
{
    int source = open("/proc/self/exe", O_RDONLY);
    int copy = open("/tmp", O_TMPFILE | O_WRONLY, 0700);
    while (sendfile(copy, source, NULL, 1 << 20) > 0)
        continue;
    assert_ok(fchmod(copy, mode));
    int program = open(proc_name_of(copy), O_RDONLY);
    assert_ok(close(copy));
    return program;
}

static void assert_runs_with(int program, int privilege)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(fexecve(program, (char *[]){"program", "report", NULL}, environ));
    assert_exits(pid, privilege);
}

TEST_IN_CHILD(a_user_keeps_to_its_own_ids)
{
    drop_root();
    uid_t uid = getuid();
    gid_t gid = getgid();
    assert_ids(getresuid, uid, geteuid(), uid);
    assert_ids(getresgid, gid, getegid(), gid);
    assert_ok(setuid(uid));
    assert_ok(setregid(gid, -1));
    assert_fails(setuid(0), EPERM);
    assert_fails(setuid(-1), EINVAL);
    assert_fails(setgid(gid + 1), EPERM);
    assert_fails(setreuid(-1, 0), EPERM);
    assert_fails(setresgid(-1, -1, gid + 1), EPERM);
    assert_fails(setgroups(0, NULL), EPERM);
    assert_int_equal(setfsuid(0), uid);
    assert_int_equal(setfsuid(-1), uid);
    assert_int_equal(setfsgid(-1), gid);
    assert_fails(getresuid(&uid, BAD_POINTER, &uid), EFAULT);
    assert_fails(set_caps(0, BIT(CAP_KILL), 0), EPERM);
    assert_fails(set_caps(0, 0, BIT(CAP_KILL)), EPERM);
    assert_fails(prctl(PR_CAPBSET_DROP, CAP_KILL), EPERM);
    assert_fails(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT), EPERM);
}

TEST(capget_names_its_version)
{
    struct __user_cap_header_struct header = {0};
    struct __user_cap_data_struct data[2];
    assert_fails(syscall(SYS_capget, &header, data), EINVAL);
    assert_int_equal(header.version, _LINUX_CAPABILITY_VERSION_3);
    assert_fails(syscall(SYS_capget, &header, BAD_POINTER), EFAULT);
    header.pid = INT32_MAX;
    assert_fails(syscall(SYS_capget, &header, data), ESRCH);
    assert_fails(syscall(SYS_capset, &header, data), EPERM);
}

ROOT_TEST_IN_CHILD(the_saved_id_follows_the_rules_of_each_call)
{
    assert_ok(setresgid(1, 2, 3));
    assert_ok(setresuid(1, 2, 3));
    assert_int_equal(setfsuid(-1), 2);
    assert_ok(setuid(3));
    assert_ids(getresuid, 1, 3, 3);
    assert_fails(setuid(2), EPERM);
    assert_ok(setreuid(-1, 1));
    assert_ids(getresuid, 1, 1, 3);
    assert_fails(setreuid(3, -1), EPERM);
    assert_ok(setregid(2, 1));
    assert_ids(getresgid, 2, 1, 1);
}

ROOT_TEST_IN_CHILD(groups_are_kept_sorted)
{
    static gid_t groups[1000];
    for (int i = 0; i < 1000; i++)
        groups[i] = i * 7 % 1000;
    assert_ok(setgroups(1000, groups));
    assert_int_equal(getgroups(0, NULL), 1000);
    assert_fails(getgroups(999, groups), EINVAL);
    assert_int_equal(getgroups(1000, groups), 1000);
    for (int i = 0; i < 1000; i++)
        assert_int_equal(groups[i], i);
    assert_fails(setgroups(65537, groups), EINVAL);
    assert_fails(setgroups(1, BAD_POINTER), EFAULT);
}

ROOT_TEST_IN_CHILD(capabilities_follow_the_user_ids)
{
    uint32_t all = get_caps().permitted;
    setfsuid(NOBODY);
    assert_int_equal(get_caps().effective & (BIT(CAP_CHOWN) | BIT(CAP_KILL)), BIT(CAP_KILL));
    assert_ok(seteuid(NOBODY));
    assert_int_equal(get_caps().effective, 0);
    assert_int_not_equal(prctl(PR_GET_DUMPABLE), 1);
    assert_ok(seteuid(0));
    assert_int_equal(get_caps().effective, all);
    assert_ok(setuid(NOBODY));
    assert_int_equal(get_caps().permitted, 0);
}

ROOT_TEST_IN_CHILD(an_ambient_capability_survives_exec)
{
    int program = copy_program(0755);
    assert_ok(prctl(PR_SET_KEEPCAPS, 1));
    drop_root();
    assert_runs_with(program, RAN_DUMPABLE);
    assert_fails(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0), EPERM);
    assert_ok(set_caps(0, BIT(CAP_KILL), BIT(CAP_KILL)));
    assert_ok(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0));
    assert_runs_with(program, RAN_WITH_KILL | RAN_DUMPABLE);
    assert_ok(set_caps(0, BIT(CAP_KILL), 0));
    assert_int_equal(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_KILL, 0, 0), 0);
}

ROOT_TEST_IN_CHILD(the_bounding_set_and_securebits_bind_root)
{
    int program = copy_program(0755);
    assert_runs_with(program, RAN_AS_ROOT | RAN_WITH_KILL | RAN_DUMPABLE);
    assert_ok(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT));
    assert_runs_with(program, RAN_AS_ROOT | RAN_DUMPABLE);
    assert_ok(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT_LOCKED));
    assert_fails(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT_LOCKED | SECBIT_NOROOT), EPERM);
    assert_int_equal(prctl(PR_GET_SECUREBITS), SECBIT_NOROOT_LOCKED);
    assert_ok(prctl(PR_CAPBSET_DROP, CAP_KILL));
    assert_int_equal(prctl(PR_CAPBSET_READ, CAP_KILL), 0);
    assert_runs_with(program, RAN_AS_ROOT | RAN_DUMPABLE);
}

ROOT_TEST_IN_CHILD(a_setuid_program_gains_root_unless_forbidden)
{
    int program = copy_program(04755);
    drop_root();
    struct statvfs mount;
    assert_ok(fstatvfs(program, &mount));
    if (!(mount.f_flag & ST_NOSUID) && !prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0))
        assert_runs_with(program, RAN_AS_ROOT | RAN_SECURE | RAN_WITH_KILL);
    assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    assert_runs_with(program, RAN_DUMPABLE);
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        return report_privilege();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_user_keeps_to_its_own_ids),
        cmocka_unit_test(capget_names_its_version),
        cmocka_unit_test(the_saved_id_follows_the_rules_of_each_call),
        cmocka_unit_test(groups_are_kept_sorted),
        cmocka_unit_test(capabilities_follow_the_user_ids),
        cmocka_unit_test(an_ambient_capability_survives_exec),
        cmocka_unit_test(the_bounding_set_and_securebits_bind_root),
        cmocka_unit_test(a_setuid_program_gains_root_unless_forbidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
