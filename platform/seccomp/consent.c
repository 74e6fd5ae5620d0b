/* A stub may clone only with the sentry's consent, which the host asks for through a seccomp
 * listener. Consent covers one call, by the thread that was told to make it, with exact flags.
 * A stop or a freeze makes the host begin that call anew and ask again, which looks just like a
 * second call. So it is given a few times, and the supervisor bounds what a stub can gain by that.
 *
 * The stub then says which pid its child has. That is believed only if the pid is a child of ours
 * that no thread has, and its memory holds the token that only this stub was given. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "abi/x86_64/cpu.h"
#include "base/host.h"
#include "platform/seccomp/seccomp.h"

/* Polling for the host's question saves waking the main thread for it. */
#define POLL_TICKS (300 * CPU_TICKS_PER_US)
#define CONSENTS_MAX 4
/* Listening all through a birth would wake the main thread for the next one. */
#define ASKED_AGAIN_NS (10 * NS_PER_MS)

struct birth {
    struct list link;
    const struct platform_thread *parent;
    uint64_t flags;
    unsigned consents;
};

static void on_question(struct watch *watch, uint32_t events);

static struct watch listener = {.ready = on_question};
static struct list births = LIST_INITIALIZER(births);

/* This filter only adds the question. The stub installs the one that limits the call. */
int consent_prepare_zygote(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {.len = ARRAY_SIZE(code), .filter = code};
    listener.fd = (int)host_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                 SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    return listener.fd < 0 ? -EBUSY : 0;
}

/* Receiving blocks unless a question waits, so look first. */
static bool answer_one(void)
{
    struct pollfd poll = {.fd = listener.fd, .events = POLLIN};
    struct timespec no_wait = {0};
    if (host_call(SYS_ppoll, &poll, 1, &no_wait, NULL, 0) != 1 || !(poll.revents & POLLIN))
        return false;
    struct seccomp_notif question = {0};
    if (host_call(SYS_ioctl, listener.fd, SECCOMP_IOCTL_NOTIF_RECV, &question) < 0)
        return true;

    struct birth *asker = NULL;
    list_for_each (birth, &births, struct birth, link) {
        if (birth->consents < CONSENTS_MAX && !birth->parent->dead &&
            birth->parent->pid == (int)question.pid && birth->flags == question.data.args[0])
            asker = birth;
    }
    struct seccomp_notif_resp answer = {.id = question.id,
                                        .error = asker ? 0 : -EPERM,
                                        .flags = asker ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};
    if (host_call(SYS_ioctl, listener.fd, SECCOMP_IOCTL_NOTIF_SEND, &answer) == 0 && asker)
        asker->consents++;
    return true;
}

static void listen_while_wanted(void)
{
    list_for_each (birth, &births, struct birth, link) {
        if (!birth->consents) {
            IGNORE(watch_arm(&listener, POLLIN));
            return;
        }
    }
}

static void on_question(UNUSED struct watch *watch, UNUSED uint32_t events)
{
    answer_one();
    listen_while_wanted();
}

static void answer_repeated(struct timer *timer)
{
    list_for_each (birth, &births, struct birth, link)
        answer_one();
    if (!list_empty(&births))
        timer_arm(timer, host_monotonic_ns() + ASKED_AGAIN_NS);
}

static bool holds_token(int pid, uint64_t token)
{
    uint64_t found = 0;
    copy_from_pid(pid, &found, platform.layout.birth_token, sizeof(found));
    return found == token;
}

int consent_clone(struct platform_thread *parent, uint64_t flags)
{
    uint64_t token;
    host_random(&token, sizeof(token));
    parent->mailbox->birth.token = token;
    struct birth birth = {.parent = parent, .flags = flags};
    list_append(&births, &birth.link);
    workers_send(parent);

    uint64_t start = cpu_ticks();
    while (!birth.consents && parent->busy && !cores_crowded(parent) &&
           cpu_ticks() - start < POLL_TICKS) {
        if (!answer_one())
            fiber_yield();
    }
    listen_while_wanted();
    static struct timer repeats = {.fire = answer_repeated};
    if (!repeats.armed)
        timer_arm(&repeats, host_monotonic_ns() + ASKED_AGAIN_NS);
    thread_await(parent);
    list_remove(&birth.link);

    int pid = (int)mailbox_result(parent);
    if (birth.consents && thread_pid_is_unclaimed(pid) && holds_token(pid, token))
        return pid;
    if (birth.consents)
        thread_note_stray();
    return pid == -ESRCH || pid == -ENOMEM ? pid : -EAGAIN;
}
