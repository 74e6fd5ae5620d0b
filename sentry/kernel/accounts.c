/* What each real uid has of the things that rlimits count by user: tasks and queued signals. */
#include "base/alloc.h"
#include "sentry/kernel/lifecycle.h"

static struct hash_table accounts;

struct user_account *account_add_task(uint32_t uid)
{
    uint64_t hash = hash_u64(uid);
    hash_for_each_match (known, &accounts, hash, struct user_account, node) {
        if (known->uid == uid) {
            known->tasks++;
            return known;
        }
    }
    struct user_account *account = MEM_NEW(struct user_account);
    if (!account)
        return NULL;
    account->uid = uid;
    account->tasks = 1;
    hash_insert(&accounts, &account->node, hash);
    return account;
}

static void free_if_unused(struct user_account *account)
{
    if (account->tasks || account->signals)
        return;
    hash_remove(&accounts, &account->node);
    mem_free(account);
}

void account_remove_task(struct user_account *account)
{
    account->tasks--;
    free_if_unused(account);
}

void account_remove_signal(struct user_account *account)
{
    account->signals--;
    free_if_unused(account);
}

void task_uid_changed(struct task *task)
{
    struct user_account *account = account_add_task(task->cred->uid);
    if (!account)
        return; /* It stays counted, against the old user. */
    account_remove_task(task->owner);
    task->owner = account;
}
