/* System V shared memory, semaphores and message queues. */
#include <sched.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "forking.h"

struct message {
    long type;
    char text[8];
};

/* No other process has this pid, so no other test has this key. */
static key_t own_key(void)
{
    return 0x5a000000 | getpid();
}

static struct shmid_ds segment_status(int id)
{
    struct shmid_ds status;
    assert_ok(shmctl(id, IPC_STAT, &status));
    return status;
}

TEST(a_key_names_one_object)
{
    assert_fails(shmget(own_key(), 10, 0600), ENOENT);
    assert_fails(shmget(own_key(), 0, IPC_CREAT | 0600), EINVAL);
    int id = shmget(own_key(), 10, IPC_CREAT | 0600);
    assert_ok(id);
    assert_int_equal(shmget(own_key(), 0, 0), id);
    assert_fails(shmget(own_key(), 10, IPC_CREAT | IPC_EXCL), EEXIST);
    assert_fails(shmget(own_key(), 11, 0), EINVAL);
    assert_int_equal(segment_status(id).shm_segsz, 10);
    assert_int_equal(segment_status(id).shm_cpid, getpid());
    assert_fails(shmctl(id, IPC_STAT, BAD_POINTER), EFAULT);

    struct shm_info usage;
    struct shmid_ds status;
    int slot = shmctl(0, SHM_INFO, (void *)&usage);
    assert_true(usage.used_ids >= 1);
    while (slot >= 0 && shmctl(slot, SHM_STAT, &status) != id)
        slot--;
    assert_true(slot >= 0);
    assert_ok(shmctl(id, IPC_RMID, NULL));
    assert_fails(shmctl(id, IPC_STAT, &status), EINVAL);
}

TEST(a_removed_segment_lasts_until_its_last_detach)
{
    int id = shmget(IPC_PRIVATE, 8192, 0600);
    char *writable = shmat(id, NULL, 0);
    assert_ok(shmctl(id, IPC_RMID, NULL));
    assert_true(segment_status(id).shm_perm.mode & SHM_DEST);
    volatile char *readable = shmat(id, NULL, SHM_RDONLY);
    assert_fails(shmat(id, writable, 0), EINVAL);
    assert_fails(shmat(id, writable + 1, SHM_REMAP), EINVAL);
    assert_ptr_equal(shmat(id, writable + 1, SHM_REMAP | SHM_RND), writable);
    assert_int_equal(segment_status(id).shm_nattch, 2);

    pid_t pid = fork_child();
    if (pid == 0) {
        writable[5000] = (char)segment_status(id).shm_nattch;
        readable[0] = 1;
        _exit(0);
    }
    assert_killed(pid, SIGSEGV);
    assert_int_equal(readable[5000], 4);
    assert_fails(shmdt(writable + 4096), EINVAL);
    assert_ok(shmdt(writable));
    assert_int_equal(segment_status(id).shm_nattch, 1);
    assert_ok(shmdt((void *)readable));
    assert_fails(shmat(id, NULL, 0), EINVAL);
}

TEST_IN_CHILD(the_mode_decides_access)
{
    drop_root();
    int id = semget(IPC_PRIVATE, 1, 0400);
    assert_fails(semctl(id, 0, SETVAL, 1), EACCES);
    struct semid_ds status;
    assert_ok(semctl(id, 0, IPC_STAT, &status));
    status.sem_perm.mode = 0200;
    assert_ok(semctl(id, 0, IPC_SET, &status));
    assert_ok(semctl(id, 0, SETVAL, 1));
    assert_fails(semctl(id, 0, GETVAL), EACCES);
    assert_ok(semctl(id, 0, IPC_RMID));
}

TEST(semaphore_operations_happen_together_or_not_at_all)
{
    int id = semget(IPC_PRIVATE, 2, 0600);
    unsigned short values[] = {1, 0};
    assert_ok(semctl(id, 0, SETALL, values));
    struct sembuf both[] = {{0, -1, 0}, {1, -1, IPC_NOWAIT}};
    assert_fails(semop(id, both, 2), EAGAIN);
    both[1].sem_flg = 0;
    assert_fails(semtimedop(id, both, 2, &(struct timespec){0, 1000000}), EAGAIN);
    both[1].sem_op = 32767;
    assert_ok(syscall(SYS_semop, id, both, 2));
    assert_ok(semctl(id, 0, GETALL, values));
    assert_int_equal(values[0], 0);
    assert_int_equal(values[1], 32767);
    assert_int_equal(semctl(id, 1, GETPID), getpid());

    assert_fails(semop(id, &both[1], 1), ERANGE);
    assert_fails(semop(id, &(struct sembuf){2, 1, 0}, 1), EFBIG);
    assert_fails(semop(id, BAD_POINTER, 1), EFAULT);
    assert_fails(semop(id, both, 0), EINVAL);
    assert_fails(semctl(id, 0, SETVAL, -1), ERANGE);
    assert_fails(semctl(id, 2, GETVAL), EINVAL);
    assert_fails(semget(IPC_PRIVATE, 0, 0600), EINVAL);
    assert_ok(semctl(id, 0, IPC_RMID));
}

/* Returns once the child waits. It exits with the errno of its operation. */
static pid_t start_waiter(int id, struct sembuf operation)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(semop(id, &operation, 1) < 0 ? errno : 0);
    while (semctl(id, 0, operation.sem_op == 0 ? GETZCNT : GETNCNT) == 0)
        sched_yield();
    return pid;
}

TEST(waiters_see_every_state_and_exit_undoes)
{
    int id = semget(IPC_PRIVATE, 1, 0600);
    assert_ok(semctl(id, 0, SETVAL, 1));
    pid_t zero = start_waiter(id, (struct sembuf){0, 0, 0});
    pid_t taker = start_waiter(id, (struct sembuf){0, -3, SEM_UNDO});
    assert_ok(semop(id, &(struct sembuf){0, 2, 0}, 1));
    assert_exits(zero, 0);
    assert_exits(taker, 0);
    assert_int_equal(semctl(id, 0, GETVAL), 3);

    pid_t orphan = start_waiter(id, (struct sembuf){0, -4, 0});
    assert_ok(semctl(id, 0, IPC_RMID));
    assert_exits(orphan, EIDRM);
}

static long receive_type(int id, long type, int flags)
{
    struct message message;
    assert_int_equal(msgrcv(id, &message, sizeof(message.text), type, flags), 3);
    assert_string_equal(message.text, "hi");
    return message.type;
}

TEST(messages_are_chosen_by_type)
{
    int id = msgget(IPC_PRIVATE, 0600);
    static const long types[] = {5, 3, 2, 4, 6};
    for (int i = 0; i < 5; i++)
        assert_ok(msgsnd(id, &(struct message){types[i], "hi"}, 3, 0));
    assert_int_equal(receive_type(id, 4, 0), 4);
    assert_int_equal(receive_type(id, -5, 0), 2);
    assert_int_equal(receive_type(id, 5, MSG_EXCEPT), 3);
    assert_int_equal(receive_type(id, 0, 0), 5);

    struct message message = {0};
    assert_fails(msgsnd(id, &message, 1, 0), EINVAL);
    assert_fails(msgsnd(id, BAD_POINTER, 1, 0), EFAULT);
    assert_fails(msgrcv(id, &message, 8, 7, IPC_NOWAIT), ENOMSG);
    assert_fails(msgrcv(id, &message, 2, 0, 0), E2BIG);
    assert_int_equal(msgrcv(id, &message, 2, 0, MSG_NOERROR), 2);
    assert_ok(msgctl(id, IPC_RMID, NULL));
}

TEST(a_full_queue_holds_its_sender_back)
{
    int id = msgget(IPC_PRIVATE, 0600);
    struct msqid_ds status;
    assert_ok(msgctl(id, IPC_STAT, &status));
    status.msg_qbytes = 4;
    assert_ok(msgctl(id, IPC_SET, &status));
    struct message message = {1, "hi"};
    assert_ok(msgsnd(id, &message, 3, 0));
    assert_fails(msgsnd(id, &message, 3, IPC_NOWAIT), EAGAIN);
    pid_t pid = fork();
    if (pid == 0)
        _exit(msgsnd(id, &message, 3, 0) || msgsnd(id, &message, 2, 0));
    receive_type(id, 0, 0);
    receive_type(id, 0, 0);
    assert_exits(pid, 0);
    assert_ok(msgctl(id, IPC_STAT, &status));
    assert_int_equal(status.msg_qnum, 1);
    assert_int_equal(status.msg_lspid, pid);
    assert_ok(msgctl(id, IPC_RMID, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_names_one_object),
        cmocka_unit_test(a_removed_segment_lasts_until_its_last_detach),
        cmocka_unit_test(the_mode_decides_access),
        cmocka_unit_test(semaphore_operations_happen_together_or_not_at_all),
        cmocka_unit_test(waiters_see_every_state_and_exit_undoes),
        cmocka_unit_test(messages_are_chosen_by_type),
        cmocka_unit_test(a_full_queue_holds_its_sender_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
