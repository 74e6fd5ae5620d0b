/* System V shared memory, semaphores and message queues. */
#include "sentry/ipc/sysv.h"

#include "sentry/syscalls/syscalls.h"

SYSCALL(shmget)
{
    return shm_get(task, arg_i32(args, 0), arg_u64(args, 1), arg_i32(args, 2));
}

SYSCALL(shmat)
{
    return shm_attach(task, arg_i32(args, 0), arg_addr(args, 1), arg_i32(args, 2));
}

SYSCALL(shmdt)
{
    return shm_detach(task, arg_addr(args, 0));
}

SYSCALL(shmctl)
{
    return shm_control(task, arg_i32(args, 0), arg_i32(args, 1), arg_addr(args, 2));
}

SYSCALL(semget)
{
    return sem_get(task, arg_i32(args, 0), arg_i32(args, 1), arg_i32(args, 2));
}

SYSCALL(semop)
{
    return sem_operate(task, arg_i32(args, 0), arg_addr(args, 1), arg_u32(args, 2), guest_at(0));
}

SYSCALL(semtimedop)
{
    return sem_operate(task, arg_i32(args, 0), arg_addr(args, 1), arg_u32(args, 2),
                       arg_addr(args, 3));
}

SYSCALL(semctl)
{
    return sem_control(task, arg_i32(args, 0), arg_i32(args, 1), arg_i32(args, 2),
                       arg_u64(args, 3));
}

SYSCALL(msgget)
{
    return msg_get(task, arg_i32(args, 0), arg_i32(args, 1));
}

SYSCALL(msgsnd)
{
    return msg_send(task, arg_i32(args, 0), arg_addr(args, 1), arg_u64(args, 2), arg_i32(args, 3));
}

SYSCALL(msgrcv)
{
    return msg_receive(task, arg_i32(args, 0), arg_addr(args, 1), arg_u64(args, 2),
                       arg_i64(args, 3), arg_i32(args, 4));
}

SYSCALL(msgctl)
{
    return msg_control(task, arg_i32(args, 0), arg_i32(args, 1), arg_addr(args, 2));
}
