/* Who the guest is: its ids, its name, and account files that hold the system's accounts and the
 * guest's own, but no other person's. The supervisor is static, so it asks no name service. */
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/policy/plan.h"
#include "cli/units.h"

#define FIRST_PERSONAL_ID 1000
#define NOBODY_ID 65534

struct accounts {
    struct passwd *entries;
    size_t count;
};

static bool is_system_id(uint32_t id)
{
    return id < FIRST_PERSONAL_ID || id == NOBODY_ID;
}

/* From memory, because libc's parsers would seek in a real file twice for each line. */
static FILE *open_table(const char *path)
{
    char *text = text_read_file(path);
    return text ? fmemopen(text, strlen(text), "r") : NULL;
}

static struct accounts read_accounts(const char *path)
{
    struct accounts accounts = {0};
    FILE *file = open_table(path);
    if (!file)
        return accounts;
    for (const struct passwd *entry; (entry = fgetpwent(file));) {
        if (entry->pw_dir && entry->pw_shell)
            APPEND(accounts.entries, accounts.count,
                   (struct passwd){.pw_name = text_format("%s", entry->pw_name),
                                   .pw_uid = entry->pw_uid,
                                   .pw_gid = entry->pw_gid,
                                   .pw_dir = text_format("%s", entry->pw_dir),
                                   .pw_shell = text_format("%s", entry->pw_shell)});
    }
    IGNORE(fclose(file));
    return accounts;
}

static const struct passwd *find_account(const struct accounts *accounts, uint32_t uid)
{
    for (size_t i = 0; i < accounts->count; i++) {
        if (accounts->entries[i].pw_uid == uid)
            return &accounts->entries[i];
    }
    return NULL;
}

static void choose_ids(const struct options *options, const struct accounts *accounts,
                       struct sandbox_config *sandbox)
{
    sandbox->uid = options->has_uid ? options->uid : sandbox->host_uid;
    const struct passwd *account = find_account(accounts, sandbox->uid);
    if (options->has_gid)
        sandbox->gid = options->gid;
    else if (sandbox->uid == sandbox->host_uid)
        sandbox->gid = sandbox->host_gid;
    else
        sandbox->gid = account ? account->pw_gid : sandbox->uid;

    int count = options->has_uid ? 0 : getgroups(0, NULL);
    gid_t *groups = count > 0 ? calloc((size_t)count, sizeof(*groups)) : NULL;
    sandbox->groups = groups;
    if (groups && getgroups(count, groups) == count)
        sandbox->group_count = (size_t)count;
}

static bool fits_account_file(const char *text)
{
    return text && *text && !strpbrk(text, ":\n");
}

static const char *choose_name(const struct sandbox_config *sandbox, const struct passwd *account)
{
    if (account)
        return account->pw_name;
    if (sandbox->uid == 0)
        return "root";
    const char *name = sandbox->uid == sandbox->host_uid ? getenv("USER") : NULL;
    return fits_account_file(name) && !strchr(name, '/') && strcmp(name, "root") != 0 ? name
                                                                                      : "user";
}

static void add_host_home(struct plan *plan, const char *path)
{
    const char *real = path && path[0] == '/' ? realpath(path, NULL) : NULL;
    if (real)
        strings_add(&plan->host_homes, real);
}

/* The guest's home is where the user's is, so that toolchains find themselves; unless an empty
 * directory there would cover a part of the system, as it would for a service account. */
static const char *choose_home(const struct plan *plan)
{
    static const char *const system[] = {"/usr/bin", "/usr/sbin", "/usr/lib", "/etc",
                                         "/dev",     "/proc",     "/sys",     "/tmp"};
    const char *home = plan->host_homes.count ? plan->host_homes.items[0] : NULL;
    for (size_t i = 0; home && i < ARRAY_SIZE(system); i++) {
        if (path_within(system[i], home))
            home = NULL;
    }
    return fits_account_file(home) ? home : path_absolute("/home", plan->user_name);
}

static const char *make_passwd(const struct plan *plan, const struct accounts *accounts)
{
    const struct sandbox_config *sandbox = plan->sandbox;
    const char *own =
        text_format("%s:x:%u:%u::%s:%s\n", plan->user_name, sandbox->uid, sandbox->gid, plan->home,
                    path_exists("/bin", "bash") ? "/bin/bash" : "/bin/sh");
    struct buffer text = {0};
    for (size_t i = 0; i < accounts->count; i++) {
        const struct passwd *entry = &accounts->entries[i];
        if (entry->pw_uid == sandbox->uid && own)
            buffer_puts(&text, TAKE(own));
        else if (is_system_id(entry->pw_uid))
            buffer_printf(&text, "%s:x:%u:%u::%s:%s\n", entry->pw_name, entry->pw_uid,
                          entry->pw_gid, entry->pw_dir, entry->pw_shell);
    }
    if (own)
        buffer_puts(&text, own);
    return text_of(&text);
}

static bool is_supplementary(const struct sandbox_config *sandbox, uint32_t gid)
{
    for (size_t i = 0; i < sandbox->group_count; i++) {
        if (sandbox->groups[i] == gid)
            return true;
    }
    return false;
}

static const char *make_group(const struct plan *plan)
{
    const struct sandbox_config *sandbox = plan->sandbox;
    struct buffer text = {0};
    bool has_own = false;
    FILE *file = open_table("/etc/group");
    for (const struct group *entry; file && (entry = fgetgrent(file));) {
        bool is_own = entry->gr_gid == sandbox->gid;
        bool is_member = is_supplementary(sandbox, entry->gr_gid);
        if (is_own || is_member || is_system_id(entry->gr_gid))
            buffer_printf(&text, "%s:x:%u:%s\n", entry->gr_name, entry->gr_gid,
                          is_member ? plan->user_name : "");
        has_own |= is_own;
    }
    if (file)
        IGNORE(fclose(file));
    if (!has_own)
        buffer_printf(&text, "%s:x:%u:\n", plan->user_name, sandbox->gid);
    return text_of(&text);
}

void plan_identity(struct plan *plan)
{
    struct sandbox_config *sandbox = plan->sandbox;
    sandbox->host_uid = geteuid();
    sandbox->host_gid = getegid();

    struct accounts accounts = read_accounts("/etc/passwd");
    const struct passwd *host_account = find_account(&accounts, sandbox->host_uid);
    add_host_home(plan, getenv("HOME"));
    add_host_home(plan, host_account ? host_account->pw_dir : NULL);
    /* Under sudo, both of those are root's. */
    const char *caller = getenv("SUDO_UID");
    uint64_t caller_uid = 0;
    if (caller && parse_number(caller, UINT32_MAX, &caller_uid)) {
        const struct passwd *account = find_account(&accounts, (uint32_t)caller_uid);
        add_host_home(plan, account ? account->pw_dir : NULL);
    }

    choose_ids(plan->options, &accounts, sandbox);
    plan->user_name = choose_name(sandbox, find_account(&accounts, sandbox->uid));
    plan->home = choose_home(plan);
    plan->passwd = make_passwd(plan, &accounts);
    plan->group = make_group(plan);
}
