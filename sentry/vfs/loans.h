/* What a task's stub is lent, and what becomes of it; see platform/loan.h. Only files that
 * inode_ops.is_settled vouches for are lent, so an answer is as fresh as the sentry's would be. */
#pragma once

#include "platform/loan.h"
#include "sentry/vfs/file.h"

/* Zeroed, the task has none. */
struct task_loan {
    enum loan_kind kind;
    bool is_over;      /* the stub has lost it, and only `file` is left to drop */
    struct file *file; /* a reference */
    int fd;
    bool has_bytes;    /* and not only its position */
    bool reads_on;     /* the last file was read to its end, or as far as it was lent */
    uint64_t events;   /* counts the task's */
    uint64_t scan_key; /* stands for the last stat call, but for the last name in its path */
    uint64_t scan_event;
    unsigned scan_streak;
    unsigned scan_hits; /* the answers that the last directory gave */
    struct {
        int fd;
        uint64_t event, bytes;
    } reads; /* the latest run of reads from one stream, with no other event between */
    struct recent_write {
        int fd;
        uint64_t until_event; /* it may be lent before the task has had so many */
    } writes[WRITE_TARGETS];  /* the latest first */
};

/* As platform_lend, and notes it in the task. */
void loan_lend(struct task *task, enum loan_kind kind, uint32_t progress, uint32_t epoch,
               int64_t valid_ns);
/* Call when `file` has just been opened as `fd`. Blocks. */
void loan_offer_file(struct task *task, struct file *file, int fd);
/* Call after a read or a seek. A program that has sought in a file tends to do so between reads. */
void loan_offer_position(struct task *task, struct file *file, int fd, bool has_sought);
/* Call when `count` bytes have just been read from a file that has file_ops.lend. */
void loan_offer_stream(struct task *task, struct file *file, int fd, size_t count);
/* Call when `call` has just found a regular file at `path`, and stored its result. Blocks. */
void loan_offer_directory(struct task *task, const struct status_call *call, const char *path);
/* Whether the last directory that was lent to the task was of use. */
bool loan_is_scanning(const struct task *task);
/* Ends the loan of a task that may be running, and brings its descriptor up to date. */
void loan_recall(struct task *task);
/* Call at each of the task's events, before anything else. Blocks. */
void loan_settle(struct task *task);

/* gathering.c */
/* Call when the task writes `length` bytes to `file` through `fd`. */
void gathering_note_write(struct task *task, struct file *file, int fd, size_t length);
/* Whether it has written lately, so that its next loan is better kept for that. */
bool gathering_is_likely(const struct task *task);
/* Call just before the task runs guest code. */
void gathering_offer(struct task *task);
