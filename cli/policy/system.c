/* The guest's root: the host's system, or the tree given to --rootfs, and the sandbox's own
 * /proc, /sys, /dev and /tmp. */
#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/policy/plan.h"

/* What ordinary programs read in /etc. Files that often hold credentials or name the machine and
 * its networks (pip.conf, npmrc, gitconfig, apt's sources, machine-id, ssh) are not here. */
static const char etc_allowed[] =
    /* The loader, libc and locales */
    "ld.so.cache ld.so.conf ld.so.conf.d ld-musl-* nsswitch.conf host.conf gai.conf protocols "
    "services rpc networks ethertypes netconfig localtime timezone locale.alias locale.conf "
    "locale.gen default/locale mtab bindresvport.blacklist "
    /* What system this is */
    "os-release lsb-release debian_version *-release issue "
    /* Commands and certificates */
    "alternatives ssl/certs ssl/cert.pem ssl/openssl.cnf ssl/ct_log_list.cnf ca-certificates "
    "ca-certificates.conf pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf "
    "pki/tls/openssl.d pki/tls/ct_log_list.cnf crypto-policies gnutls "
    /* Shells, terminals and editors */
    "profile bash.bashrc bashrc bash_completion bash_completion.d zsh shells inputrc terminfo "
    "DIR_COLORS vim vimrc nanorc emacs manpath.config man_db.conf groff skel "
    /* Formats and fonts */
    "mime.types magic magic.mime fonts xml sgml papersize ImageMagick-* texmf libreoffice "
    /* Languages and tools */
    "python3* python2* perl java java-* jvm maven/m2.conf maven/logging php R mono gdb gprofng.rc "
    "fpc*.cfg gnucobol chromium chromium.d iproute2 xattr.conf mke2fs.conf "
    "postgresql-common nginx/mime.types nginx/*_params "
    /* Installing packages and adding accounts */
    "dpkg rpm debconf.conf ucf.conf login.defs adduser.conf deluser.conf default/useradd pam.conf "
    "pam.d security/limits.conf security/pam_env.conf "
    "authselect/*-auth authselect/postlogin";

static const struct system_tree {
    const char *path, *only;
} system_trees[] = {
    {"/usr", NULL},
    {"/bin", NULL},
    {"/sbin", NULL},
    {"/lib", NULL},
    {"/lib32", NULL},
    {"/lib64", NULL},
    {"/libx32", NULL},
    {"/opt", NULL},
    {"/nix/store", NULL},
    {"/etc", etc_allowed},
    {"/var/lib", "dpkg ucf rpm pacman/local alternatives ca-certificates texmf sgml-base xml-core"},
    {"/var/cache", "debconf fontconfig"},
};

void plan_show_system(struct plan *plan, const char *path, const char *only)
{
    const char *real = realpath(path, NULL);
    if (!real || plan_exposes_home(plan, real))
        return;
    struct place *place = plan_show(plan, real, path, only);
    place->is_system = true;
    place->mount.read_only = plan->options->read_only;
}

/* Shows what the allowed links in /etc lead to, where nothing else does. */
static void follow_etc_links(struct plan *plan)
{
    const struct place etc = *plan_holder(plan, "/etc");
    DIR *directory = etc.host ? opendir("/etc") : NULL;
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_type != DT_LNK || !place_admits(&etc, entry->d_name))
            continue;
        const char *text = link_target(path_absolute("/etc", entry->d_name));
        const char *target = path_absolute("/etc", text ? text : "");
        const struct place *holder = plan_holder(plan, target);
        if (!plan_shows(plan, target) && !holder->is_essential &&
            holder->mount.kind != MOUNT_MAKE_SYMLINK)
            plan_show_system(plan, target, NULL);
    }
    closedir(directory);
}

static void add_own_files(struct plan *plan)
{
    const char *hostname = plan->sandbox->hostname;
    plan_add_file(plan, "/etc/passwd", plan->passwd);
    plan_add_file(plan, "/etc/group", plan->group);
    plan_add_file(plan, "/etc/hostname", text_format("%s\n", hostname));
    plan_add_file(plan, "/etc/hosts",
                  text_format("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
                              "127.0.1.1\t%s\n",
                              hostname));
    plan_add_file(plan, "/etc/resolv.conf", "");

    plan_add(plan, MOUNT_MAKE_DIRECTORY, "/run", 0755)->fills_gap = true;
    plan_add(plan, MOUNT_MAKE_DIRECTORY, "/run/lock", 01777)->fills_gap = true;
    plan_add(plan, MOUNT_MAKE_DIRECTORY, "/var/log", 0755)->fills_gap = true;
    plan_add(plan, MOUNT_MAKE_DIRECTORY, "/var/tmp", 01777)->fills_gap = true;
    plan_add_link(plan, "/var/run", "../run");
    plan_add_link(plan, "/var/lock", "../run/lock");
}

static void show_host_system(struct plan *plan)
{
    plan_add(plan, MOUNT_TMPFS, "/", 0755)->mount.read_only = plan->options->read_only;
    for (size_t i = 0; i < ARRAY_SIZE(system_trees); i++) {
        const struct system_tree *tree = &system_trees[i];
        const char *target = link_target(tree->path);
        if (target && plan_shows(plan, path_absolute(path_parent(tree->path), target)))
            plan_add_link(plan, tree->path, target);
        else
            plan_show_system(plan, tree->path, tree->only);
    }
    follow_etc_links(plan);
    add_own_files(plan);
}

static void show_rootfs(struct plan *plan, const char *given)
{
    plan_check_named(plan, given, "--rootfs", false);
    const char *real = realpath(text_format("%s/", given), NULL);
    if (!real)
        FAIL("cannot show \"%s\": %s; check the path given to --rootfs", given, error_text(errno));
    struct place *place = plan_show(plan, real, "/", NULL);
    place->flag = "--rootfs";
    place->mount.read_only = plan->options->read_only;
}

void plan_system(struct plan *plan)
{
    plan_add(plan, MOUNT_PROC, "/proc", 0555)->is_essential = true;
    plan_add(plan, MOUNT_SYS, "/sys", 0555)->is_essential = true;
    plan_add(plan, MOUNT_DEV, "/dev", 0755)->is_essential = true;
    plan_add(plan, MOUNT_TMPFS, "/tmp", 01777)->is_essential = true;
    if (plan->options->rootfs)
        show_rootfs(plan, plan->options->rootfs);
    else
        show_host_system(plan);
}
