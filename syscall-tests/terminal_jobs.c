/* Controlling terminals: signals from keys, background jobs and hangups. */
#include "terminals.h"

static struct pty own;

/* The caller, a child of the test, becomes a session leader with `own` as its terminal. */
static void start_session(void)
{
    assert_ok(setsid());
    own = open_pty();
    assert_ok(ioctl(own.slave, TIOCSCTTY, 0));
}

static void assert_signal_comes(int signal)
{
    sigset_t set = block_signal(signal);
    siginfo_t info;
    assert_int_equal(sigwaitinfo(&set, &info), signal);
    assert_int_equal(info.si_code, SI_KERNEL);
}

static void assert_stops(pid_t pid, int signal)
{
    int status;
    assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
    assert_int_equal(status, W_STOPCODE(signal));
}

TEST_IN_CHILD(a_leader_gets_the_first_terminal_that_it_opens)
{
    assert_ok(setsid());
    struct pty pty = open_pty();
    assert_fails(open("/dev/tty", O_RDWR), ENXIO);
    assert_int_equal(tcgetpgrp(pty.master), 0);
    assert_ok(open(ptsname(pty.master), O_RDWR));
    assert_int_equal(tcgetpgrp(pty.slave), getpid());
    assert_int_equal(tcgetsid(pty.master), getpid());
    assert_writes(must_open("/dev/tty", O_RDWR), "mine");
    expect(pty.master, "mine");
    assert_fails(ioctl(open_pty().slave, TIOCSCTTY, 0), EPERM);

    sigset_t hangup = block_signal(SIGHUP);
    assert_ok(ioctl(pty.slave, TIOCNOTTY));
    assert_int_equal(sigwaitinfo(&hangup, NULL), SIGHUP);
    assert_fails(open("/dev/tty", O_RDWR), ENXIO);
}

static void leave_and_try_to_take_the_terminal(void)
{
    assert_fails(ioctl(own.slave, TIOCSCTTY, 0), EPERM);
    assert_ok(setsid());
    assert_fails(open("/dev/tty", O_RDWR), ENXIO);
    assert_fails(ioctl(own.slave, TIOCSCTTY, 0), EPERM);
    assert_fails(tcsetpgrp(own.slave, getpid()), ENOTTY);
}

TEST_IN_CHILD(a_terminal_belongs_to_one_session)
{
    start_session();
    assert_exits(start_child(leave_and_try_to_take_the_terminal), 0);
    assert_fails(tcsetpgrp(own.slave, -1), EINVAL);
    assert_fails(tcsetpgrp(own.slave, INT32_MAX), ESRCH);
    assert_fails(tcsetpgrp(own.slave, getppid()), EPERM);
}

TEST_IN_CHILD(keys_and_resizes_signal_the_foreground)
{
    static const struct {
        const char *key;
        int signal;
    } keys[] = {{"\003", SIGINT}, {"\034", SIGQUIT}, {"\032", SIGTSTP}};
    start_session();
    for (size_t i = 0; i < sizeof(keys) / sizeof(keys[0]); i++) {
        block_signal(keys[i].signal);
        assert_writes(own.master, keys[i].key);
        assert_signal_comes(keys[i].signal);
    }
    block_signal(SIGWINCH);
    assert_ok(ioctl(own.master, TIOCSWINSZ, &(struct winsize){.ws_row = 9}));
    assert_signal_comes(SIGWINCH);
}

static void read_in_the_background(void)
{
    assert_ok(setpgid(0, 0));
    signal(SIGTTIN, SIG_IGN);
    assert_fails(read(own.slave, &(char){0}, 1), EIO);
    signal(SIGTTIN, SIG_DFL);
    assert_reads(own.slave, "go\n");
}

TEST_IN_CHILD(a_background_read_stops_until_it_is_in_the_foreground)
{
    start_session();
    pid_t job = start_child(read_in_the_background);
    assert_stops(job, SIGTTIN);
    assert_ok(tcsetpgrp(own.slave, job));
    assert_ok(kill(job, SIGCONT));
    assert_writes(own.master, "go\n");
    assert_exits(job, 0);
}

static void write_in_the_background(void)
{
    assert_ok(setpgid(0, 0));
    assert_writes(own.slave, "free");
    signal(SIGTTOU, SIG_IGN);
    CHANGE_SETTINGS(own.slave, t.c_lflag |= TOSTOP);
    signal(SIGTTOU, SIG_DFL);
    assert_writes(own.slave, "held");
}

static void change_settings_in_the_background(void)
{
    assert_ok(setpgid(0, 0));
    signal(SIGTTOU, SIG_DFL);
    CHANGE_SETTINGS(own.slave, cfmakeraw(&t));
}

TEST_IN_CHILD(background_changes_stop_and_so_do_writes_under_tostop)
{
    start_session();
    pid_t jobs[] = {start_child(write_in_the_background),
                    start_child(change_settings_in_the_background)};
    for (int i = 0; i < 2; i++) {
        assert_stops(jobs[i], SIGTTOU);
        assert_ok(kill(jobs[i], SIGKILL));
        assert_killed(jobs[i], SIGKILL);
    }
    assert_reads(own.master, "free");
}

TEST_IN_CHILD(closing_the_master_signals_the_leader)
{
    start_session();
    block_signal(SIGHUP);
    block_signal(SIGCONT);
    assert_ok(close(own.master));
    assert_signal_comes(SIGHUP);
    assert_signal_comes(SIGCONT);
    assert_fails(open("/dev/tty", O_RDWR), ENXIO);
}

static int report[2];

static void outlive_the_leader(void)
{
    assert_signal_comes(SIGHUP);
    assert_writes(report[1], "hung up");
}

static void lead_and_exit(void)
{
    start_session();
    block_signal(SIGHUP);
    start_child(outlive_the_leader);
}

TEST(the_foreground_is_told_when_the_leader_exits)
{
    assert_ok(pipe(report));
    assert_exits(start_child(lead_and_exit), 0);
    assert_ok(close(report[1]));
    expect(report[0], "hung up");
    assert_ok(close(report[0]));
}

ROOT_TEST_IN_CHILD(vhangup_cuts_off_old_descriptors_only)
{
    start_session();
    block_signal(SIGHUP);
    assert_ok(vhangup());
    assert_signal_comes(SIGHUP);
    assert_fails(write(own.slave, "old", 3), EIO);
    assert_writes(must_open(ptsname(own.master), O_RDWR), "new");
    expect(own.master, "new");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leader_gets_the_first_terminal_that_it_opens),
        cmocka_unit_test(a_terminal_belongs_to_one_session),
        cmocka_unit_test(keys_and_resizes_signal_the_foreground),
        cmocka_unit_test(a_background_read_stops_until_it_is_in_the_foreground),
        cmocka_unit_test(background_changes_stop_and_so_do_writes_under_tostop),
        cmocka_unit_test(closing_the_master_signals_the_leader),
        cmocka_unit_test(the_foreground_is_told_when_the_leader_exits),
        cmocka_unit_test(vhangup_cuts_off_old_descriptors_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
