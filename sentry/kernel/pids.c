/* The tables of task, group and session ids, which share one range of numbers. */
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/sysctl.h"

#define PID_LIMIT 4194304
/* Where ids start again once they reach the limit. */
#define PID_WRAP 300

static struct tree tables[PID_KINDS];
static int64_t pid_max = PID_LIMIT;
static int64_t last_pid = INIT_PID;

SYSCTL(pid_max, .path = "kernel/pid_max", .values = &pid_max, .count = 1, .min = PID_WRAP + 1,
       .max = PID_LIMIT);
SYSCTL(last_pid, .path = "kernel/ns_last_pid", .values = &last_pid, .count = 1, .max = PID_LIMIT);

static int32_t id_of(const struct tree_node *node)
{
    return container_of(node, struct pid_entry, node)->id;
}

static bool id_less(const struct tree_node *a, const struct tree_node *b)
{
    return id_of(a) < id_of(b);
}

void pid_insert(enum pid_kind kind, struct pid_entry *entry, int32_t id)
{
    entry->id = id;
    tree_insert(&tables[kind], &entry->node, id_less);
}

void pid_remove(enum pid_kind kind, struct pid_entry *entry)
{
    tree_remove(&tables[kind], &entry->node);
}

/* The entry with the lowest id that is at least `id`, or NULL. */
static struct tree_node *lower_bound(enum pid_kind kind, int64_t id)
{
    struct tree_node *found = NULL;
    for (struct tree_node *node = tables[kind].root; node;) {
        if (id_of(node) < id) {
            node = node->right;
        } else {
            found = node;
            node = node->left;
        }
    }
    return found;
}

static struct tree_node *find(enum pid_kind kind, int32_t id)
{
    struct tree_node *node = lower_bound(kind, id);
    return node && id_of(node) == id ? node : NULL;
}

int pid_check_free(int32_t id)
{
    if (id < 1 || id >= pid_max)
        return -EINVAL;
    return find(PID_TASK, id) || find(PID_PGROUP, id) || find(PID_SESSION, id) ? -EEXIST : 0;
}

int32_t pid_next_free(void)
{
    for (int64_t tries = 0; tries < pid_max; tries++) {
        last_pid = last_pid + 1 < pid_max ? last_pid + 1 : PID_WRAP;
        if (pid_check_free((int32_t)last_pid) == 0)
            return (int32_t)last_pid;
    }
    return -EAGAIN;
}

static struct task *task_of(struct tree_node *node)
{
    return node ? container_of(node, struct task, entry.node) : NULL;
}

struct task *task_find(int32_t tid)
{
    return task_of(find(PID_TASK, tid));
}

struct task *task_after(int32_t tid)
{
    return task_of(lower_bound(PID_TASK, (int64_t)tid + 1));
}

struct process *process_find(int32_t pid)
{
    struct task *task = task_find(pid);
    return task && task_is_leader(task) ? task->process : NULL;
}

struct process *process_after(int32_t pid)
{
    struct task *task = task_after(pid);
    while (task && !task_is_leader(task))
        task = task_of(tree_next(&task->entry.node));
    return task ? task->process : NULL;
}

/* A group that was left empty may still be referred to when its leader starts a session, so two can
 * have one id. At most one of them has members. */
struct pgroup *pgroup_find_in(const struct session *session, int32_t id)
{
    for (struct tree_node *node = find(PID_PGROUP, id); node && id_of(node) == id;
         node = tree_next(node)) {
        struct pgroup *pgroup = container_of(node, struct pgroup, entry.node);
        if (session ? pgroup->session == session : !list_empty(&pgroup->members))
            return pgroup;
    }
    return NULL;
}

struct pgroup *pgroup_find(int32_t id)
{
    return pgroup_find_in(NULL, id);
}
